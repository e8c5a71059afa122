/* Brings the directory up to date before a request's names are looked up, since a name may be new,
 * or have passed to another group. Requests that arrive together share that read. */
#include "groups/routing/feed/backlog.h"

#include "base/message.h"
#include "groups/routing/feed/selection.h"

enum { MAX_BACKLOG_BYTES = 16 * MIB, MAX_ADDS_PER_TURN = 256 };

struct request {
    STAILQ_ENTRY(request) link;
    uint64_t number; /* From 1. */
    bool adds;
    size_t size;
    uint8_t bytes[];
};

struct backlog {
    struct feed_stream *stream;
    STAILQ_HEAD(, request) requests;
    size_t bytes;
    uint64_t last_number;
    struct timer timer;

    struct query catalog_read;
    uint64_t checking_number;
    uint64_t checked_number; /* The catalog was read, or tried, after this request came. */
    bool catalog_current;

    /* The first request, once its drops are done. */
    const Flotilla__V1__SubscribeRequest *begun;
    size_t added_count;
    struct arena arena;
};

static void go_on(struct host *host, struct timer *timer)
{
    (void)host;
    stream_stir(CONTAINER_OF(timer, struct backlog, timer)->stream);
}

struct backlog *backlog_create(struct feed_stream *stream)
{
    struct backlog *backlog = ALLOC(struct backlog);
    backlog->stream = stream;
    backlog->timer.fire = go_on;
    STAILQ_INIT(&backlog->requests);
    return backlog;
}

static void drop_first(struct backlog *backlog)
{
    struct request *request = STAILQ_FIRST(&backlog->requests);
    STAILQ_REMOVE_HEAD(&backlog->requests, link);
    backlog->bytes -= sizeof *request + request->size;
    free(request);
    arena_free(&backlog->arena);
    backlog->begun = NULL;
    backlog->added_count = 0;
}

void backlog_destroy(struct backlog *backlog)
{
    while (!STAILQ_EMPTY(&backlog->requests)) {
        drop_first(backlog);
    }
    query_cancel(&backlog->catalog_read);
    timers_cancel(&backlog->stream->hub->timers, &backlog->timer);
    free(backlog);
}

/* Unpacked, a request can take many times its size. */
static size_t count_bytes(const struct backlog *backlog)
{
    return backlog->bytes + backlog->arena.used_bytes;
}

size_t backlog_add(struct backlog *backlog, const Flotilla__V1__SubscribeRequest *request)
{
    size_t size = protobuf_c_message_get_packed_size(&request->base);
    if (backlog->bytes + size > MAX_BACKLOG_BYTES) {
        struct status status;
        status_fail(&status, REASON_OVERLOADED,
                    "too many of the stream's requests wait; read its responses before you send "
                    "more");
        stream_fail(backlog->stream, &status);
        return count_bytes(backlog);
    }
    struct request *kept = alloc_bytes(sizeof *kept + size);
    *kept = (struct request){
        .number = ++backlog->last_number, .adds = request->n_add > 0, .size = size};
    protobuf_c_message_pack(&request->base, kept->bytes);
    STAILQ_INSERT_TAIL(&backlog->requests, kept, link);
    backlog->bytes += sizeof *kept + size;
    if (!timer_is_set(&backlog->timer)) {
        hub_set_timer(backlog->stream->hub, &backlog->timer, 0);
    }
    return count_bytes(backlog);
}

static void take_catalog_reply(void *context, const struct host_reply *reply)
{
    struct backlog *backlog = context;
    backlog->checked_number = backlog->checking_number;
    backlog->catalog_current = status_is_ok(reply->status);
    stream_stir(backlog->stream);
}

static bool check_catalog(struct backlog *backlog, const struct request *request)
{
    if (!request->adds || request->number <= backlog->checked_number) {
        return true;
    }
    struct feed_hub *hub = backlog->stream->hub;
    if (!query_is_out(&backlog->catalog_read)) {
        backlog->checking_number = backlog->last_number;
        query_submit(hub, &backlog->catalog_read,
                     hub_make_catalog_read(hub, take_catalog_reply, backlog), 0);
    }
    return false;
}

static bool begin(struct backlog *backlog, const struct request *request)
{
    backlog->begun = message_unpack(&flotilla__v1__subscribe_request__descriptor,
                                    slice_make(request->bytes, request->size), &backlog->arena);
    if (backlog->begun == NULL) {
        struct status status;
        status_fail(&status, REASON_TOO_LARGE, "the request has too many selections; split it");
        stream_fail(backlog->stream, &status);
        return false;
    }
    for (size_t i = 0; i < backlog->begun->n_drop; i++) {
        selection_drop(backlog->stream, backlog->begun->drop[i]);
    }
    return true;
}

void backlog_work(struct backlog *backlog)
{
    struct feed_stream *stream = backlog->stream;
    size_t old_bytes = count_bytes(backlog);
    size_t add_count = 0;
    const struct request *request = NULL;
    while ((request = STAILQ_FIRST(&backlog->requests)) != NULL && stream_has_room(stream) &&
           !timer_is_set(&backlog->timer) && check_catalog(backlog, request) &&
           (backlog->begun != NULL || begin(backlog, request))) {
        if (backlog->added_count == backlog->begun->n_add) {
            drop_first(backlog);
        } else if (add_count++ == MAX_ADDS_PER_TURN) {
            hub_set_timer(stream->hub, &backlog->timer, 1);
        } else {
            selection_add(stream, backlog->begun->add[backlog->added_count++],
                          backlog->catalog_current);
        }
    }
    if (count_bytes(backlog) != old_bytes && stream->owner != NULL &&
        stream->owner->hear_backlog != NULL) {
        stream->owner->hear_backlog(stream->owner, count_bytes(backlog));
    }
}
