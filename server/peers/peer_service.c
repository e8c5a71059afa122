/* The handlers of Greet and Link.
 *
 * A link is not read while another loop is far behind with the frames that this one passed on; flow
 * control then fills the sender's queue. Nor is a new link read before this node has dialled back:
 * replies go over its own links, so those to a restarted peer's first requests would be lost. */
#include "server/peers/peer_service.h"

#include "base/containers.h"
#include "server/runtime/system.h"
#include "server/services/call_status.h"

enum {
    /* For a message from a caller that has not proved the secret yet. */
    MAX_UNPROVEN_BYTES = 1 * KIB,
    MAX_STREAMS = 16,
    STREAM_WINDOW_BYTES = 4 * MIB,
    /* Entries stop first, so that heartbeats and votes still pass. */
    MAX_APPEND_BACKLOG_BYTES = 16 * MIB,
    MAX_CONTROL_BACKLOG_BYTES = 64 * MIB,
    /* A peer that cannot be dialled is heard all the same. */
    MAX_DIAL_BACK_MS = 1000,
    RESUME_POLL_MS = 1,
    KEEPALIVE_MS = 10 * 1000,
    REPORT_INTERVAL_MS = 30 * 1000,
};

struct inbound {
    struct peer_service *service;
    struct rpc_call *call;
    uint64_t from_node_id; /* Zero until the opening is accepted. */
    size_t max_backlog_bytes;
    uint64_t dial_back_deadline_ms; /* Zero once that wait is over. */
    bool paused;
    LIST_ENTRY(inbound) pause_link;
};

struct peer_service {
    struct rpc_server *server;
    struct driver *driver;
    const struct secret *secret;
    struct bulletin *bulletin;
    LIST_HEAD(, inbound) paused;
    uv_timer_t resume_timer;
    uint64_t next_report_ms;
};

static void turn_away(struct peer_service *service, struct rpc_call *call,
                      const struct status *status)
{
    if (system_now_ms() >= service->next_report_ms) {
        service->next_report_ms = system_now_ms() + REPORT_INTERVAL_MS;
        LOG_WARN("refused a call on the peer port: %s", status->message);
    }
    call_fail(call, status);
}

static void handle_greet(struct rpc_call *call, void *context)
{
    struct peer_service *service = context;
    const Flotilla__Peer__V1__GreetRequest *request = rpc_call_get_request(call);
    struct slice nonce = slice_from_field(request->nonce);
    struct status status;
    if (!peer_check_version(request->protocol_version, &status)) {
        turn_away(service, call, &status);
        return;
    }
    if (!secret_check_proof(service->secret,
                            (struct claim){PROOF_GREET_REQUEST, nonce, SLICE_EMPTY},
                            slice_from_field(request->proof))) {
        status_fail(&status, REASON_UNAUTHENTICATED, "the two nodes have different secrets");
        turn_away(service, call, &status);
        return;
    }
    struct buffer greeting = {0};
    bulletin_copy_greeting(service->bulletin, &greeting);
    struct claim claim = {PROOF_GREET_RESPONSE, nonce, buffer_slice(&greeting)};
    struct proof proof = secret_prove(service->secret, claim);
    Flotilla__Peer__V1__GreetResponse response = FLOTILLA__PEER__V1__GREET_RESPONSE__INIT;
    response.greeting = slice_to_field(claim.content);
    response.proof = slice_to_field(proof_slice(&proof));
    rpc_call_reply(call, &response.base);
    buffer_free(&greeting);
}

static bool must_wait(struct inbound *inbound)
{
    const struct driver *driver = inbound->service->driver;
    if (inbound->dial_back_deadline_ms != 0) {
        if (!driver_can_answer(driver, inbound->from_node_id) &&
            system_now_ms() < inbound->dial_back_deadline_ms) {
            return true;
        }
        inbound->dial_back_deadline_ms = 0;
    }
    return driver_get_backlog_bytes(driver) >= inbound->max_backlog_bytes;
}

static void resume_links(uv_timer_t *timer)
{
    struct peer_service *service = timer->data;
    struct inbound *inbound = NULL;
    struct inbound *next = NULL;
    LIST_FOREACH_SAFE (inbound, &service->paused, pause_link, next) {
        if (!must_wait(inbound)) {
            LIST_REMOVE(inbound, pause_link);
            inbound->paused = false;
            rpc_call_resume(inbound->call);
        }
    }
    if (LIST_EMPTY(&service->paused)) {
        uv_timer_stop(timer);
    }
}

static void pause_if_needed(struct inbound *inbound)
{
    struct peer_service *service = inbound->service;
    if (must_wait(inbound)) {
        rpc_call_pause(inbound->call);
        inbound->paused = true;
        LIST_INSERT_HEAD(&service->paused, inbound, pause_link);
        uv_timer_start(&service->resume_timer, resume_links, RESUME_POLL_MS, RESUME_POLL_MS);
    }
}

static void receive_frame(struct inbound *inbound, struct slice frame)
{
    struct peer_service *service = inbound->service;
    struct router *router = driver_get_router(service->driver);
    if (router == NULL) {
        return;
    }
    host_receive_frame(router_get_host(router), inbound->from_node_id, frame);
    driver_request_turn(service->driver);
    pause_if_needed(inbound);
}

static void accept_link(struct inbound *inbound, const Flotilla__Peer__V1__LinkRequest *request)
{
    inbound->from_node_id = request->from_node_id;
    rpc_call_set_max_request_bytes(inbound->call, PEER_MAX_FRAME_BYTES);
    inbound->max_backlog_bytes =
        request->lane == PEER_LANE_CONTROL ? MAX_CONTROL_BACKLOG_BYTES : MAX_APPEND_BACKLOG_BYTES;
    struct proof proof = secret_prove(inbound->service->secret,
                                      link_response_make_claim(slice_from_field(request->proof)));
    Flotilla__Peer__V1__LinkResponse response = FLOTILLA__PEER__V1__LINK_RESPONSE__INIT;
    response.proof = slice_to_field(proof_slice(&proof));
    rpc_call_send(inbound->call, &response.base);
    inbound->dial_back_deadline_ms = system_now_ms() + MAX_DIAL_BACK_MS;
    pause_if_needed(inbound);
}

static void receive_opening(struct inbound *inbound, struct slice bytes)
{
    struct peer_service *service = inbound->service;
    const struct membership *membership = driver_get_membership(service->driver);
    const Flotilla__Peer__V1__LinkRequest *request = message_unpack(
        &flotilla__peer__v1__link_request__descriptor, bytes, rpc_call_get_arena(inbound->call));
    struct status status;
    if (membership == NULL) {
        status_fail(&status, REASON_CLOSED, "it is starting or stopping");
        call_fail(inbound->call, &status);
    } else if (request == NULL) {
        status_fail(&status, REASON_INVALID_ARGUMENT, "a link must open with a LinkRequest");
        turn_away(service, inbound->call, &status);
    } else if (!link_request_check(membership, request, &status)) {
        turn_away(service, inbound->call, &status);
    } else {
        accept_link(inbound, request);
        return;
    }
    free(inbound);
}

static void on_link_message(void *context, void *message, struct slice bytes)
{
    (void)message;
    struct inbound *inbound = context;
    if (inbound->from_node_id == 0) {
        receive_opening(inbound, bytes);
    } else {
        receive_frame(inbound, bytes);
    }
}

static void on_link_cancel(void *context)
{
    struct inbound *inbound = context;
    if (inbound->paused) {
        LIST_REMOVE(inbound, pause_link);
    }
    rpc_call_finish(inbound->call);
    free(inbound);
}

static void handle_link(struct rpc_call *call, void *context)
{
    static const struct rpc_call_events events = {.on_message = on_link_message,
                                                  .on_cancel = on_link_cancel};
    struct inbound *inbound = ALLOC(struct inbound);
    inbound->service = context;
    inbound->call = call;
    rpc_call_set_events(call, &events, inbound);
}

struct peer_service *peer_service_open(uv_loop_t *loop, struct driver *driver,
                                       const struct secret *secret, struct bulletin *bulletin)
{
    static const struct rpc_server_options options = {
        .reason_trailer = CALL_REASON_TRAILER,
        .error_domain = CALL_ERROR_DOMAIN,
        .max_streams = MAX_STREAMS,
        .max_message_bytes = MAX_UNPROVEN_BYTES,
        .stream_window_bytes = STREAM_WINDOW_BYTES,
        .keepalive_interval_ms = KEEPALIVE_MS,
        .keepalive_timeout_ms = KEEPALIVE_MS,
    };
    struct peer_service *service = ALLOC(struct peer_service);
    service->server = rpc_server_create(loop, &options);
    service->driver = driver;
    service->secret = secret;
    service->bulletin = bulletin;
    uv_timer_init(loop, &service->resume_timer);
    service->resume_timer.data = service;

    const struct rpc_method methods[] = {
        {PEER_GREET_PATH, RPC_UNARY, &flotilla__peer__v1__greet_request__descriptor, handle_greet,
         service, .safe_to_repeat = true},
        {PEER_LINK_PATH, RPC_BIDI_STREAMING, NULL, handle_link, service, .safe_to_repeat = true},
    };
    rpc_server_add_methods(service->server, methods, COUNT_OF(methods));
    return service;
}

void peer_service_adopt(struct peer_service *service, int fd)
{
    rpc_server_adopt(service->server, fd);
}

void peer_service_close(struct peer_service *service)
{
    rpc_server_destroy(service->server);
    uv_close((uv_handle_t *)&service->resume_timer, NULL);
}

void peer_service_destroy(struct peer_service *service)
{
    free(service);
}
