/* The answering end of Carry: gives frames to the host under the id that the certificate proved.
 *
 * A lane is not read while another loop is far behind with the frames that this one passed on; flow
 * control then fills the sender's queue. Nor is a new lane read before this node has dialled back:
 * replies go over its own links, so those to a restarted peer's first requests would be lost. */
#include "server/peers/peers_parts.h"
#include "server/runtime/system.h"
#include "server/services/call_status.h"

enum {
    /* A peer that cannot be dialled is heard all the same. */
    MAX_DIAL_BACK_MS = 1000,
    RESUME_POLL_MS = 1,
    HEARING_INTERVAL_MS = 50,
};

/* Entries and snapshots stop first, so that heartbeats and votes still pass. */
static const size_t max_backlog_bytes[PEER_LANE_COUNT] = {
    [PEER_LANE_CONTROL] = 64 * MIB,
    [PEER_LANE_APPEND] = 16 * MIB,
    [PEER_LANE_BULK] = 8 * MIB,
};

struct inbound {
    struct peers *peers;
    struct rpc_call *call;
    bool is_accepted; /* It is then listed, and the rest counts. */
    LIST_ENTRY(inbound) link;
    struct pass pass;
    bool is_pinned; /* Otherwise its key was only introduced. */
    enum peer_lane lane;
    uint64_t dial_back_deadline_ms; /* Zero once that wait is over. */
    uint64_t next_hearing_ms;
    bool is_paused;
    bool is_renewal_asked;
};

static void free_inbound(struct inbound *inbound)
{
    if (inbound->is_accepted) {
        LIST_REMOVE(inbound, link);
        roster_count_stream(inbound->peers->host.roster, &inbound->pass, false);
    }
    free(inbound);
}

static void finish(void *context)
{
    struct inbound *inbound = context;
    rpc_call_finish(inbound->call);
    free_inbound(inbound);
}

static void note_hearing(struct inbound *inbound)
{
    uint64_t now_ms = uv_now(inbound->peers->loop);
    if (now_ms >= inbound->next_hearing_ms) {
        inbound->next_hearing_ms = now_ms + HEARING_INTERVAL_MS;
        roster_hear(inbound->peers->host.roster, &inbound->pass, system_now_ms());
    }
}

static bool must_wait(struct inbound *inbound)
{
    const struct peers_host *host = &inbound->peers->host;
    if (inbound->dial_back_deadline_ms != 0) {
        if (!roster_has_all_links(host->roster, &inbound->pass) &&
            system_now_ms() < inbound->dial_back_deadline_ms) {
            return true;
        }
        inbound->dial_back_deadline_ms = 0;
    }
    return host->get_backlog_bytes(host->context) >= max_backlog_bytes[inbound->lane];
}

static void resume_lanes(uv_timer_t *timer)
{
    struct peers *peers = timer->data;
    bool is_any_paused = false;
    struct inbound *inbound = NULL;
    LIST_FOREACH (inbound, &peers->inbounds, link) {
        if (inbound->is_paused && must_wait(inbound)) {
            /* The silence is ours, not the sender's. */
            note_hearing(inbound);
            is_any_paused = true;
        } else if (inbound->is_paused) {
            inbound->is_paused = false;
            rpc_call_resume(inbound->call);
        }
    }
    if (!is_any_paused) {
        uv_timer_stop(timer);
    }
}

static void pause_if_needed(struct inbound *inbound)
{
    if (must_wait(inbound)) {
        rpc_call_pause(inbound->call);
        inbound->is_paused = true;
        uv_timer_start(&inbound->peers->resume_timer, resume_lanes, RESUME_POLL_MS, RESUME_POLL_MS);
    }
}

static void receive_frame(struct inbound *inbound, struct slice frame)
{
    struct peers *peers = inbound->peers;
    if (!inbound->is_pinned) {
        inbound->is_pinned = roster_is_pinned(peers->host.roster, &inbound->pass.pin);
    }
    if (inbound->is_pinned) {
        host_receive_frame(peers_get_host(peers), inbound->pass.node_id, frame);
    } else {
        host_receive_introduced_frame(peers_get_host(peers), inbound->pass.node_id, frame);
    }
    peers->host.request_turn(peers->host.context);
    note_hearing(inbound);
    pause_if_needed(inbound);
}

static void accept_lane(struct inbound *inbound, enum peer_lane lane)
{
    struct peers *peers = inbound->peers;
    inbound->is_accepted = true;
    inbound->lane = lane;
    LIST_INSERT_HEAD(&peers->inbounds, inbound, link);
    roster_count_stream(peers->host.roster, &inbound->pass, true);
    rpc_call_set_max_request_bytes(inbound->call, PEER_MAX_FRAME_BYTES);

    Flotilla__Peer__V1__Sender self = peers_describe_self(peers);
    Flotilla__Peer__V1__CarryResponse response = FLOTILLA__PEER__V1__CARRY_RESPONSE__INIT;
    response.what_case = FLOTILLA__PEER__V1__CARRY_RESPONSE__WHAT_ACCEPTED_BY;
    response.accepted_by = &self;
    rpc_call_send(inbound->call, &response.base);
    inbound->dial_back_deadline_ms = system_now_ms() + MAX_DIAL_BACK_MS;
    pause_if_needed(inbound);
}

static bool check_opening(struct inbound *inbound, const Flotilla__Peer__V1__CarryRequest *request,
                          struct status *status)
{
    struct roster *roster = inbound->peers->host.roster;
    if (request == NULL || request->lane >= PEER_LANE_COUNT) {
        return status_fail(status, REASON_INVALID_ARGUMENT,
                           "a link must open with a CarryRequest that names a lane");
    }
    if (!transport_check_version(request->protocol_version, status)) {
        return false;
    }
    if (request->to_node_id != roster_get_self(roster).sender.node_id) {
        return status_fail(status, REASON_UNAUTHENTICATED, "the link is meant for another node");
    }
    struct peer_facts caller = transport_read_caller(inbound->call);
    return roster_admit(roster, &caller, request->sender, system_now_ms(), &inbound->pass, status);
}

static void receive_opening(struct inbound *inbound, struct slice bytes)
{
    struct peers *peers = inbound->peers;
    struct rpc_call *call = inbound->call;
    const Flotilla__Peer__V1__CarryRequest *request = message_unpack(
        &flotilla__peer__v1__carry_request__descriptor, bytes, rpc_call_get_arena(call));
    struct status status;
    if (!peers->is_started) {
        status_fail(&status, REASON_CLOSED, "it is starting or stopping");
    } else if (check_opening(inbound, request, &status)) {
        accept_lane(inbound, (enum peer_lane)request->lane);
        return;
    } else if (status.reason == REASON_NOT_FOUND &&
               roster_is_behind(peers->host.roster, request->sender)) {
        transport_log_refusal(call, LOGGING_INFO, "its key is not in the catalog here yet");
    } else {
        transport_log_refusal(call, LOGGING_WARN, status.message);
    }
    call_fail(call, &status);
    free_inbound(inbound);
}

static void on_message(void *context, void *message, struct slice bytes)
{
    (void)message;
    struct inbound *inbound = context;
    if (inbound->is_accepted) {
        receive_frame(inbound, bytes);
    } else {
        receive_opening(inbound, bytes);
    }
}

void inbound_handle_carry(struct rpc_call *call, void *context)
{
    static const struct rpc_call_events events = {.on_message = on_message, .on_cancel = finish};
    struct inbound *inbound = ALLOC(struct inbound);
    inbound->peers = context;
    inbound->call = call;
    rpc_call_set_events(call, &events, inbound);
}

static void close_lanes(struct peers *peers, bool closes_all)
{
    struct inbound *inbound = NULL;
    struct inbound *next = NULL;
    LIST_FOREACH_SAFE (inbound, &peers->inbounds, link, next) {
        if (closes_all || !roster_is_valid(peers->host.roster, &inbound->pass)) {
            rpc_call_close_connection(inbound->call);
            finish(inbound);
        }
    }
}

void inbound_close_invalid(struct peers *peers)
{
    close_lanes(peers, false);
}

void inbound_close_all(struct peers *peers)
{
    close_lanes(peers, true);
}

uint64_t inbound_renew(struct peers *peers, uint64_t generation)
{
    Flotilla__Peer__V1__CarryResponse response = FLOTILLA__PEER__V1__CARRY_RESPONSE__INIT;
    response.what_case = FLOTILLA__PEER__V1__CARRY_RESPONSE__WHAT_RENEW;
    response.renew = true;
    uint64_t oldest = generation;
    struct inbound *inbound = NULL;
    LIST_FOREACH (inbound, &peers->inbounds, link) {
        uint64_t shown = rpc_call_get_tls_peer(inbound->call)->generation;
        oldest = MIN(oldest, shown);
        if (shown < generation && !inbound->is_renewal_asked) {
            inbound->is_renewal_asked = true;
            rpc_call_send(inbound->call, &response.base);
        }
    }
    return oldest;
}
