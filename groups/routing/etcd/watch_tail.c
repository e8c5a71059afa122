/* Keeps a tenant's queries going, and after each answer sees to the streams that waited for it. */
#include "groups/routing/etcd/watch_tail.h"

#include "groups/routing/etcd/call.h"
#include "groups/routing/etcd/identity.h"
#include "groups/routing/etcd/watch_handout.h"
#include "groups/routing/etcd/watch_replies.h"
#include "groups/routing/router_parts.h"

enum {
    HOLD_MS = 1000,
    ADRIFT_HOLD_MS = 125, /* A replica that has found a leader may apply nothing to show it. */
    READ_TIMEOUT_MS = 3000,
    MAX_PAUSE_DOUBLINGS = 8, /* From 1 ms. */
    LEADERLESS_TIMEOUTS = 3, /* Of elections, after which a stream that requires a leader ends. */
};

static uint64_t get_now_ms(const struct watch_tail *tail)
{
    return tail->router->platform->now_ms(tail->router->platform);
}

/* NULL once the keyspace is gone. */
static const struct directory_group *find_shard(const struct watch_tail *tail)
{
    struct status status;
    return etcd_find_shard(tail->router, tail->keyspace_id, &status);
}

/* ---- After an answer ---- */

static void end_streams(struct watch_tail *tail, const struct status *status, bool all)
{
    struct watch_stream *stream = NULL;
    struct watch_stream *next = NULL;
    TAILQ_FOREACH_SAFE (stream, &tail->streams, link, next) {
        if (all || stream->visitor.requires_leader) {
            watch_stream_end(stream, status);
        }
    }
}

static void send_due_notices(struct watch_tail *tail)
{
    uint64_t now_ms = get_now_ms(tail);
    struct watch_stream *stream = NULL;
    while ((stream = TAILQ_FIRST(&tail->noticing)) != NULL && stream->notice_ms <= now_ms) {
        TAILQ_REMOVE(&tail->noticing, stream, notice_link);
        stream->notice_ms = 0;
        watch_tail_start_notices(stream);
        watch_stream_send_notices(stream);
    }
}

static void attend_streams(struct watch_tail *tail)
{
    if (tail->round_revision != 0 && tail->mark >= tail->round_revision) {
        tail->round_revision = 0;
        tail->confirmed_round = tail->ended_round = tail->begun_round;
    }
    struct watch_stream *stream = NULL;
    struct watch_stream *next = NULL;
    TAILQ_FOREACH_SAFE (stream, &tail->stirred, stirred_link, next) {
        if (!watch_stream_attend(stream)) {
            TAILQ_REMOVE(&tail->stirred, stream, stirred_link);
            stream->is_stirred = false;
        }
    }
}

static void go_on(struct watch_tail *tail, bool closed)
{
    struct status status;
    if (!(closed ? etcd_fail(&status, ETCD_STOPPED)
                 : etcd_find_shard(tail->router, tail->keyspace_id, &status) != NULL)) {
        end_streams(tail, &status, true);
    }
    if (!TAILQ_EMPTY(&tail->streams)) {
        attend_streams(tail);
        send_due_notices(tail);
        watch_tail_ask(tail);
    } else if (!tail->news.is_busy && !tail->history.is_busy && !tail->round.is_busy) {
        HASH_DEL(tail->hub->tails, tail);
        watch_page_clear(&tail->news_page);
        watch_page_clear(&tail->history_page);
        free(tail);
    }
}

static void end_pause(void *context, bool closed)
{
    struct watch_query *query = context;
    query->is_busy = false;
    go_on(query->tail, closed);
}

static void finish_query(struct watch_query *query, const struct host_reply *reply, bool succeeded)
{
    struct watch_tail *tail = query->tail;
    bool closed = reply->status->reason == REASON_CLOSED;
    query->failure_count = succeeded ? 0 : MIN(query->failure_count + 1, MAX_PAUSE_DOUBLINGS);
    query->is_busy = !succeeded && !closed;
    if (query->is_busy) {
        host_call_later(tail->router->host, get_now_ms(tail) + (1U << query->failure_count),
                        end_pause, query);
    }
    tail->header.raft_term = MAX(tail->header.raft_term, reply->position.term);
    go_on(tail, closed);
}

/* The payload is a KvFeedQuery. */
static void submit(struct watch_query *query, struct host_request request, struct arena *arena)
{
    struct watch_tail *tail = query->tail;
    const struct directory_group *shard = find_shard(tail);
    KvCommand command = FLOTILLA__DISK__V1__KV_COMMAND__INIT;
    command.feed_query = slice_to_field(request.payload);
    command.rights_mark = etcd_get_rights_mark(tail->router, tail->keyspace_id);
    request.payload = message_pack(&command.base, arena);
    query->is_busy = true;
    query->due_ms = get_now_ms(tail) + request.hold_ms;
    request.group_id = shard != NULL ? shard->id : 0;
    request.deadline_ms = query->due_ms + READ_TIMEOUT_MS;
    request.context = query;
    host_submit(tail->router->host, &request);
}

static struct slice make_revision_query(struct arena *arena)
{
    KvFeedLocate now = FLOTILLA__PEER__V1__KV_FEED_QUERY__LOCATE__INIT;
    KvFeedQuery query = FLOTILLA__PEER__V1__KV_FEED_QUERY__INIT;
    query.question_case = KV_QUESTION(LOCATE);
    query.locate = &now;
    return message_pack(&query.base, arena);
}

/* Zero if the answer has none. */
static uint64_t read_revision(const struct host_reply *reply)
{
    struct arena arena = {0};
    const KvFeedReply *answer =
        status_is_ok(reply->status)
            ? message_unpack(&flotilla__peer__v1__kv_feed_reply__descriptor, reply->body, &arena)
            : NULL;
    uint64_t revision = answer != NULL && !answer->behind ? answer->shard_revision : 0;
    arena_free(&arena);
    return revision;
}

/* NULL, with the page given up, after a failure. */
static const KvFeedReply *add_to_page(struct watch_page *page, const struct host_reply *reply)
{
    const KvFeedReply *answer =
        status_is_ok(reply->status) ? watch_page_add(page, reply->body) : NULL;
    if (answer == NULL) {
        watch_page_clear(page);
    }
    return answer;
}

static bool is_too_large(const struct watch_tail *tail, const struct watch_page *page)
{
    return !watch_page_is_whole(page) && page->bytes > tail->hub->tuning.revision_bytes;
}

/* ---- News ---- */

/* The live watches stay where they are, and find out from history what became of their keys. */
static void leap(struct watch_tail *tail, uint64_t mark)
{
    struct watch_stream *stream = NULL;
    TAILQ_FOREACH (stream, &tail->streams, link) {
        for (struct watch *watch = NULL; (watch = watch_get_next(stream, watch)) != NULL;) {
            if (watch->state == WATCH_LIVE && watch->mark < mark) {
                watch_set_state(watch, WATCH_BEHIND);
            }
        }
    }
    tail->mark = mark;
}

static bool take_changes(struct watch_tail *tail, const struct host_reply *reply)
{
    struct watch_page *page = &tail->news_page;
    const KvFeedReply *answer = add_to_page(page, reply);
    if (answer == NULL) {
        return false;
    }
    tail->has_more = answer->more;
    if (answer->swept) {
        leap(tail, answer->shard_revision);
    } else if (is_too_large(tail, page)) {
        tail->large_revision = MAX(tail->large_revision, page->revision + 1);
        leap(tail, page->revision + 1);
    } else if (watch_page_is_whole(page)) {
        watch_hand_out_news(tail, page);
        tail->mark = page->revision;
    } else {
        return true;
    }
    watch_page_clear(page);
    return true;
}

static void judge_touch(struct watch_tail *tail, bool in_touch)
{
    uint64_t now_ms = get_now_ms(tail);
    if (!tail->is_adrift) {
        tail->adrift_since_ms = MIN(now_ms, tail->news.due_ms);
    }
    tail->is_adrift = !in_touch;
    const struct directory_group *shard = find_shard(tail);
    if (tail->is_adrift && shard != NULL &&
        now_ms - tail->adrift_since_ms >= LEADERLESS_TIMEOUTS * shard->timing.election_min_ms) {
        struct status status;
        etcd_fail(&status, ETCD_NO_LEADER);
        end_streams(tail, &status, false);
    }
}

static void take_news(void *context, const struct host_reply *reply)
{
    struct watch_tail *tail = ((struct watch_query *)context)->tail;
    bool succeeded = false;
    tail->header.raft_term = MAX(tail->header.raft_term, reply->position.term);
    if (tail->mark == 0) {
        tail->mark = read_revision(reply);
        succeeded = tail->mark != 0;
    } else {
        succeeded = take_changes(tail, reply);
    }
    tail->applied_index = succeeded ? reply->position.index : 0;
    judge_touch(tail, succeeded && reply->in_touch);
    finish_query(&tail->news, reply, succeeded);
}

static uint64_t choose_hold_ms(const struct watch_tail *tail)
{
    if (tail->mark == 0 || tail->has_more || tail->news.failure_count > 0) {
        return 0;
    }
    uint64_t hold_ms = MIN(tail->is_adrift ? ADRIFT_HOLD_MS : HOLD_MS, tail->hub->tuning.notify_ms);
    const struct watch_stream *first = TAILQ_FIRST(&tail->noticing);
    return first != NULL ? MIN(hold_ms, first->notice_ms - MIN(first->notice_ms, get_now_ms(tail)))
                         : hold_ms;
}

static void ask_for_news(struct watch_tail *tail, struct arena *arena)
{
    struct watch_page *page = &tail->news_page;
    if (tail->mark != 0 && watch_page_is_whole(page)) {
        watch_page_begin(page, tail->mark, (struct key_span){0}, tail->previous_count > 0);
    }
    struct slice payload = tail->mark != 0
                               ? watch_page_make_query(page, tail->hub->tuning.page_bytes, arena)
                               : make_revision_query(arena);
    submit(&tail->news,
           (struct host_request){.kind = HOST_FOLLOW,
                                 .payload = payload,
                                 .after.index = tail->applied_index,
                                 .hold_ms = choose_hold_ms(tail),
                                 .on_reply = take_news},
           arena);
}

/* ---- History ---- */

static void take_history(void *context, const struct host_reply *reply)
{
    struct watch_tail *tail = ((struct watch_query *)context)->tail;
    struct watch_page *page = &tail->history_page;
    const KvFeedReply *answer = add_to_page(page, reply);
    /* Another replica may have answered, which has not got as far as the tail's. */
    bool succeeded = answer != NULL && answer->shard_revision >= tail->mark;
    if (answer != NULL && (answer->swept || watch_page_is_whole(page))) {
        watch_hand_out_history(tail, page, answer);
        watch_page_clear(page);
    } else if (is_too_large(tail, page)) {
        tail->large_revision = MAX(tail->large_revision, page->revision + 1);
        if (tail->lone_reader != NULL && tail->lone_reader->state == WATCH_BEHIND) {
            watch_reply_too_large(tail->lone_reader, page->revision + 1);
            watch_destroy(tail->lone_reader);
        }
        watch_page_clear(page);
    }
    finish_query(&tail->history, reply, succeeded);
}

/* Starting from the lowest gathers the others on the way, and taking the longest waiting every
 * other time keeps a long replay from holding up one that has only just fallen behind. */
static void begin_history(struct watch_tail *tail)
{
    tail->is_lowests_turn = !tail->is_lowests_turn;
    struct watch *first =
        tail->is_lowests_turn ? watch_find_behind(tail, 0) : TAILQ_FIRST(&tail->turns);
    struct key_span keys = first->keys;
    bool has_previous = first->wishes.wants_previous;
    tail->lone_reader = first->mark < tail->large_revision ? first : NULL;
    for (struct watch *other = watch_find_behind(tail, first->mark);
         other != NULL && tail->lone_reader == NULL; other = watch_get_next_behind(other)) {
        if (slice_compare(other->keys.start, keys.start) < 0) {
            keys.start = other->keys.start;
        }
        if (!key_span_covers(keys, other->keys)) {
            keys.end = other->keys.end;
        }
        has_previous = has_previous || other->wishes.wants_previous;
    }
    watch_page_begin(&tail->history_page, first->mark, keys, has_previous);
}

static void ask_for_history(struct watch_tail *tail, struct arena *arena)
{
    struct watch_page *page = &tail->history_page;
    if (watch_page_is_whole(page)) {
        begin_history(tail);
    }
    submit(&tail->history,
           (struct host_request){
               .kind = HOST_FOLLOW,
               .payload = watch_page_make_query(page, tail->hub->tuning.page_bytes, arena),
               .on_reply = take_history},
           arena);
}

/* ---- Rounds ---- */

static void take_round(void *context, const struct host_reply *reply)
{
    struct watch_tail *tail = ((struct watch_query *)context)->tail;
    tail->round_revision = read_revision(reply);
    if (tail->round_revision == 0) {
        tail->ended_round = tail->begun_round;
    }
    finish_query(&tail->round, reply, tail->round_revision != 0);
}

uint64_t watch_tail_want_round(struct watch_tail *tail)
{
    tail->wanted_round = tail->begun_round + 1;
    return tail->wanted_round;
}

void watch_tail_ask(struct watch_tail *tail)
{
    struct arena arena = {0};
    if (!tail->news.is_busy) {
        ask_for_news(tail, &arena);
    }
    if (!tail->history.is_busy &&
        (!TAILQ_EMPTY(&tail->turns) || !watch_page_is_whole(&tail->history_page))) {
        ask_for_history(tail, &arena);
    }
    if (!tail->round.is_busy && tail->round_revision == 0 &&
        tail->wanted_round > tail->confirmed_round) {
        tail->begun_round++;
        submit(&tail->round,
               (struct host_request){.kind = HOST_READ,
                                     .payload = make_revision_query(&arena),
                                     .on_reply = take_round},
               &arena);
    }
    arena_free(&arena);
}

/* ---- Streams ---- */

void watch_tail_join(struct watch_stream *stream, struct router *router, uint64_t keyspace_id)
{
    struct watch_hub *hub = &router->watches;
    struct watch_tail *tail = NULL;
    HASH_FIND_U64(hub->tails, &keyspace_id, tail);
    if (tail == NULL) {
        tail = ALLOC(struct watch_tail);
        *tail = (struct watch_tail){.router = router,
                                    .hub = hub,
                                    .keyspace_id = keyspace_id,
                                    .news.tail = tail,
                                    .history.tail = tail,
                                    .round.tail = tail};
        struct arena arena = {0};
        tail->header = *etcd_make_header(router, keyspace_id, 0, 0, &arena);
        arena_free(&arena);
        TAILQ_INIT(&tail->streams);
        TAILQ_INIT(&tail->stirred);
        TAILQ_INIT(&tail->noticing);
        TAILQ_INIT(&tail->turns);
        HASH_ADD_U64(hub->tails, keyspace_id, tail);
    }
    stream->tail = tail;
    TAILQ_INSERT_TAIL(&tail->streams, stream, link);
    watch_tail_ask(tail);
}

/* The tail has a busy query, or is taking an answer, and frees itself after that. */
void watch_tail_leave(struct watch_stream *stream)
{
    struct watch_tail *tail = stream->tail;
    if (stream->is_stirred) {
        TAILQ_REMOVE(&tail->stirred, stream, stirred_link);
    }
    if (stream->notice_ms != 0) {
        TAILQ_REMOVE(&tail->noticing, stream, notice_link);
    }
    TAILQ_REMOVE(&tail->streams, stream, link);
    stream->tail = NULL;
}

void watch_tail_stir(struct watch_stream *stream)
{
    if (!stream->is_stirred) {
        stream->is_stirred = true;
        TAILQ_INSERT_TAIL(&stream->tail->stirred, stream, stirred_link);
    }
}

void watch_tail_start_notices(struct watch_stream *stream)
{
    struct watch_tail *tail = stream->tail;
    if (stream->notice_ms == 0) {
        stream->notice_ms = get_now_ms(tail) + tail->hub->tuning.notify_ms;
        TAILQ_INSERT_TAIL(&tail->noticing, stream, notice_link);
    }
}
