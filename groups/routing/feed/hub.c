/* Turns the host's calls into events, and after each gives the streams their turns. */
#include "groups/routing/feed/hub.h"

#include "base/assert.h"
#include "groups/machines/segment.h"
#include "groups/routing/feed/stream.h"
#include "groups/routing/feed/tail.h"
#include "groups/routing/router_parts.h"

enum {
    MAX_STEPS = 1024,        /* After one event, so that the loop's other work goes on. */
    MAX_SLEEP_MS = 60000,    /* A call must be pending, or the host's closing would go unheard. */
    REVIEW_INTERVAL_MS = 25, /* A review visits every source. */
    READ_TIMEOUT_MS = 3000,
    CATALOG_TIMEOUT_MS = 1500,
    MAX_PAUSE_DOUBLINGS = 8, /* From 1 ms. */
};

const struct directory *hub_get_directory(const struct feed_hub *hub)
{
    return hub->router->directory;
}

static void read_clock(struct feed_hub *hub)
{
    hub->now_ms = hub->router->platform->now_ms(hub->router->platform);
}

/* ---- Events ---- */

static void wake(void *context, bool closed);

static void wake_by(struct feed_hub *hub, uint64_t due_ms)
{
    size_t count = hub->wakes_ms.count;
    if (count == 0 || due_ms < hub->wakes_ms.items[count - 1]) {
        VECTOR_PUSH(&hub->wakes_ms, due_ms);
        host_call_later(hub->router->host, due_ms, wake, hub);
    }
}

void hub_request_event(struct feed_hub *hub)
{
    read_clock(hub);
    wake_by(hub, hub->now_ms);
}

void hub_set_timer(struct feed_hub *hub, struct timer *timer, uint64_t delay_ms)
{
    timers_set(&hub->timers, timer, hub->now_ms + delay_ms);
}

static bool can_step(const struct feed_hub *hub)
{
    return !TAILQ_EMPTY(&hub->ready) && hub->used_slots < SLOTS_OF_HUB;
}

static void end_event(struct feed_hub *hub)
{
    size_t step_count = 0;
    for (;;) {
        arena_reset(&hub->scratch);
        if (can_step(hub) && step_count++ < MAX_STEPS) {
            stream_step(TAILQ_FIRST(&hub->ready));
        } else if (!TAILQ_EMPTY(&hub->stirred)) {
            stream_attend(TAILQ_FIRST(&hub->stirred));
        } else {
            break;
        }
    }
    hub->event_bytes = 0;
    if (!TAILQ_EMPTY(&hub->streams)) {
        uint64_t due_ms = MIN(timers_get_next_ms(&hub->timers), hub->now_ms + MAX_SLEEP_MS);
        wake_by(hub, can_step(hub) ? hub->now_ms : due_ms);
    }
}

static void fail_all(struct feed_hub *hub)
{
    struct status status;
    status_fail(&status, REASON_CLOSED, "this node is shutting down; resume through another");
    struct feed_stream *stream = NULL;
    TAILQ_FOREACH (stream, &hub->streams, link) {
        stream_fail(stream, &status);
    }
}

static void wake(void *context, bool closed)
{
    struct feed_hub *hub = context;
    hub->wakes_ms.count--;
    read_clock(hub);
    if (closed) {
        fail_all(hub);
    }
    struct timer *timer = NULL;
    while (!closed && (timer = timers_take_due(&hub->timers, hub->now_ms)) != NULL) {
        timer->fire(hub->router->host, timer);
        arena_reset(&hub->scratch);
    }
    end_event(hub);
}

/* ---- Queries ---- */

struct flight {
    struct feed_hub *hub;
    struct query *query; /* NULL once it is cancelled. */
    host_reply_handler *on_reply;
    void *context;
    size_t slots;
};

static void take_reply(void *context, const struct host_reply *reply)
{
    struct flight *flight = context;
    struct feed_hub *hub = flight->hub;
    read_clock(hub);
    hub->used_slots -= flight->slots;
    if (flight->query != NULL) {
        flight->query->flight = NULL;
        flight->on_reply(flight->context, reply);
    }
    free(flight);
    end_event(hub);
}

void query_submit(struct feed_hub *hub, struct query *query, struct host_request request,
                  size_t slots)
{
    ASSERT(!query_is_out(query));
    query->flight = ALLOC(struct flight);
    *query->flight = (struct flight){hub, query, request.on_reply, request.context, slots};
    hub->used_slots += slots;
    request.on_reply = take_reply;
    request.context = query->flight;
    if (request.deadline_ms == 0) {
        request.deadline_ms = hub->now_ms + request.hold_ms + READ_TIMEOUT_MS;
    }
    host_submit(hub->router->host, &request);
}

void query_cancel(struct query *query)
{
    if (query_is_out(query)) {
        query->flight->query = NULL;
        query->flight = NULL;
    }
}

/* This node's replica answers only after it has told every loop what it has applied. */
struct host_request hub_make_catalog_read(const struct feed_hub *hub, host_reply_handler *on_reply,
                                          void *context)
{
    return (struct host_request){.kind = HOST_READ,
                                 .group_id = CATALOG_GROUP_ID,
                                 .node_id = hub->router->node_id,
                                 .deadline_ms = hub->now_ms + CATALOG_TIMEOUT_MS,
                                 .on_reply = on_reply,
                                 .context = context};
}

uint64_t trouble_add(struct trouble *trouble, const struct feed_hub *hub, enum reason reason,
                     uint64_t asked_ms)
{
    if (trouble->count == 0) {
        trouble->since_ms = asked_ms;
    }
    trouble->until_ms = hub->now_ms;
    trouble->reason = reason;
    trouble->count = MIN(trouble->count + 1, MAX_PAUSE_DOUBLINGS);
    return (uint64_t)1 << trouble->count;
}

bool trouble_has_lasted(const struct trouble *trouble, const struct feed_hub *hub)
{
    return trouble->until_ms - trouble->since_ms >= hub->tuning.stall_ms;
}

/* ---- The directory ---- */

static void review(struct host *host, struct timer *timer)
{
    (void)host;
    struct feed_hub *hub = CONTAINER_OF(timer, struct feed_hub, review_timer);
    hub->reviewed_ms = hub->now_ms;
    tails_review(hub);
    struct feed_stream *stream = NULL;
    TAILQ_FOREACH (stream, &hub->streams, link) {
        stream_review(stream);
    }
}

void feed_hub_hear_directory(struct feed_hub *hub)
{
    shard_map_cache_clear(&hub->maps);
    if (!TAILQ_EMPTY(&hub->streams)) {
        timers_set(&hub->timers, &hub->review_timer, hub->reviewed_ms + REVIEW_INTERVAL_MS);
        wake_by(hub, hub->review_timer.due_ms);
    }
}

void feed_hub_hear_access(struct feed_hub *hub)
{
    struct feed_stream *stream = NULL;
    TAILQ_FOREACH (stream, &hub->streams, link) {
        stream_review_access(stream);
    }
}

void feed_hub_hear_damage(struct feed_hub *hub)
{
    shelf_empty(&hub->shelf);
}

struct feed_hub *feed_hub_create(struct router *router, const struct feed_tuning *tuning)
{
    struct feed_hub *hub = ALLOC(struct feed_hub);
    hub->router = router;
    hub->tuning = (struct feed_tuning){
        .page_bytes = tuning->page_bytes != 0 ? tuning->page_bytes : SEGMENT_TARGET_BYTES,
        .tail_bytes = tuning->tail_bytes != 0 ? tuning->tail_bytes : 256 * KIB,
        .queue_bytes = tuning->queue_bytes != 0 ? tuning->queue_bytes : 2 * MIB,
        .loop_queue_bytes = tuning->loop_queue_bytes != 0 ? tuning->loop_queue_bytes : 64 * MIB,
        .crowd_size = tuning->crowd_size != 0 ? tuning->crowd_size : 16,
        .hold_ms = tuning->hold_ms != 0 ? tuning->hold_ms : 1000,
        .stall_ms = tuning->stall_ms != 0 ? tuning->stall_ms : 2000,
    };
    hub->review_timer.fire = review;
    TAILQ_INIT(&hub->streams);
    TAILQ_INIT(&hub->stirred);
    TAILQ_INIT(&hub->ready);
    return hub;
}

void feed_hub_destroy(struct feed_hub *hub)
{
    ASSERT(TAILQ_EMPTY(&hub->streams) && hub->tails == NULL && hub->kept_bytes == 0);
    shard_map_cache_clear(&hub->maps);
    VECTOR_FREE(&hub->wakes_ms);
    buffer_free(&hub->bookmark);
    arena_free(&hub->scratch);
    free(hub);
}
