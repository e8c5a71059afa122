/* Takes a page mark by mark, because splits and merges may have left them at different keys. */
#include "groups/machines/kv/kv_copy_cut.h"

#include <inttypes.h>

#include "groups/machines/kv/kv_copied_keys.h"
#include "groups/machines/kv/kv_history.h"

static struct slice get_key(const KvCopy *page, size_t row)
{
    return slice_from_field(page->changes[row]->key);
}

static struct slice get_last_key(const KvCopy *page)
{
    return page->n_changes > 0 ? get_key(page, page->n_changes - 1)
                               : slice_from_field(page->after_key);
}

bool kv_copy_cut_is_sound(const KvCopy *page)
{
    struct slice last_key = slice_from_field(page->after_key);
    for (size_t i = 0; i < page->n_changes; i++) {
        if (!kv_copied_change_is_sound(page->changes[i], page->revision) ||
            page->changes[i]->current == NULL || slice_compare(get_key(page, i), last_key) <= 0) {
            return false;
        }
        last_key = get_key(page, i);
    }
    return page->revision > 0 && last_key.size <= LIMIT_KEY_BYTES;
}

static bool is_past(const KvMark *mark, const KvCopy *page)
{
    return !mark->loading && mark->revision >= page->revision;
}

static bool check_mark(const KvMark *mark, const KvCopy *page, struct status *status)
{
    if (is_past(mark, page)) {
        return true;
    }
    if (mark->revision > page->revision) {
        return status_fail(status, REASON_PRECONDITION_FAILED,
                           "the mirror is loading the later cut at revision %" PRIu64
                           "; copy the contents again",
                           mark->revision);
    }
    struct slice loaded_key =
        mark->revision == page->revision ? slice_from_field(mark->loaded_key) : SLICE_EMPTY;
    return slice_compare(slice_from_field(page->after_key), loaded_key) <= 0 ||
           status_fail(status, REASON_PRECONDITION_FAILED,
                       "the mirror lacks an earlier page of the cut; copy the contents again");
}

static bool is_within(const struct kv_run *run, const KvMark *mark, struct slice key)
{
    return key_layout_is_within(&run->shard->layout, kv_mark_get_range(mark), key);
}

/* The keys that the cut has yet to settle for the mark. If hashed, a superset. */
static struct key_span get_open_keys(struct kv_run *run, const KvMark *mark)
{
    struct key_span keys =
        run->shard->layout.hashed ? (struct key_span){0} : kv_mark_get_range(mark);
    if (mark->loaded_key.len > 0) {
        keys = key_span_after_key(keys, slice_from_field(mark->loaded_key), false, run->arena);
    }
    return keys;
}

/* Returns the key after which it stopped for its work, or an empty one. */
static struct slice drop_stale_keys(struct kv_run *run, const KvCopy *page, const KvMark *mark,
                                    uint64_t work_limit)
{
    struct key_span keys = get_open_keys(run, mark);
    if (key_span_is_empty(keys)) {
        return SLICE_EMPTY;
    }
    struct slice table = buffer_slice(kv_row_start_key(run, KV_TABLE_LATEST));
    struct state_cursor *cursor = kv_rows_open(run, table, keys, false);
    struct slice stopped_after = SLICE_EMPTY;
    struct slice row_key;
    struct slice row;
    size_t next = 0;
    while (stopped_after.size == 0 && kv_rows_next(run, cursor, &row_key, &row)) {
        struct slice key = arena_copy(run->arena, kv_row_get_subject(row_key));
        while (next < page->n_changes && slice_compare(get_key(page, next), key) < 0) {
            next++;
        }
        if (next == page->n_changes && page->continued) {
            break;
        }
        bool stays = next < page->n_changes && slice_equal(get_key(page, next), key);
        if (!stays && is_within(run, mark, key)) {
            kv_copied_keys_drop(run, key);
        }
        stopped_after = run->work > work_limit ? key : SLICE_EMPTY;
    }
    state_cursor_close(cursor);
    return stopped_after;
}

/* False if it stopped for its work. */
static bool load_page(struct kv_run *run, const KvCopy *page, KvMark *mark, uint64_t work_limit)
{
    struct slice stopped_after = drop_stale_keys(run, page, mark, work_limit);
    struct slice loaded_key = slice_from_field(mark->loaded_key);
    struct slice last_key = stopped_after.size > 0 ? stopped_after : get_last_key(page);
    for (size_t i = 0; i < page->n_changes && slice_compare(get_key(page, i), last_key) <= 0; i++) {
        if (slice_compare(get_key(page, i), loaded_key) > 0 &&
            is_within(run, mark, get_key(page, i))) {
            kv_copied_keys_load(run, page->changes[i]);
        }
    }
    if (stopped_after.size == 0 && !page->continued) {
        mark->loading = false;
        mark->loaded_key = slice_to_field(SLICE_EMPTY);
    } else if (slice_compare(last_key, loaded_key) > 0) {
        mark->loaded_key = slice_to_field(last_key);
    }
    return stopped_after.size == 0;
}

static void begin_cut(struct kv_run *run, const KvCopy *page, struct kv_marks marks)
{
    bool begins = false;
    for (size_t i = 0; i < marks.count; i++) {
        KvMark *mark = marks.items[i];
        if (mark->revision < page->revision) {
            begins = true;
            mark->revision = page->revision;
            mark->loading = true;
            mark->loaded_key = slice_to_field(SLICE_EMPTY);
        }
    }
    KvHeader *header = run->header;
    bool changes_nothing = header->key_count == 0 && page->n_changes == 0 && !page->continued;
    if (begins && !changes_nothing) {
        kv_history_break(run, MAX(header->revision + 1, page->revision));
    }
    header->revision = MAX(header->revision, page->revision);
}

bool kv_copy_cut_take_page(struct kv_run *run, const KvCopy *page, struct kv_marks marks,
                           bool *unfinished, struct status *status)
{
    for (size_t i = 0; i < marks.count; i++) {
        if (!check_mark(marks.items[i], page, status)) {
            return false;
        }
    }
    begin_cut(run, page, marks);
    uint64_t work_limit = run->work + KV_COPY_WORK;
    for (size_t i = 0; i < marks.count && !*unfinished; i++) {
        *unfinished =
            !is_past(marks.items[i], page) && !load_page(run, page, marks.items[i], work_limit);
    }
    return true;
}
