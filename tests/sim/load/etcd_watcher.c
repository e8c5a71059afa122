/* Its link is the transport: it lives on a node's loop, and sends what the watcher's state lacks.
 */
#include "tests/sim/load/etcd_watcher.h"

#include <inttypes.h>

#include "groups/routing/etcd/methods.h"
#include "groups/routing/router_parts.h"

#define REQUEST(name) ETCDSERVERPB__WATCH_REQUEST__REQUEST_UNION_##name##_REQUEST
#define FILTER(name) ETCDSERVERPB__WATCH_CREATE_REQUEST__FILTER_TYPE__##name

enum { RECONNECT_MS = 50 };

struct watch_link {
    struct etcd_stream_owner owner;
    struct etcd_watcher *watcher; /* NULL once either side has ended it. */
    struct sim_loop *loop;
    struct etcd_stream *stream; /* NULL before it is opened, and after its end. */
    struct input input;
    bool is_posted;
    bool is_paused;
    bool owes_resume;
    bool must_ask_progress;

    struct buffer fragments; /* Appended messages are one message with all their events. */
    int64_t fragmented_id;
};

static void post(struct watch_link *link)
{
    if (link != NULL && !link->is_posted) {
        link->is_posted = true;
        loop_post(link->loop, &link->input);
    }
}

/* ---- Replies ---- */

static void take_progress_of_all(struct etcd_watcher *watcher, uint64_t revision)
{
    VECTOR_FOREACH (watch, &watcher->watches) {
        if ((*watch)->state == ETCD_WATCH_OPEN && (*watch)->oldest_revision == 0) {
            watch_view_take_progress(&(*watch)->view, revision);
        }
    }
    watcher->progress_revision = revision;
}

static void take_cancellation(struct etcd_watcher *watcher, struct etcd_watch *watch,
                              const Etcdserverpb__WatchResponse *reply)
{
    struct sim *sim = watcher->tenant->sim;
    watch->oldest_revision = MAX(watch->oldest_revision, (uint64_t)reply->compact_revision);
    if (reply->compact_revision != 0 && reply->cancel_reason[0] == '\0') {
        watch_view_take_compacted(&watch->view, watch->oldest_revision);
        sim->situations[SITUATION_ETCD_WATCH_OVERTAKEN] += watch->view.event_count > 0;
        etcd_watcher_cancel(watcher, watch);
        return;
    }
    SIM_REQUIRE(watch->is_cancel_sent || (reply->compact_revision != 0 &&
                                          sim->scenario.router.watches.revision_bytes != 0),
                "an etcd watch is cancelled unasked: %s", reply->cancel_reason);
    watch->state = ETCD_WATCH_ENDED;
    watcher->link->must_ask_progress = watcher->wants_progress;
    post(watcher->link);
}

static void take_reply(struct etcd_watcher *watcher, const Etcdserverpb__WatchResponse *reply)
{
    uint64_t revision = (uint64_t)reply->header->revision;
    SIM_REQUIRE(!reply->created || !reply->canceled, "an etcd watch is refused: %s",
                reply->cancel_reason);
    if (reply->watch_id == -1) {
        take_progress_of_all(watcher, revision);
        return;
    }
    struct etcd_watch *watch = watcher->watches.items[reply->watch_id - 1];
    SIM_REQUIRE(watch->state == (reply->created ? ETCD_WATCH_ASKED : ETCD_WATCH_OPEN) &&
                    (watch->oldest_revision == 0 || reply->canceled),
                "etcd watch %" PRId64 " gets a reply before its creation or after its end",
                reply->watch_id);
    if (reply->created) {
        watch->state = ETCD_WATCH_OPEN;
        watch_view_take_created(&watch->view, revision, watch->answered_revision);
    } else if (reply->canceled) {
        take_cancellation(watcher, watch, reply);
    } else if (reply->n_events > 0) {
        watch_view_take_events(&watch->view, reply->events, reply->n_events);
    } else {
        SIM_REQUIRE(watch->wants_notices, "an etcd watch gets a notice unasked");
        watch_view_take_progress(&watch->view, revision);
        SIM_REACH(watcher->tenant->sim, ETCD_WATCH_NOTICE);
    }
}

static void take_bytes(struct watch_link *link, struct slice bytes, struct arena *arena)
{
    struct etcd_watcher *watcher = link->watcher;
    const ProtobufCMessageDescriptor *type = &etcdserverpb__watch_response__descriptor;
    const Etcdserverpb__WatchResponse *reply = message_unpack(type, bytes, arena);
    SIM_TRACE(watcher->tenant->sim,
              "n%" PRIu64 " etcd watch %" PRId64 ": %zu events at %" PRId64 "%s%s",
              link->loop->node->id, reply->watch_id, reply->n_events, reply->header->revision,
              reply->created ? ", created" : "", reply->canceled ? ", cancelled" : "");
    if (!reply->fragment && link->fragments.size == 0) {
        take_reply(watcher, reply);
        return;
    }
    SIM_REQUIRE(reply->n_events > 0 &&
                    watcher->watches.items[reply->watch_id - 1]->takes_fragments &&
                    (link->fragments.size == 0 || link->fragmented_id == reply->watch_id),
                "an etcd watch's fragments are unasked, or have another reply between them");
    link->fragmented_id = reply->watch_id;
    buffer_append(&link->fragments, bytes);
    watcher->fragment_count++;
    if (!reply->fragment) {
        take_reply(watcher, message_unpack(type, buffer_slice(&link->fragments), arena));
        buffer_free(&link->fragments);
        SIM_REACH(watcher->tenant->sim, ETCD_WATCH_FRAGMENTS);
    }
}

/* ---- The stream's owner ---- */

static struct watch_link *get_link(struct etcd_stream_owner *owner)
{
    return CONTAINER_OF(owner, struct watch_link, owner);
}

static void send_reply(struct etcd_stream_owner *owner, struct slice bytes)
{
    struct watch_link *link = get_link(owner);
    struct etcd_watcher *watcher = link->watcher;
    if (watcher == NULL || link->loop->node->crashing) {
        return;
    }
    struct sim *sim = watcher->tenant->sim;
    sim_absorb(sim, bytes);
    struct arena arena = {0};
    take_bytes(link, bytes, &arena);
    arena_free(&arena);
    if (!link->is_paused && rng_chance(&sim->rng, watcher->pause_percent)) {
        link->is_paused = true;
        sim_schedule(sim, &watcher->wake, rng_below(&sim->rng, watcher->max_pause_ms * US_PER_MS));
    }
}

static bool has_room(struct etcd_stream_owner *owner)
{
    struct watch_link *link = get_link(owner);
    link->owes_resume = link->owes_resume || link->is_paused;
    return !link->is_paused;
}

static void hear_backlog(struct etcd_stream_owner *owner, size_t bytes)
{
    (void)owner;
    (void)bytes;
}

static void leave(struct etcd_watcher *watcher)
{
    sim_cancel(watcher->tenant->sim, &watcher->wake);
    sim_cancel(watcher->tenant->sim, &watcher->reconnect);
    if (watcher->link != NULL) {
        watcher->link->watcher = NULL;
        watcher->link = NULL;
    }
    VECTOR_FOREACH (watch, &watcher->watches) {
        bool has_ended = (*watch)->is_unwanted || (*watch)->state == ETCD_WATCH_ENDED;
        (*watch)->state = has_ended ? ETCD_WATCH_ENDED : ETCD_WATCH_UNSENT;
    }
}

static void end_link(struct watch_link *link)
{
    struct etcd_watcher *watcher = link->watcher;
    if (watcher != NULL) {
        leave(watcher);
        sim_schedule(watcher->tenant->sim, &watcher->reconnect, RECONNECT_MS * US_PER_MS);
    }
    link->stream = NULL;
    buffer_free(&link->fragments);
    if (!link->is_posted) {
        free(link);
    }
}

static void finish(struct etcd_stream_owner *owner, const struct status *status)
{
    struct etcd_watcher *watcher = get_link(owner)->watcher;
    if (watcher != NULL) {
        bool is_leaderless = status->reason == REASON_NO_QUORUM && watcher->requires_leader;
        SIM_REQUIRE(is_leaderless || status->reason == REASON_CLOSED,
                    "a stream of etcd watches ends with: %s", status->message);
        watcher->tenant->sim->situations[SITUATION_ETCD_WATCH_LEADERLESS] += is_leaderless;
        watcher->ending_count++;
        watcher->last_ending = status->reason;
    }
    end_link(get_link(owner));
}

/* ---- Requests ---- */

static void send_create(struct watch_link *link, struct etcd_watch *watch, int64_t id)
{
    const struct watch_view *view = &watch->view;
    Etcdserverpb__WatchCreateRequest__FilterType filters[] = {FILTER(NOPUT), FILTER(NODELETE)};
    Etcdserverpb__WatchCreateRequest create = ETCDSERVERPB__WATCH_CREATE_REQUEST__INIT;
    create.key = slice_to_field(view->keys.start);
    create.range_end = slice_to_field(view->keys.end.size > 0 ? view->keys.end : slice_make("", 1));
    create.start_revision = (int64_t)view->next_revision;
    create.filters = filters + !view->skips_puts;
    create.n_filters = (size_t)view->skips_puts + view->skips_deletions;
    create.prev_kv = view->wants_previous;
    create.progress_notify = watch->wants_notices;
    create.fragment = watch->takes_fragments;
    create.watch_id = id;
    Etcdserverpb__WatchRequest request = ETCDSERVERPB__WATCH_REQUEST__INIT;
    request.request_union_case = REQUEST(CREATE);
    request.create_request = &create;
    watch->state = ETCD_WATCH_ASKED;
    watch->start_revision = view->next_revision;
    watch->answered_revision = view->tenant->answered_revision;
    view->tenant->sim->situations[SITUATION_ETCD_WATCH_RESUMED] += view->event_count > 0;
    link->stream->type->push(link->stream, &request.base);
}

static void send_requests(struct watch_link *link)
{
    Etcdserverpb__WatchRequest request = ETCDSERVERPB__WATCH_REQUEST__INIT;
    Etcdserverpb__WatchCancelRequest cancel = ETCDSERVERPB__WATCH_CANCEL_REQUEST__INIT;
    Etcdserverpb__WatchProgressRequest progress = ETCDSERVERPB__WATCH_PROGRESS_REQUEST__INIT;
    for (size_t i = 0; i < link->watcher->watches.count; i++) {
        struct etcd_watch *watch = link->watcher->watches.items[i];
        if (watch->state == ETCD_WATCH_UNSENT) {
            send_create(link, watch, (int64_t)i + 1);
        }
        /* No progress is told while a watch starts in the future. */
        if (link->watcher->wants_progress &&
            watch->start_revision > link->watcher->tenant->answered_revision) {
            watch->is_unwanted = true;
        }
        if (watch->state != ETCD_WATCH_ENDED && watch->is_unwanted && !watch->is_cancel_sent) {
            watch->is_cancel_sent = true;
            cancel.watch_id = (int64_t)i + 1;
            request.request_union_case = REQUEST(CANCEL);
            request.cancel_request = &cancel;
            link->stream->type->push(link->stream, &request.base);
        }
    }
    if (link->must_ask_progress) {
        link->must_ask_progress = false;
        request.request_union_case = REQUEST(PROGRESS);
        request.progress_request = &progress;
        link->stream->type->push(link->stream, &request.base);
    }
}

/* False if the gate would turn it away. */
static bool open_stream(struct watch_link *link)
{
    struct router *router = link->loop->router;
    struct etcd_visitor visitor = {.keyspace_id = link->watcher->tenant->keyspace_id,
                                   .requires_leader = link->watcher->requires_leader};
    if (router_is_ready(router) &&
        directory_get_keyspace(router->directory, visitor.keyspace_id) != NULL) {
        link->stream = etcd_watch_service.methods->stream->open(router, visitor, &link->owner);
    }
    return link->stream != NULL;
}

static void deliver(struct sim_loop *loop, struct input *input, bool alive)
{
    (void)loop;
    struct watch_link *link = CONTAINER_OF(input, struct watch_link, input);
    link->is_posted = false;
    if (!alive || link->watcher == NULL || (link->stream == NULL && !open_stream(link))) {
        if (link->stream != NULL) {
            link->stream->type->abandon(link->stream);
        }
        end_link(link);
        return;
    }
    send_requests(link);
    if (link->owes_resume && !link->is_paused) {
        link->owes_resume = false;
        link->stream->type->resume(link->stream);
    }
}

/* ---- The watcher ---- */

static void hang_up(struct etcd_watcher *watcher)
{
    post(watcher->link);
    leave(watcher);
}

void etcd_watcher_connect(struct etcd_watcher *watcher, struct sim_node *node)
{
    hang_up(watcher);
    if (!node->running) {
        sim_schedule(node->sim, &watcher->reconnect, RECONNECT_MS * US_PER_MS);
        return;
    }
    watcher->link = ALLOC(struct watch_link);
    *watcher->link = (struct watch_link){
        .owner = {send_reply, has_room, hear_backlog, finish},
        .watcher = watcher,
        .loop = &node->loops[rng_below(&node->sim->rng, node->loop_count)],
        .input.deliver = deliver,
        .must_ask_progress = watcher->wants_progress,
    };
    post(watcher->link);
}

static void reconnect(struct sim *sim, struct event *event)
{
    etcd_watcher_connect(CONTAINER_OF(event, struct etcd_watcher, reconnect), sim_draw_member(sim));
}

static void wake(struct sim *sim, struct event *event)
{
    (void)sim;
    struct watch_link *link = CONTAINER_OF(event, struct etcd_watcher, wake)->link;
    link->is_paused = false;
    post(link);
}

struct etcd_watcher *etcd_watcher_create(struct watched_tenant *tenant)
{
    struct etcd_watcher *watcher = ALLOC(struct etcd_watcher);
    *watcher =
        (struct etcd_watcher){.tenant = tenant, .reconnect.happen = reconnect, .wake.happen = wake};
    return watcher;
}

void etcd_watcher_destroy(struct etcd_watcher *watcher)
{
    hang_up(watcher);
    VECTOR_FOREACH (watch, &watcher->watches) {
        free(*watch);
    }
    VECTOR_FREE(&watcher->watches);
    free(watcher);
}

struct etcd_watch *etcd_watcher_add(struct etcd_watcher *watcher, struct etcd_watch watch)
{
    struct etcd_watch *added = ALLOC(struct etcd_watch);
    *added = watch;
    added->view.tenant = watcher->tenant;
    VECTOR_PUSH(&watcher->watches, added);
    post(watcher->link);
    return added;
}

void etcd_watcher_cancel(struct etcd_watcher *watcher, struct etcd_watch *watch)
{
    watch->is_unwanted = true;
    post(watcher->link);
}

void etcd_watcher_ask_progress(struct etcd_watcher *watcher)
{
    if (watcher->link != NULL) {
        watcher->link->must_ask_progress = true;
        post(watcher->link);
    }
}

static bool has_all(struct sim *sim, void *context)
{
    (void)sim;
    const struct etcd_watcher *watcher = context;
    uint64_t revision = watcher->tenant->answered_revision;
    bool is_watching = false;
    VECTOR_FOREACH (watch, &watcher->watches) {
        if ((*watch)->state != ETCD_WATCH_ENDED) {
            if ((*watch)->is_unwanted || (*watch)->view.next_revision <= revision) {
                return false;
            }
            is_watching = true;
        }
    }
    return !is_watching || watcher->progress_revision >= revision;
}

void etcd_watcher_require_all(struct etcd_watcher *watcher, uint64_t limit_ms)
{
    watcher->wants_progress = true;
    watcher->progress_revision = 0;
    etcd_watcher_ask_progress(watcher);
    SIM_REQUIRE(sim_run_until(watcher->tenant->sim, has_all, watcher, limit_ms),
                "etcd watches are not told of progress to revision %" PRIu64,
                watcher->tenant->answered_revision);
    watcher->wants_progress = false;
}
