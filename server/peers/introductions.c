/* The answering end of Introduce, for a node that slept while its peers or their keys changed.
 * Only the catalog can say who is a member, so a node that can ask it takes nobody's word. */
#include <inttypes.h>

#include "server/peers/peers_parts.h"
#include "server/runtime/system.h"
#include "server/services/call_status.h"

/* Longer than an election takes with the default timing. */
enum { PROBE_TIMEOUT_MS = 3000 };

struct introduction {
    struct peers *peers;
    struct rpc_call *call;
    struct peer_facts caller;
};

void introductions_probe_catalog(struct peers *peers, host_reply_handler *on_reply, void *context)
{
    host_submit(peers_get_host(peers), &(struct host_request){
                                           .kind = HOST_READ,
                                           .group_id = CATALOG_GROUP_ID,
                                           .node_id = peers_describe_self(peers).node_id,
                                           .deadline_ms = system_now_ms() + PROBE_TIMEOUT_MS,
                                           .on_reply = on_reply,
                                           .context = context,
                                       });
    peers->host.request_turn(peers->host.context);
}

/* It is no news if the catalog here has pinned the caller meanwhile. */
static void turn_away(const struct introduction *introduction, const struct status *status)
{
    uint64_t node_id = 0;
    if (introduction->caller.proved_secret &&
        roster_identify(introduction->peers->host.roster, &introduction->caller, &node_id,
                        &(struct status){0})) {
        call_fail(introduction->call, status);
    } else {
        peer_call_refuse(introduction->call, status);
    }
}

static void accept_introduction(const struct introduction *introduction)
{
    struct rpc_call *call = introduction->call;
    const Flotilla__Peer__V1__IntroduceRequest *request = rpc_call_get_request(call);
    struct status status;
    if (!roster_introduce(introduction->peers->host.roster, &introduction->caller, request->sender,
                          &status)) {
        turn_away(introduction, &status);
        return;
    }
    LOG_INFO("cut off from the catalog's leader: hearing %s (node %" PRIu64 "), which proved the "
             "secret, until the catalog here is up to date",
             introduction->caller.slot, request->sender->node_id);
    Flotilla__Peer__V1__IntroduceResponse response = FLOTILLA__PEER__V1__INTRODUCE_RESPONSE__INIT;
    rpc_call_reply(call, &response.base);
}

static void on_probed(void *context, const struct host_reply *reply)
{
    struct introduction *introduction = context;
    enum reason reason = reply->status->reason;
    if (reason == REASON_NO_QUORUM || reason == REASON_NOT_LEADER) {
        accept_introduction(introduction);
    } else if (reason == REASON_OK) {
        struct status status;
        status_fail(&status, REASON_PRECONDITION_FAILED,
                    "a node that reaches the catalog's leader takes no introduction");
        turn_away(introduction, &status);
    } else {
        call_fail(introduction->call, reply->status);
    }
    free(introduction);
}

void introductions_handle(struct rpc_call *call, void *context)
{
    struct peers *peers = context;
    const Flotilla__Peer__V1__IntroduceRequest *request = rpc_call_get_request(call);
    struct introduction asked = {peers, call, peer_call_identify(call, peers->identity)};
    struct status status;
    if (!peers->is_started) {
        status_fail(&status, REASON_CLOSED, "it is starting or stopping");
        call_fail(call, &status);
    } else if (!roster_check_introduction(peers->host.roster, &asked.caller, request->sender,
                                          &status)) {
        turn_away(&asked, &status);
    } else {
        struct introduction *introduction = ALLOC(struct introduction);
        *introduction = asked;
        introductions_probe_catalog(peers, on_probed, introduction);
    }
}
