/* A link is up once the peer has accepted every lane. When one lane ends the others are ended too,
 * so the host meets whole links only. */
#include "server/peers/links.h"

#include "base/alloc.h"
#include "base/assert.h"
#include "rpc/client.h"
#include "server/runtime/system.h"

enum {
    /* Control and append. The bulk lane is not dialled: nothing sends on it. */
    LANE_COUNT = PEER_LANE_BULK,
    MIN_REDIAL_MS = 5,
    MAX_REDIAL_MS = 100,
    REPORT_INTERVAL_MS = 30 * 1000,
    /* Nodes that start together miss each other at first, and that is not news. */
    FIRST_REPORT_DELAY_MS = 2000,
};

/* A lane takes one more frame while it holds less than this. */
static const size_t max_queued_bytes[LANE_COUNT] = {
    [PEER_LANE_CONTROL] = 4 * MIB,
    [PEER_LANE_APPEND] = 16 * MIB,
};

static const struct rpc_channel_options channel_options = {
    .max_message_bytes = 1 * KIB,
    .connect_timeout_ms = 2000,
    .keepalive_interval_ms = 2000,
    .keepalive_timeout_ms = 3000,
};

struct lane {
    struct link *link;
    struct rpc_stream *stream; /* NULL once it has ended. */
    struct proof request_proof;
    bool accepted;
};

struct link {
    struct links *links;
    uint64_t node_id;
    const struct founder *peer;
    struct rpc_channel *channel; /* NULL for this node itself. */
    enum { LINK_DOWN, LINK_OPENING, LINK_UP } state;
    struct lane lanes[LANE_COUNT];
    uv_timer_t redial_timer;
    uint64_t redial_ms;
    uint64_t next_report_ms;
    bool reported_down;
};

struct links {
    struct links_options options;
    struct link *items; /* By node id, from 1. */
    size_t count;
    bool closed;
    size_t holder_count; /* Timers and streams. */
};

static void release(struct links *links)
{
    if (--links->holder_count == 0) {
        free(links->items);
        free(links);
    }
}

static void report_down(struct link *link, const char *cause)
{
    uint64_t now_ms = system_now_ms();
    if (link->links->options.reports_changes && now_ms >= link->next_report_ms) {
        link->next_report_ms = now_ms + REPORT_INTERVAL_MS;
        link->reported_down = true;
        LOG_WARN("no link to %s at %s: %s", link->peer->name, link->peer->peer_address, cause);
    }
}

static void take_down(struct link *link, const char *cause)
{
    if (link->state == LINK_DOWN) {
        return;
    }
    bool was_up = link->state == LINK_UP;
    link->state = LINK_DOWN;
    for (size_t i = 0; i < LANE_COUNT; i++) {
        if (link->lanes[i].stream != NULL) {
            rpc_stream_cancel(link->lanes[i].stream);
        }
    }
    report_down(link, cause);
    if (was_up) {
        atomic_fetch_sub(&link->links->options.census->up_counts[link->node_id], 1);
        link->links->options.on_lost(link->links->options.context, link->node_id);
    }
}

static void on_acceptance(void *context, void *message, struct slice bytes)
{
    (void)bytes;
    struct lane *lane = context;
    struct link *link = lane->link;
    const Flotilla__Peer__V1__LinkResponse *response = message;
    if (link->state != LINK_OPENING) {
        return;
    }
    if (!secret_check_proof(link->links->options.membership->secret,
                            link_response_make_claim(proof_slice(&lane->request_proof)),
                            slice_from_field(response->proof))) {
        take_down(link, "its answer does not prove the secret");
        return;
    }
    lane->accepted = true;
    for (size_t i = 0; i < LANE_COUNT; i++) {
        if (!link->lanes[i].accepted) {
            return;
        }
    }
    link->state = LINK_UP;
    atomic_fetch_add(&link->links->options.census->up_counts[link->node_id], 1);
    link->redial_ms = MIN_REDIAL_MS;
    if (link->reported_down) {
        link->reported_down = false;
        LOG_INFO("linked to %s", link->peer->name);
    }
}

static void dial(uv_timer_t *timer);

static void redial_once_all_ended(struct link *link)
{
    for (size_t i = 0; i < LANE_COUNT; i++) {
        if (link->lanes[i].stream != NULL) {
            return;
        }
    }
    uv_timer_start(&link->redial_timer, dial, link->redial_ms, 0);
    link->redial_ms = MIN(2 * link->redial_ms, MAX_REDIAL_MS);
}

static void on_lane_end(void *context, const struct rpc_result *result)
{
    struct lane *lane = context;
    struct link *link = lane->link;
    lane->stream = NULL;
    if (!link->links->closed) {
        take_down(link,
                  result->status.code == RPC_OK ? "it closed the link" : result->status.message);
        redial_once_all_ended(link);
    }
    release(link->links);
}

static void dial(uv_timer_t *timer)
{
    static const struct rpc_stream_events events = {.on_message = on_acceptance,
                                                    .on_end = on_lane_end};
    static const struct rpc_call_options call = {
        .path = PEER_LINK_PATH,
        .reply_type = &flotilla__peer__v1__link_response__descriptor,
    };
    struct link *link = timer->data;
    struct arena arena = {0};
    link->state = LINK_OPENING;
    for (size_t i = 0; i < LANE_COUNT; i++) {
        struct lane *lane = &link->lanes[i];
        const Flotilla__Peer__V1__LinkRequest *request = link_request_make(
            link->links->options.membership, link->node_id, (enum peer_lane)i, &arena);
        *lane = (struct lane){.link = link};
        slice_copy_to(slice_from_field(request->proof), lane->request_proof.bytes);
        lane->stream = rpc_channel_open_stream(link->channel, &call, &events, lane);
        link->links->holder_count++;
        rpc_stream_send(lane->stream, &request->base);
    }
    arena_free(&arena);
}

struct links *links_open(uv_loop_t *loop, const struct links_options *options)
{
    const struct membership *membership = options->membership;
    struct links *links = ALLOC(struct links);
    links->options = *options;
    links->count = links->holder_count = membership->founding.founder_count;
    links->items = alloc_zeroed(links->count, sizeof(struct link));
    for (size_t i = 0; i < links->count; i++) {
        struct link *link = &links->items[i];
        link->links = links;
        link->node_id = i + 1;
        link->peer = membership_find_node(membership, link->node_id);
        link->redial_ms = MIN_REDIAL_MS;
        link->next_report_ms = system_now_ms() + FIRST_REPORT_DELAY_MS;
        uv_timer_init(loop, &link->redial_timer);
        link->redial_timer.data = link;
        if (link->node_id != membership->node_id) {
            link->channel = rpc_channel_create(loop, link->peer->peer_address, &channel_options);
            ASSERT(link->channel != NULL);
            uv_timer_start(&link->redial_timer, dial, 0, 0);
        }
    }
    return links;
}

static void on_timer_closed(uv_handle_t *timer)
{
    struct link *link = timer->data;
    release(link->links);
}

void links_close(struct links *links)
{
    links->closed = true;
    for (size_t i = 0; i < links->count; i++) {
        struct link *link = &links->items[i];
        link->state = LINK_DOWN;
        if (link->channel != NULL) {
            rpc_channel_destroy(link->channel);
        }
        uv_close((uv_handle_t *)&link->redial_timer, on_timer_closed);
    }
}

bool links_send(struct links *links, uint64_t node_id, enum peer_lane lane, struct slice frame)
{
    ASSERT(frame.size <= PEER_MAX_FRAME_BYTES);
    if (node_id == 0 || node_id > links->count || (size_t)lane >= LANE_COUNT) {
        return false;
    }
    const struct link *link = &links->items[node_id - 1];
    struct rpc_stream *stream = link->lanes[lane].stream;
    if (link->state != LINK_UP || rpc_stream_get_queued_bytes(stream) >= max_queued_bytes[lane]) {
        return false;
    }
    rpc_stream_send_bytes(stream, frame);
    return true;
}
