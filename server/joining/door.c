/* The handlers of Greet and Join. */
#include "server/joining/door.h"

#include <inttypes.h>

#include "flotilla/peer/v1/admission.pb-c.h"
#include "groups/routing/access/access.h"
#include "groups/routing/admission.h"
#include "groups/routing/route_call.h"
#include "server/joining/authorizer.h"
#include "server/runtime/driver.h"
#include "server/runtime/system.h"
#include "server/services/call_status.h"

/* Under approval anybody may ask, and a request may cost the catalog an entry. */
enum { MAX_JOINERS = 16 };

struct join_call {
    struct route_call routed;
    struct door *door;
    struct rpc_call *call;
};

static void handle_greet(struct rpc_call *call, void *context)
{
    struct door *door = context;
    if (!peer_call_identify(call, door->identity).proved_secret) {
        struct status status;
        status_fail(&status, REASON_UNAUTHENTICATED, "a founder must prove the secret");
        peer_call_refuse(call, &status);
        return;
    }
    struct buffer greeting = {0};
    bulletin_copy_greeting(door->bulletin, &greeting);
    rpc_call_reply_bytes(call, buffer_slice(&greeting));
    buffer_free(&greeting);
}

static void finish_join(struct route_call *routed, const struct status *status,
                        const ProtobufCMessage *admission)
{
    struct join_call *join = CONTAINER_OF(routed, struct join_call, routed);
    join->door->joiner_count--;
    if (status_is_ok(status)) {
        const Flotilla__Disk__V1__CatalogCommand__AdmitNode *request =
            (const void *)routed->request;
        Flotilla__Peer__V1__JoinResponse response = FLOTILLA__PEER__V1__JOIN_RESPONSE__INIT;
        response.admission = (Flotilla__Disk__V1__Admission *)admission;
        LOG_INFO("admitted %s as node %" PRIu64, request->node->name, response.admission->node_id);
        rpc_call_reply(join->call, &response.base);
    } else if (admission_is_refusal_final(status->reason)) {
        peer_call_refuse(join->call, status);
    } else {
        call_fail(join->call, status);
    }
}

static Flotilla__Disk__V1__CatalogNode *describe_joiner(struct rpc_call *call,
                                                        const struct peer_facts *caller)
{
    const Flotilla__Peer__V1__JoinRequest *request = rpc_call_get_request(call);
    struct arena *arena = rpc_call_get_arena(call);
    Flotilla__Disk__V1__CatalogNode *node =
        message_create(&flotilla__disk__v1__catalog_node__descriptor, arena);
    node->name = arena_string(arena, caller->slot);
    node->n_pins = 1;
    node->pins = ARENA_NEW(arena, ProtobufCBinaryData);
    node->pins[0] = slice_to_field(arena_copy(arena, pin_slice(&caller->pin)));
    node->incarnation = request->incarnation;
    node->zone = request->zone;
    node->peer_address = request->peer_address;
    node->client_address = request->client_address;
    node->abilities = request->abilities;
    return node;
}

/* Refused later, the joiner would leave a member behind that never runs. */
static void admit_if_safe(struct route_call *routed)
{
    const Flotilla__Peer__V1__JoinRequest *request =
        rpc_call_get_request(CONTAINER_OF(routed, struct join_call, routed)->call);
    if (!request->needs_authentication || access_is_enforced(routed->router)) {
        route_admit_node(routed);
    } else if (route_require_current_catalog(routed)) {
        route_refuse(
            routed, REASON_PERMISSION_DENIED,
            "the cluster has no authentication; enable it first, or start this node without "
            "an administrator's file, and on loopback or with --insecure");
    }
}

static void ask_catalog(struct door *door, struct rpc_call *call, const struct peer_facts *caller,
                        bool needs_approval)
{
    struct arena *arena = rpc_call_get_arena(call);
    Flotilla__Disk__V1__CatalogCommand__AdmitNode *request =
        message_create(&flotilla__disk__v1__catalog_command__admit_node__descriptor, arena);
    request->node = describe_joiner(call, caller);
    request->needs_approval = needs_approval;

    struct join_call *join = ARENA_NEW(arena, struct join_call);
    join->door = door;
    join->call = call;
    join->routed = (struct route_call){
        .router = driver_get_router(door->driver),
        .handler = admit_if_safe,
        .caller.kind = CALLER_NODE,
        .request = &request->base,
        .arena = arena,
        .deadline_ms = system_now_ms() + ADMISSION_TIMEOUT_MS,
        .finish = finish_join,
    };
    door->joiner_count++;
    router_start_call(&join->routed);
    driver_request_turn(door->driver);
}

static void handle_join(struct rpc_call *call, void *context)
{
    struct door *door = context;
    struct peer_facts caller = peer_call_identify(call, door->identity);
    struct status status;
    enum authorization authorization = authorizer_judge(door->settings, &caller, &status);
    if (authorization == AUTHORIZATION_REFUSED) {
        peer_call_refuse(call, &status);
    } else if (driver_get_router(door->driver) == NULL) {
        status_fail(&status, REASON_CLOSED, "%s does not serve a cluster at the moment",
                    door->settings->name);
        call_fail(call, &status);
    } else if (door->joiner_count == MAX_JOINERS) {
        status_fail(&status, REASON_OVERLOADED, "too many nodes are asking to join at once");
        peer_call_refuse(call, &status);
    } else {
        ask_catalog(door, call, &caller, authorization == AUTHORIZATION_IF_APPROVED);
    }
}

void door_list_methods(struct door *door, struct rpc_method methods[DOOR_METHOD_COUNT])
{
    methods[0] = (struct rpc_method){
        DOOR_GREET_PATH, RPC_UNARY, &flotilla__peer__v1__greet_request__descriptor,
        handle_greet,    door,      .safe_to_repeat = true};
    methods[1] = (struct rpc_method){
        DOOR_JOIN_PATH, RPC_UNARY, &flotilla__peer__v1__join_request__descriptor,
        handle_join,    door,      .safe_to_repeat = true};
}
