/* Appends to the history, reads back through it, and trims its front. */
#include "groups/machines/kv/kv_history.h"

#include <inttypes.h>

#include "groups/machines/kv/kv_arrivals.h"

/* Retention is enforced at most this often, so a busy shard's sweeps are worth their entries. */
enum { SWEEP_INTERVAL_MS = 250 };

static void set_oldest_change(KvHeader *header, struct kv_place place, uint64_t clock_ms)
{
    header->oldest_change_revision = place.revision;
    header->oldest_change_sequence = place.sequence;
    header->oldest_change_ms = clock_ms;
}

struct kv_place kv_history_take_place(struct kv_run *run)
{
    if (run->change_count == 0) {
        run->header->revision++;
    }
    return (struct kv_place){run->header->revision, run->change_count++};
}

void kv_history_append(struct kv_run *run, struct kv_place place, struct slice key,
                       struct slice after, const struct kv_version *before)
{
    KvHeader *header = run->header;
    if (place.revision != header->last_change_revision) {
        header->last_change_bytes = 0;
    }
    header->last_change_revision = place.revision;
    header->latest_wall_ms = MAX(header->latest_wall_ms, run->wall_ms);

    struct buffer *row = &run->row_value;
    buffer_clear(row);
    buffer_append_varint(row, run->clock_ms);
    buffer_append_varint(row, run->wall_ms);
    buffer_append_varint(row, header->latest_wall_ms - run->wall_ms);
    buffer_append_sized(row, key);
    buffer_append_sized(row, after);
    kv_version_encode(before, row);

    if (header->history_bytes == 0) {
        set_oldest_change(header, place, run->clock_ms);
    }
    kv_history_rows_add(run, place, buffer_slice(row));
    header->last_change_bytes += run->shard->counts_history ? row->size : 0;
}

static bool check_not_future(struct kv_run *run, uint64_t revision, struct status *status)
{
    uint64_t latest = run->header->revision - (run->change_count > 0 ? 1 : 0);
    if (revision <= latest) {
        return true;
    }
    run->cause = KV_CAUSE(FUTURE_REVISION);
    return status_fail(status, REASON_PRECONDITION_FAILED,
                       "revision %" PRIu64 " is yet to come; the shard is at %" PRIu64, revision,
                       latest);
}

bool kv_history_check_revision(struct kv_run *run, uint64_t revision, struct status *status)
{
    if (revision != 0 && revision < run->header->compacted_revision) {
        return status_fail(status, REASON_COMPACTED,
                           "revision %" PRIu64 " has been compacted; the oldest is %" PRIu64,
                           revision, run->header->compacted_revision);
    }
    return check_not_future(run, revision, status);
}

/* The farthest link that still leads to a change after `revision`, or NULL. */
static const struct kv_place *find_link(const struct kv_version *version, uint64_t revision)
{
    for (size_t level = version->link_count; level-- > 0;) {
        if (version->links[level].revision > revision) {
            return &version->links[level];
        }
    }
    return NULL;
}

void kv_history_rewind(struct kv_run *run, uint64_t revision, struct kv_version *version)
{
    if (revision == 0 || version->place.revision <= revision) {
        return;
    }
    const struct kv_place *link = find_link(version, revision);
    struct kv_change change;
    kv_history_rows_read(run, link != NULL ? *link : version->place, &change);
    while ((link = find_link(&change.after, revision)) != NULL) {
        kv_history_rows_read(run, *link, &change);
    }
    kv_shard_require_sound(run->shard, kv_version_decode(change.before, version));
}

/* Of what it finds, only the numbers last. */
static bool find_first_change(struct kv_run *run, uint64_t after_revision, uint64_t until_revision,
                              struct kv_change *change)
{
    if (after_revision >= until_revision) {
        return false;
    }
    struct kv_history_walk walk =
        kv_history_walk_open(run, (struct kv_place){after_revision + 1, 0}, until_revision);
    bool found = kv_history_walk_next(&walk, change);
    kv_history_walk_close(&walk);
    return found;
}

/* Merges leave revisions that have no change, so only the rows can tell. */
bool kv_history_check_changes(struct kv_run *run, uint64_t after_revision, uint64_t until_revision,
                              struct status *status)
{
    const KvHeader *header = run->header;
    uint64_t given_up_revision = MAX(header->history_start_revision, 1) - 1;
    struct kv_change change;
    if (after_revision < MIN(until_revision, header->swept_revision) ||
        find_first_change(run, after_revision, MIN(until_revision, given_up_revision), &change)) {
        return status_fail(status, REASON_COMPACTED,
                           "the shard's changes up to revision %" PRIu64 " have been compacted; "
                           "start again from the current contents",
                           MAX(header->swept_revision, given_up_revision));
    }
    return true;
}

uint64_t kv_history_find_time(struct kv_run *run, uint64_t wall_ms)
{
    if (run->header->swept_wall_ms >= wall_ms) {
        return 0;
    }
    uint64_t low = run->header->swept_revision;
    uint64_t high = run->header->last_change_revision;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        struct kv_change change;
        if (find_first_change(run, middle, high, &change) && change.latest_wall_ms < wall_ms) {
            low = change.after.place.revision;
        } else {
            high = middle;
        }
    }
    return low;
}

static void give_up(KvHeader *header, uint64_t oldest_read, uint64_t oldest_change)
{
    header->compacted_revision = MAX(header->compacted_revision, oldest_read);
    header->history_start_revision = MAX(header->history_start_revision, oldest_change);
}

bool kv_history_compact(struct kv_run *run, uint64_t revision, struct status *status)
{
    if (!check_not_future(run, revision, status)) {
        return false;
    }
    KvHeader *header = run->header;
    give_up(header, revision, revision);
    /* The changes at the revision stay, with all that they deleted. If they counted, a full shard
     * could never get rid of them, since it takes no write for a later compaction. */
    if (revision == header->last_change_revision && header->last_change_bytes > 0) {
        header->exempt_bytes = MIN(header->last_change_bytes, header->history_bytes);
        header->exempt_revision = revision;
    }
    return true;
}

/* As if a change at the revision had been swept, so that those who inherit the keys refer here. */
void kv_history_break(struct kv_run *run, uint64_t revision)
{
    KvHeader *header = run->header;
    header->revision = header->last_change_revision = header->swept_revision = revision;
    header->last_change_bytes = 0;
    header->latest_wall_ms = header->swept_wall_ms = MAX(header->latest_wall_ms, run->wall_ms);
    give_up(header, revision, revision + 1);
}

static struct kv_history_bounds get_bounds(const struct kv_shard *shard)
{
    const KvMode *mode = shard->shape->mode;
    return mode != NULL && mode->mirror ? shard->mirror_history : shard->history;
}

static bool is_over_size(const struct kv_shard *shard)
{
    uint64_t max_bytes = get_bounds(shard).max_bytes;
    return max_bytes > 0 && shard->header.history_bytes > max_bytes;
}

static bool is_oldest_change_due(const struct kv_run *run)
{
    const KvHeader *header = run->header;
    uint64_t max_age_ms = get_bounds(run->shard).max_age_ms;
    return header->history_bytes > 0 &&
           (header->oldest_change_revision < header->history_start_revision ||
            is_over_size(run->shard) ||
            (max_age_ms > 0 && header->oldest_change_ms + max_age_ms <= run->clock_ms));
}

/* A deletion stays in the table of latest versions only to lead readers into the history. It may be
 * gone already, with a range that has left. */
static void forget_deletion(struct kv_run *run, const struct kv_change *change)
{
    struct buffer *key = kv_row_start_key(run, KV_TABLE_LATEST);
    buffer_append(key, change->key);
    struct slice row = SLICE_EMPTY;
    if (!kv_row_get(run, buffer_slice(key), &row)) {
        return;
    }
    struct kv_version latest = {0};
    kv_shard_require_sound(run->shard, kv_version_decode(row, &latest));
    if (!kv_version_exists(&latest) && latest.place.revision == change->after.place.revision &&
        latest.place.sequence == change->after.place.sequence) {
        kv_row_delete(run, buffer_slice(key));
    }
}

bool kv_history_sweep(struct kv_run *run, uint64_t max_work)
{
    if (!is_oldest_change_due(run)) {
        return true;
    }
    KvHeader *header = run->header;
    uint64_t work_limit = run->work + max_work;
    struct kv_history_walk walk = kv_history_walk_open(run, (struct kv_place){0}, header->revision);
    struct kv_change change;
    for (bool is_first = true; kv_history_walk_next(&walk, &change); is_first = false) {
        struct kv_place place = change.after.place;
        set_oldest_change(header, place, change.clock_ms);
        if (!is_oldest_change_due(run) || (run->work >= work_limit && !is_first)) {
            break;
        }
        give_up(header, place.revision, place.revision + 1);
        header->swept_revision = MAX(header->swept_revision, place.revision);
        header->swept_wall_ms = MAX(header->swept_wall_ms, change.latest_wall_ms);
        if (!kv_version_exists(&change.after)) {
            forget_deletion(run, &change);
        }
        if (place.revision == header->exempt_revision) {
            header->exempt_bytes -= MIN(header->exempt_bytes, change.stored_bytes);
        }
        kv_history_walk_sweep(&walk, &change);
    }
    kv_history_walk_close(&walk);
    kv_arrivals_sweep(run);
    return !is_oldest_change_due(run);
}

uint64_t kv_history_get_deadline(const struct kv_shard *shard)
{
    const KvHeader *header = &shard->header;
    if (header->history_bytes == 0) {
        return MACHINE_NO_DEADLINE;
    }
    if (header->oldest_change_revision < header->history_start_revision || is_over_size(shard)) {
        return roundup(header->last_tick_ms + 1, SWEEP_INTERVAL_MS);
    }
    uint64_t max_age_ms = get_bounds(shard).max_age_ms;
    if (max_age_ms == 0) {
        return MACHINE_NO_DEADLINE;
    }
    return roundup(header->oldest_change_ms + max_age_ms, SWEEP_INTERVAL_MS);
}
