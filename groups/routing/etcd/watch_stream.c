/* etcd's Watch service. Requests are carried out in order, each once a round that began after it is
 * over, so the revision in its answer is not below that of any write that the client had made. */
#include "groups/routing/etcd/watch_stream.h"

#include "groups/routing/etcd/methods.h"
#include "groups/routing/etcd/permits.h"
#include "groups/routing/etcd/watch_replies.h"
#include "groups/routing/etcd/watch_tail.h"
#include "groups/routing/router_parts.h"

#define REQUEST(name) ETCDSERVERPB__WATCH_REQUEST__REQUEST_UNION_##name##_REQUEST
#define FILTER(name) ETCDSERVERPB__WATCH_CREATE_REQUEST__FILTER_TYPE__##name

struct watch_request {
    STAILQ_ENTRY(watch_request) link;
    Etcdserverpb__WatchRequest__RequestUnionCase kind;
    uint64_t round;
    int64_t id;
    struct watch_wishes wishes;
    struct slice key;
    struct slice range_end;
    uint8_t key_bytes[];
};

static const uint8_t lowest_key[] = {0};

/* ---- Rights ---- */

static bool check_right(const struct watch *watch, struct status *status)
{
    struct key_span keys = watch->keys;
    struct slice end = keys.end.size > 0 ? keys.end : slice_make(lowest_key, 1);
    return etcd_permits_keys(watch->stream->tail->router, &watch->stream->visitor, RIGHT_READ,
                             slice_to_field(keys.start), slice_to_field(end), status);
}

bool watch_is_losing_its_right(const struct watch *watch)
{
    struct status status;
    return watch->stream->tail->router->access_watches.is_review_due &&
           !check_right(watch, &status);
}

static void review_rights(struct access_watch *access)
{
    struct watch_stream *stream = CONTAINER_OF(access, struct watch_stream, access);
    /* The tail is about to end the stream. No client resumes a watch that was cancelled instead. */
    if (directory_get_keyspace(stream->tail->router->directory, stream->tail->keyspace_id) ==
        NULL) {
        return;
    }
    struct arena arena = {0};
    struct watch *next = watch_get_next(stream, NULL);
    for (struct watch *watch = NULL; (watch = next) != NULL;) {
        next = watch_get_next(stream, watch);
        struct status status;
        if (watch->state != WATCH_COMPACTED && !check_right(watch, &status)) {
            watch_reply_cancelled(watch, watch_quote_failure(&status, &arena));
            watch_destroy(watch);
        }
    }
    arena_free(&arena);
}

/* ---- Creating ---- */

static struct watch_wishes read_wishes(const Etcdserverpb__WatchCreateRequest *request)
{
    struct watch_wishes wishes = {.start_revision = (uint64_t)request->start_revision,
                                  .wants_previous = request->prev_kv,
                                  .wants_notices = request->progress_notify,
                                  .takes_fragments = request->fragment};
    for (size_t i = 0; i < request->n_filters; i++) {
        wishes.skips_puts = wishes.skips_puts || request->filters[i] == FILTER(NOPUT);
        wishes.skips_deletions = wishes.skips_deletions || request->filters[i] == FILTER(NODELETE);
    }
    return wishes;
}

static int64_t take_free_id(struct watch_stream *stream)
{
    while (watch_find(stream, stream->next_id) != NULL) {
        stream->next_id++;
    }
    return stream->next_id++;
}

/* Returns NULL, or else the reason for a refusal. The checks and their texts are in etcd's order.
 */
static const char *create_watch(struct watch_stream *stream, const struct watch_request *request,
                                struct arena *arena)
{
    struct status status;
    ProtobufCBinaryData key =
        slice_to_field(request->key.size > 0 ? request->key : slice_make(lowest_key, 1));
    ProtobufCBinaryData range_end = slice_to_field(request->range_end);
    struct key_span keys = etcd_read_span(key, range_end, arena);
    if (request->wishes.start_revision > INT64_MAX) {
        etcd_fail(&status, ETCD_COMPACTED);
        return arena_string(arena, status.message);
    }
    if (!etcd_permits_keys(stream->tail->router, &stream->visitor, RIGHT_READ, key, range_end,
                           &status)) {
        return watch_quote_failure(&status, arena);
    }
    if (key_span_is_empty(keys)) {
        return "mvcc: watcher range is empty";
    }
    if (request->id != 0 && watch_find(stream, request->id) != NULL) {
        return "mvcc: duplicate watch ID provided on the WatchStream";
    }
    int64_t id = request->id != 0 ? request->id : take_free_id(stream);
    const struct watch *watch = watch_create(stream, id, keys, &request->wishes);
    if (watch == NULL) {
        return "this node has too many watches, or their keys are too long; cancel some";
    }
    watch_reply_created(watch);
    if (request->wishes.wants_notices) {
        watch_tail_start_notices(stream);
    }
    return NULL;
}

/* ---- Progress ---- */

/* At the tail's mark, so a reply there is true and takes no client back. */
static bool is_level(const struct watch *watch)
{
    return watch->state == WATCH_LIVE && watch->mark <= watch->stream->tail->mark &&
           !watch_is_silent(watch);
}

/* Requests that cannot be answered at once share one answer, as soon as all watches are level.
 * It walks no watches, since thousands of requests may be carried out in one turn. */
static void settle_progress(struct watch_stream *stream)
{
    bool is_silent = RB_EMPTY(&stream->watches) || watch_is_any_silent(stream);
    bool are_level = stream->lagging_count == 0 && stream->history_mark <= stream->tail->mark;
    stream->owes_progress = !is_silent && !are_level;
    if (!is_silent && are_level) {
        watch_reply_progress(stream, WATCH_NO_ID);
    }
}

void watch_stream_send_notices(struct watch_stream *stream)
{
    for (struct watch *watch = NULL; (watch = watch_get_next(stream, watch)) != NULL;) {
        if (watch->wishes.wants_notices && !watch->had_events && is_level(watch) &&
            watch_stream_has_room(stream)) {
            watch_reply_progress(stream, watch->id);
        }
        watch->had_events = false;
    }
}

/* ---- Requests ---- */

static size_t count_bytes(const struct watch_request *request)
{
    return sizeof *request + request->key.size + request->range_end.size;
}

static struct watch_request *copy_request(const Etcdserverpb__WatchRequest *message)
{
    struct watch_request read = {.kind = message->request_union_case};
    if (read.kind == REQUEST(CREATE)) {
        read.id = message->create_request->watch_id;
        read.wishes = read_wishes(message->create_request);
        read.key = slice_from_field(message->create_request->key);
        read.range_end = slice_from_field(message->create_request->range_end);
    } else if (read.kind == REQUEST(CANCEL)) {
        read.id = message->cancel_request->watch_id;
    }
    struct watch_request *request = alloc_bytes(count_bytes(&read));
    *request = read;
    request->key.data = request->key_bytes;
    request->range_end.data = request->key_bytes + read.key.size;
    slice_copy_to(read.key, request->key_bytes);
    slice_copy_to(read.range_end, request->key_bytes + read.key.size);
    return request;
}

static void drop_first_request(struct watch_stream *stream)
{
    struct watch_request *request = STAILQ_FIRST(&stream->requests);
    STAILQ_REMOVE_HEAD(&stream->requests, link);
    stream->request_bytes -= count_bytes(request);
    free(request);
}

static void carry_out(struct watch_stream *stream, const struct watch_request *request)
{
    if (request->kind == REQUEST(CREATE)) {
        struct arena arena = {0};
        const char *refusal = create_watch(stream, request, &arena);
        if (refusal != NULL) {
            watch_reply_refused(stream, refusal);
        }
        arena_free(&arena);
    } else if (request->kind == REQUEST(CANCEL)) {
        struct watch *watch = watch_find(stream, request->id);
        if (watch != NULL) {
            watch_reply_cancelled(watch, NULL);
            watch_destroy(watch);
        }
    } else if (request->kind == REQUEST(PROGRESS)) {
        settle_progress(stream);
    }
}

/* Without a quorum an old revision will do, but not as the start of a watch. */
static bool is_ripe(const struct watch_tail *tail, const struct watch_request *request)
{
    bool starts_now = request->kind == REQUEST(CREATE) && request->wishes.start_revision == 0;
    return tail->mark != 0 &&
           request->round <= (starts_now ? tail->confirmed_round : tail->ended_round);
}

bool watch_stream_attend(struct watch_stream *stream)
{
    if (stream->owes_progress && stream->lagging_count == 0 && watch_stream_has_room(stream)) {
        settle_progress(stream);
    }
    const struct watch_request *request = NULL;
    while ((request = STAILQ_FIRST(&stream->requests)) != NULL && is_ripe(stream->tail, request) &&
           watch_stream_has_room(stream)) {
        carry_out(stream, request);
        drop_first_request(stream);
        stream->owner->hear_backlog(stream->owner, stream->request_bytes);
    }
    return (request != NULL || (stream->owes_progress && stream->lagging_count == 0)) &&
           watch_stream_has_room(stream);
}

/* ---- The call ---- */

static struct watch_stream *get_stream(struct etcd_stream *base)
{
    return CONTAINER_OF(base, struct watch_stream, base);
}

static void push(struct etcd_stream *base, const ProtobufCMessage *message)
{
    struct watch_stream *stream = get_stream(base);
    struct watch_request *request = copy_request((const Etcdserverpb__WatchRequest *)message);
    request->round = watch_tail_want_round(stream->tail);
    STAILQ_INSERT_TAIL(&stream->requests, request, link);
    stream->request_bytes += count_bytes(request);
    stream->owner->hear_backlog(stream->owner, stream->request_bytes);
    watch_tail_stir(stream);
    watch_tail_ask(stream->tail);
}

static void resume(struct etcd_stream *base)
{
    struct watch_stream *stream = get_stream(base);
    while (!TAILQ_EMPTY(&stream->parked)) {
        watch_set_state(TAILQ_FIRST(&stream->parked), WATCH_BEHIND);
    }
    if (watch_stream_attend(stream)) {
        watch_tail_stir(stream);
    }
    watch_tail_ask(stream->tail);
}

static void abandon(struct etcd_stream *base)
{
    struct watch_stream *stream = get_stream(base);
    while (!RB_EMPTY(&stream->watches)) {
        watch_destroy(RB_ROOT(&stream->watches));
    }
    watch_tail_leave(stream);
    access_watch_stop(&stream->access);
    while (!STAILQ_EMPTY(&stream->requests)) {
        drop_first_request(stream);
    }
    free(stream);
}

void watch_stream_end(struct watch_stream *stream, const struct status *status)
{
    struct etcd_stream_owner *owner = stream->owner;
    abandon(&stream->base);
    owner->finish(owner, status);
}

static struct etcd_stream *open_stream(struct router *router, struct etcd_visitor visitor,
                                       struct etcd_stream_owner *owner);

static const struct etcd_stream_type stream_type = {
    .open = open_stream, .push = push, .resume = resume, .abandon = abandon};

static struct etcd_stream *open_stream(struct router *router, struct etcd_visitor visitor,
                                       struct etcd_stream_owner *owner)
{
    struct watch_stream *stream = ALLOC(struct watch_stream);
    *stream = (struct watch_stream){.base.type = &stream_type, .owner = owner, .visitor = visitor};
    TAILQ_INIT(&stream->parked);
    STAILQ_INIT(&stream->requests);
    access_watch_start(&stream->access, router, review_rights);
    watch_tail_join(stream, router, visitor.keyspace_id);
    return &stream->base;
}

static const struct etcd_method methods[] = {
    {ETCD_METHOD("Watch/Watch", "watch", watch), ETCD_READS, .stream = &stream_type,
     .streams_requests = true},
};

const struct etcd_service etcd_watch_service = {methods, COUNT_OF(methods)};
