/* Renews several leases at a time, and answers in the order of the requests. */
#include "groups/routing/etcd/keep_alive.h"

#include <bsd/sys/queue.h>

#include "base/alloc.h"
#include "groups/routing/etcd/permits.h"
#include "groups/routing/router_parts.h"

enum {
    MAX_STARTED = 64,
    /* About three election timeouts: a client on a cut-off node must move on while its lease lasts.
     */
    RENEWAL_TIMEOUT_MS = 3000,
};

struct renewal {
    STAILQ_ENTRY(renewal) link;
    struct keep_alive *stream;
    int64_t lease_id;
    struct etcd_call call;
    struct arena arena;
    bool is_answered;
    struct status status;
    struct slice response;
};

struct keep_alive {
    struct etcd_stream base;
    struct router *router;
    struct etcd_visitor visitor;
    struct etcd_stream_owner *owner; /* NULL once the call is over. */
    STAILQ_HEAD(, renewal) renewals;
    struct renewal *next_to_start;
    size_t renewal_count;
    size_t started_count; /* Those at the front of the list. */
    bool has_all_requests;
    bool is_advancing;
};

static struct keep_alive *get_keep_alive(struct etcd_stream *stream)
{
    return CONTAINER_OF(stream, struct keep_alive, base);
}

static void advance(struct keep_alive *stream);

static void take_answer(struct etcd_call *call, const struct etcd_answer *answer)
{
    struct renewal *renewal = CONTAINER_OF(call, struct renewal, call);
    renewal->is_answered = true;
    if (answer->outcome != NULL || etcd_is_missing_lease(answer)) {
        Etcdserverpb__LeaseKeepAliveResponse response =
            ETCDSERVERPB__LEASE_KEEP_ALIVE_RESPONSE__INIT;
        response.header = answer->header;
        response.id = renewal->lease_id;
        response.ttl =
            answer->outcome != NULL ? etcd_get_granted_seconds(answer->outcome->lease) : 0;
        renewal->response = message_pack(&response.base, &renewal->arena);
    } else {
        renewal->status = *answer->status;
    }
    advance(renewal->stream);
}

static void start(struct renewal *renewal)
{
    struct keep_alive *stream = renewal->stream;
    if (!etcd_permits_leases(stream->router, &stream->visitor, RIGHT_WRITE, false,
                             &renewal->status)) {
        renewal->is_answered = true;
        return;
    }
    struct platform *platform = stream->router->platform;
    renewal->call = (struct etcd_call){
        .routed = {.router = stream->router,
                   .arena = &renewal->arena,
                   .deadline_ms = platform->now_ms(platform) + RENEWAL_TIMEOUT_MS},
        .visitor = stream->visitor,
    };
    KvRequest *request = KV_NEW(&renewal->arena, request);
    request->action_case = KV_ACTION(KEEP_LEASE_ALIVE);
    request->keep_lease_alive = (uint64_t)renewal->lease_id;
    request->lease_bounds =
        etcd_list_permitted_keys(stream->router, &stream->visitor, RIGHT_WRITE, &renewal->arena);
    etcd_ask(
        &renewal->call,
        &(struct etcd_question){.request = request, .hears_failure = true, .receive = take_answer});
}

static void end_call(struct keep_alive *stream, const struct status *status)
{
    struct etcd_stream_owner *owner = stream->owner;
    stream->owner = NULL;
    owner->finish(owner, status);
}

/* Answers and removes the first renewal, unless that must be waited for. */
static bool retire_first(struct keep_alive *stream)
{
    struct renewal *first = STAILQ_FIRST(&stream->renewals);
    bool is_started = stream->started_count > 0;
    if (first == NULL || (!first->is_answered && (is_started || stream->owner != NULL))) {
        return false;
    }
    if (stream->owner != NULL && status_is_ok(&first->status)) {
        stream->owner->send(stream->owner, first->response);
    } else if (stream->owner != NULL) {
        end_call(stream, &first->status);
    }
    STAILQ_REMOVE_HEAD(&stream->renewals, link);
    stream->renewal_count--;
    stream->started_count -= is_started;
    arena_free(&first->arena);
    free(first);
    return true;
}

static bool start_next(struct keep_alive *stream)
{
    struct renewal *next = stream->next_to_start;
    if (stream->owner == NULL || next == NULL || stream->started_count == MAX_STARTED ||
        !stream->owner->has_room(stream->owner)) {
        return false;
    }
    stream->next_to_start = STAILQ_NEXT(next, link);
    stream->started_count++;
    start(next);
    return true;
}

/* Frees the stream once its call is over and no renewal is under way. */
static void advance(struct keep_alive *stream)
{
    if (stream->is_advancing) {
        return;
    }
    stream->is_advancing = true;
    while (retire_first(stream) || start_next(stream)) {
    }
    stream->is_advancing = false;
    if (stream->owner != NULL && stream->has_all_requests && stream->renewal_count == 0) {
        end_call(stream, &(struct status){0});
    }
    if (stream->owner != NULL) {
        stream->owner->hear_backlog(stream->owner, stream->renewal_count * sizeof(struct renewal));
    } else if (stream->renewal_count == 0) {
        free(stream);
    }
}

static struct etcd_stream *open_stream(struct router *router, struct etcd_visitor visitor,
                                       struct etcd_stream_owner *owner)
{
    struct keep_alive *stream = ALLOC(struct keep_alive);
    *stream = (struct keep_alive){
        .base.type = &etcd_keep_alive_stream, .router = router, .visitor = visitor, .owner = owner};
    STAILQ_INIT(&stream->renewals);
    return &stream->base;
}

static void push(struct etcd_stream *base, const ProtobufCMessage *request)
{
    struct keep_alive *stream = get_keep_alive(base);
    struct renewal *renewal = ALLOC(struct renewal);
    renewal->stream = stream;
    renewal->lease_id = ((const Etcdserverpb__LeaseKeepAliveRequest *)request)->id;
    STAILQ_INSERT_TAIL(&stream->renewals, renewal, link);
    stream->renewal_count++;
    if (stream->next_to_start == NULL) {
        stream->next_to_start = renewal;
    }
    advance(stream);
}

static void end_requests(struct etcd_stream *base)
{
    get_keep_alive(base)->has_all_requests = true;
    advance(get_keep_alive(base));
}

static void resume(struct etcd_stream *base)
{
    advance(get_keep_alive(base));
}

static void abandon(struct etcd_stream *base)
{
    get_keep_alive(base)->owner = NULL;
    advance(get_keep_alive(base));
}

const struct etcd_stream_type etcd_keep_alive_stream = {open_stream, push, end_requests, resume,
                                                        abandon};
