/* Keeps each watch in the index, the trees and the queue that its state calls for. */
#include "groups/routing/etcd/watch.h"

#include "groups/routing/etcd/watch_stream.h"
#include "groups/routing/etcd/watch_tail.h"

enum {
    INDEX_NODE_BYTES = 96,
    LOOP_FACTOR = 4, /* All tenants of a loop may keep this many times what one may. */
};

static int compare_ids(const struct watch *a, const struct watch *b)
{
    return (a->id > b->id) - (a->id < b->id);
}

static int compare_marks(const struct watch *a, const struct watch *b)
{
    return a->mark != b->mark ? (a->mark > b->mark) - (a->mark < b->mark)
                              : (a->serial > b->serial) - (a->serial < b->serial);
}

TREE_GENERATE(watch_id_tree, watch, id_link, compare_ids)
TREE_GENERATE(watch_mark_tree, watch, mark_link, compare_marks)

struct watch *watch_find(struct watch_stream *stream, int64_t id)
{
    return RB_FIND(watch_id_tree, &stream->watches, &(struct watch){.id = id});
}

struct watch *watch_get_next(struct watch_stream *stream, struct watch *watch)
{
    return watch == NULL ? RB_MIN(watch_id_tree, &stream->watches)
                         : RB_NEXT(watch_id_tree, NULL, watch);
}

struct watch *watch_find_behind(struct watch_tail *tail, uint64_t mark)
{
    return RB_NFIND(watch_mark_tree, &tail->behind, &(struct watch){.mark = mark});
}

struct watch *watch_get_next_behind(struct watch *watch)
{
    return RB_NEXT(watch_mark_tree, NULL, watch);
}

uint64_t watch_get_mark(const struct watch *watch)
{
    return watch->state == WATCH_LIVE ? MAX(watch->mark, watch->stream->tail->mark) : watch->mark;
}

bool watch_is_silent(const struct watch *watch)
{
    return watch->state == WATCH_COMPACTED ||
           watch->wishes.start_revision > watch->stream->tail->mark;
}

static void set_may_be_silent(struct watch *watch, bool may_be_silent)
{
    if (may_be_silent && !watch->may_be_silent) {
        LIST_INSERT_HEAD(&watch->stream->maybe_silent, watch, silent_link);
    } else if (!may_be_silent && watch->may_be_silent) {
        LIST_REMOVE(watch, silent_link);
    }
    watch->may_be_silent = may_be_silent;
}

bool watch_is_any_silent(struct watch_stream *stream)
{
    struct watch *first = NULL;
    while ((first = LIST_FIRST(&stream->maybe_silent)) != NULL && !watch_is_silent(first)) {
        set_may_be_silent(first, false);
    }
    return first != NULL;
}

static void leave_state(struct watch *watch)
{
    struct watch_stream *stream = watch->stream;
    struct watch_tail *tail = stream->tail;
    watch->mark = watch_get_mark(watch);
    if (watch->state == WATCH_BEHIND) {
        RB_REMOVE(watch_mark_tree, &tail->behind, watch);
        TAILQ_REMOVE(&tail->turns, watch, queue_link);
    } else if (watch->state == WATCH_PARKED) {
        TAILQ_REMOVE(&stream->parked, watch, queue_link);
    }
    stream->lagging_count -= watch->state != WATCH_LIVE;
}

static void enter_state(struct watch *watch, enum watch_state state)
{
    struct watch_stream *stream = watch->stream;
    struct watch_tail *tail = stream->tail;
    watch->state = state;
    set_may_be_silent(watch, watch_is_silent(watch));
    if (state == WATCH_BEHIND) {
        RB_INSERT(watch_mark_tree, &tail->behind, watch);
        TAILQ_INSERT_TAIL(&tail->turns, watch, queue_link);
    } else if (state == WATCH_PARKED) {
        TAILQ_INSERT_TAIL(&stream->parked, watch, queue_link);
    }
    stream->lagging_count += state != WATCH_LIVE;
    if (stream->lagging_count == 0 && stream->owes_progress) {
        watch_tail_stir(stream);
    }
}

void watch_set_state(struct watch *watch, enum watch_state state)
{
    leave_state(watch);
    enter_state(watch, state);
}

void watch_advance(struct watch *watch, uint64_t mark)
{
    leave_state(watch);
    watch->mark = mark;
    watch->stream->history_mark = MAX(watch->stream->history_mark, mark);
    enter_state(watch, mark >= watch->stream->tail->mark ? WATCH_LIVE : WATCH_BEHIND);
}

/* The longest that every key of the span starts with. The index knows a watch by that. */
static struct slice find_prefix(struct key_span keys)
{
    struct slice start = keys.start;
    size_t size = 0;
    while (size < start.size && size < keys.end.size && start.data[size] == keys.end.data[size]) {
        size++;
    }
    bool ends_at_next_byte = size < start.size && keys.end.size == size + 1 &&
                             keys.end.data[size] == start.data[size] + 1;
    return slice_make(start.data, size + ends_at_next_byte);
}

static size_t count_bytes(struct key_span keys)
{
    return sizeof(struct watch) + INDEX_NODE_BYTES + 2 * keys.start.size + keys.end.size;
}

struct watch *watch_create(struct watch_stream *stream, int64_t id, struct key_span keys,
                           const struct watch_wishes *wishes)
{
    struct watch_tail *tail = stream->tail;
    struct watch_hub *hub = tail->hub;
    size_t bytes = count_bytes(keys);
    if (tail->kept_bytes + bytes > hub->tuning.tenant_bytes ||
        hub->kept_bytes + bytes > LOOP_FACTOR * hub->tuning.tenant_bytes) {
        return NULL;
    }
    tail->kept_bytes += bytes;
    hub->kept_bytes += bytes;
    tail->previous_count += wishes->wants_previous;

    struct watch *watch = alloc_bytes(sizeof *watch + keys.start.size + keys.end.size);
    *watch = (struct watch){
        .stream = stream,
        .id = id,
        .keys = {slice_make(watch->key_bytes, keys.start.size),
                 slice_make(watch->key_bytes + keys.start.size, keys.end.size)},
        .wishes = *wishes,
        .mark = wishes->start_revision != 0 ? wishes->start_revision - 1 : tail->mark,
        .serial = ++tail->last_serial,
    };
    slice_copy_to(keys.start, watch->key_bytes);
    slice_copy_to(keys.end, watch->key_bytes + keys.start.size);
    RB_INSERT(watch_id_tree, &stream->watches, watch);
    prefix_index_add(&tail->prefixes, &watch->watcher, find_prefix(keys));
    enter_state(watch, watch->mark >= tail->mark ? WATCH_LIVE : WATCH_BEHIND);
    return watch;
}

void watch_destroy(struct watch *watch)
{
    struct watch_tail *tail = watch->stream->tail;
    watch_set_state(watch, WATCH_LIVE);
    set_may_be_silent(watch, false);
    if (tail->lone_reader == watch) {
        tail->lone_reader = NULL;
    }
    prefix_index_remove(&tail->prefixes, &watch->watcher);
    RB_REMOVE(watch_id_tree, &watch->stream->watches, watch);
    tail->previous_count -= watch->wishes.wants_previous;
    tail->kept_bytes -= count_bytes(watch->keys);
    tail->hub->kept_bytes -= count_bytes(watch->keys);
    free(watch);
}
