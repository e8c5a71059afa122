/* Lists, counts and deletes spans of keys, on one walk over the table of latest versions. */
#include "groups/machines/kv/kv_spans.h"

#include "base/vector.h"
#include "groups/machines/kv/kv_history.h"
#include "groups/machines/kv/kv_keys.h"

enum stop { NOT_STOPPED, STOPPED_AT_LIMIT, STOPPED_FOR_ROOM, STOPPED_FOR_WORK };

struct walk {
    struct kv_run *run;
    struct key_span keys; /* What the cursor was opened on. */
    struct key_span hashes;
    bool filters_hashes;
    bool reverse;
    uint64_t revision;
    uint64_t work_limit;
    struct state_cursor *cursor; /* NULL until it is needed. */
    enum stop stop;

    struct slice key; /* With `version`, what walk_next() found. */
    struct kv_version version;
    struct buffer passed_key; /* The last one that was dealt with. */

    VECTOR(KvItem *) items;
    size_t item_bytes;
};

static struct walk walk_start(struct kv_run *run, const KvSpan *span)
{
    struct walk walk = {
        .run = run,
        .keys = kv_span_get_keys(span),
        .hashes = kv_span_get_hashes(span),
        .work_limit = run->savepoint != NULL ? KV_COMMAND_WORK : run->work + KV_STEP_WORK,
    };
    const struct kv_shard *shard = run->shard;
    walk.filters_hashes =
        shard->layout.hashed &&
        (kv_shard_has_leftovers(shard) || !key_span_covers(walk.hashes, kv_shard_get_range(shard)));
    return walk;
}

static void walk_close_cursor(struct walk *walk)
{
    if (walk->cursor != NULL) {
        state_cursor_close(walk->cursor);
        walk->cursor = NULL;
    }
}

static bool is_within_hashes(const struct walk *walk)
{
    return !walk->filters_hashes ||
           key_layout_is_within(&walk->run->shard->layout, walk->hashes, walk->key);
}

/* Finds the next key that exists at the walk's revision. The caller passes it or stops. */
static bool walk_next(struct walk *walk)
{
    struct kv_run *run = walk->run;
    if (walk->cursor == NULL) {
        if (key_span_is_empty(walk->keys)) {
            return false;
        }
        struct slice table = buffer_slice(kv_row_start_key(run, KV_TABLE_LATEST));
        walk->cursor = kv_rows_open(run, table, walk->keys, walk->reverse);
    }
    struct slice row_key;
    struct slice row;
    while (kv_rows_next(run, walk->cursor, &row_key, &row)) {
        if (run->work > walk->work_limit && walk->passed_key.size > 0) {
            walk->stop = STOPPED_FOR_WORK;
            return false;
        }
        walk->key = slice_skip(row_key, 1);
        if (is_within_hashes(walk)) {
            kv_shard_require_sound(run->shard, kv_version_decode(row, &walk->version));
            kv_history_rewind(run, walk->revision, &walk->version);
            if (kv_version_exists(&walk->version)) {
                return true;
            }
        }
        buffer_assign(&walk->passed_key, walk->key);
    }
    return false;
}

/* Leaves room for the key at which the walk stops, which goes into a page token. */
static bool walk_add_item(struct walk *walk, KvItem *item)
{
    size_t bytes = kv_measure_item(item);
    if (bytes + LIMIT_KEY_BYTES > walk->run->reply_room) {
        walk->stop = STOPPED_FOR_ROOM;
        return false;
    }
    walk->run->reply_room -= bytes;
    walk->item_bytes += bytes;
    VECTOR_PUSH(&walk->items, item);
    return true;
}

static bool report_stop(const struct walk *walk, KvResult *result, struct status *status)
{
    struct kv_run *run = walk->run;
    if (walk->stop == NOT_STOPPED) {
        return true;
    }
    bool must_finish = run->savepoint != NULL;
    if (walk->stop == STOPPED_FOR_WORK && must_finish) {
        return kv_refuse_for_work(KV_COMMAND_WORK, status);
    }
    if (walk->stop == STOPPED_FOR_ROOM && (must_finish || walk->items.count == 0)) {
        return kv_refuse_for_room(status);
    }
    result->stopped_after = slice_to_field(arena_copy(run->arena, buffer_slice(&walk->passed_key)));
    run->reply_room -= MIN(run->reply_room, walk->passed_key.size);
    return true;
}

static bool walk_finish(struct walk *walk, KvResult *result, struct status *status)
{
    walk_close_cursor(walk);
    result->n_items = walk->items.count;
    result->items = ARENA_ARRAY(walk->run->arena, KvItem *, result->n_items);
    for (size_t i = 0; i < result->n_items; i++) {
        result->items[i] = walk->items.items[i];
    }
    bool succeeded = report_stop(walk, result, status);
    VECTOR_FREE(&walk->items);
    buffer_free(&walk->passed_key);
    return succeeded;
}

static void count_keys(struct walk *walk, KvResult *result)
{
    const struct kv_shard *shard = walk->run->shard;
    struct key_span owned = shard->layout.hashed ? (struct key_span){0} : kv_shard_get_range(shard);
    if (walk->revision == 0 && !walk->filters_hashes && !kv_shard_has_leftovers(shard) &&
        key_span_covers(walk->keys, owned)) {
        result->count = shard->header.key_count;
        return;
    }
    while (walk_next(walk)) {
        result->count++;
        buffer_assign(&walk->passed_key, walk->key);
    }
}

static KvItem *describe_found(struct walk *walk, const KvScan *scan)
{
    struct slice prefix = key_find_common_prefix(walk->key, scan->delimiter_offset,
                                                 slice_from_field(scan->delimiter));
    if (prefix.size == 0) {
        return kv_keys_describe(walk->run, walk->key, &walk->version, !scan->keys_only);
    }
    KvItem *item = KV_NEW(walk->run->arena, item);
    item->key = slice_to_field(arena_copy(walk->run->arena, prefix));
    item->common_prefix = true;
    return item;
}

static void list_keys(struct walk *walk, const KvScan *scan)
{
    while (walk_next(walk)) {
        KvItem *item = describe_found(walk, scan);
        if (walk->items.count > 0 && (walk->items.count >= scan->max_items ||
                                      walk->item_bytes + kv_measure_item(item) > scan->max_bytes)) {
            walk->stop = STOPPED_AT_LIMIT;
            return;
        }
        if (!walk_add_item(walk, item)) {
            return;
        }
        struct slice key = slice_from_field(item->key);
        buffer_assign(&walk->passed_key, key);
        if (item->common_prefix) {
            walk_close_cursor(walk);
            walk->keys = key_span_after_prefix(walk->keys, key, walk->reverse, walk->run->arena);
        }
    }
}

/* A walk that stopped at its limit stands on the first key that it left out. */
static void count_rest(struct walk *walk, KvResult *result)
{
    result->count = walk->items.count;
    if (walk->stop == STOPPED_AT_LIMIT) {
        do {
            result->count++;
        } while (walk_next(walk));
    }
}

bool kv_spans_scan(struct kv_run *run, const KvScan *scan, KvResult *result, struct status *status)
{
    if (!kv_history_check_revision(run, scan->revision, status)) {
        return false;
    }
    struct walk walk = walk_start(run, scan->span);
    walk.reverse = scan->reverse;
    walk.revision = scan->revision;
    if (scan->count_only) {
        count_keys(&walk, result);
    } else {
        list_keys(&walk, scan);
    }
    if (scan->count_all && !scan->count_only) {
        count_rest(&walk, result);
    }
    return walk_finish(&walk, result, status);
}

bool kv_spans_test(struct kv_run *run, const KvSpan *span, kv_version_test *test,
                   const void *context, bool *passed, struct status *status)
{
    struct walk walk = walk_start(run, span);
    bool found = false;
    *passed = true;
    while (*passed && walk_next(&walk)) {
        found = true;
        *passed = test(&walk.version, context);
        buffer_assign(&walk.passed_key, walk.key);
    }
    if (!found) {
        *passed = test(&(struct kv_version){0}, context);
    }
    KvResult unused = FLOTILLA__DISK__V1__KV_RESULT__INIT;
    return walk_finish(&walk, &unused, status);
}

static bool is_spared(const struct walk *walk, struct kv_span_list spared)
{
    const struct key_layout *layout = &walk->run->shard->layout;
    for (size_t i = 0; i < spared.count; i++) {
        if (key_span_contains(kv_span_get_keys(spared.spans[i]), walk->key) &&
            key_layout_is_within(layout, kv_span_get_hashes(spared.spans[i]), walk->key)) {
            return true;
        }
    }
    return false;
}

/* Reading the span first costs far less than keeping all that an undo would need. */
static bool check_deletion_fits(struct kv_run *run, const KvDeleteSpan *deletion,
                                struct status *status)
{
    struct walk walk = walk_start(run, deletion->span);
    walk.work_limit = KV_WHOLE_DELETE_WORK;
    size_t reply_bytes = 0;
    while (walk_next(&walk)) {
        size_t bytes = walk.key.size + walk.version.value.size;
        size_t row_count = walk.version.lease != 0 || walk.version.expires_ms != 0 ? 5 : 2;
        run->work += row_count * (KV_WRITE_WORK + walk.key.size) + walk.version.value.size;
        reply_bytes += deletion->return_previous ? KV_ITEM_OVERHEAD_BYTES + bytes : 0;
        buffer_assign(&walk.passed_key, walk.key);
    }
    walk_close_cursor(&walk);
    buffer_free(&walk.passed_key);
    if (reply_bytes + LIMIT_KEY_BYTES > run->reply_room) {
        return kv_refuse_for_room(status);
    }
    return walk.stop == NOT_STOPPED || kv_refuse_for_work(KV_WHOLE_DELETE_WORK, status);
}

bool kv_spans_delete(struct kv_run *run, const KvDeleteSpan *deletion, struct kv_span_list spared,
                     KvResult *result, struct status *status)
{
    if (deletion->is_whole && !check_deletion_fits(run, deletion, status)) {
        return false;
    }
    struct walk walk = walk_start(run, deletion->span);
    if (deletion->is_whole) {
        walk.work_limit = UINT64_MAX;
    }
    while (walk_next(&walk)) {
        if (is_spared(&walk, spared)) {
            buffer_assign(&walk.passed_key, walk.key);
            continue;
        }
        if (deletion->return_previous &&
            !walk_add_item(&walk, kv_keys_describe(run, walk.key, &walk.version, true))) {
            break;
        }
        buffer_assign(&walk.passed_key, walk.key);
        kv_keys_remove(run, buffer_slice(&walk.passed_key), &walk.version);
        result->count++;
    }
    return walk_finish(&walk, result, status);
}
