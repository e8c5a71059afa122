/* A log can be cut only at a mark, since the new base needs its entry's term and chain value. */
#include "groups/host/trims.h"

#include "groups/host/parts.h"
#include "groups/host/reclaim.h"
#include "groups/host/replica.h"

enum { WORTH_A_TRIM_BYTES = 256 * KIB };

/* Then a trim frees no space, and would only cost a slow member a snapshot of all the records. */
static bool keeps_only_records(const struct replica *replica)
{
    return replica->flushed.summary.retained_index <= replica->trim.base.index + 1;
}

static void count(struct replica *replica, uint64_t bytes)
{
    struct trims *trims = &replica->host->flushes.trims;
    if (replica->trim.counted_bytes > 0) {
        TAILQ_REMOVE(&trims->keepers, replica, trim.link);
    }
    if (bytes > 0) {
        TAILQ_INSERT_TAIL(&trims->keepers, replica, trim.link);
    }
    trims->counted_bytes = trims->counted_bytes - replica->trim.counted_bytes + bytes;
    replica->trim.counted_bytes = bytes;
}

static void recount(struct replica *replica)
{
    const struct trim_state *trim = &replica->trim;
    uint64_t gone_bytes = trim->evicted ? trim->settled_bytes : trim->base_bytes;
    count(replica, keeps_only_records(replica) ? 0 : replica->flushed.applied_bytes - gone_bytes);
}

static void settle(struct replica *replica)
{
    replica->trim.settled = replica->flushed.entry;
    replica->trim.settled_bytes = replica->flushed.applied_bytes;
}

static void end_hold(struct host *host, struct timer *timer)
{
    (void)host;
    replica_stir(CONTAINER_OF(timer, struct replica, trim.hold));
}

void trims_reset(struct replica *replica, const struct raft_base *base)
{
    count(replica, 0);
    timers_cancel(&replica->host->timers, &replica->trim.hold);
    replica->trim = (struct trim_state){.base = *base, .hold.fire = end_hold};
    replica->flushed = (struct state_mark){0};
}

void trims_enforce_loop_slack(struct host *host)
{
    struct trims *trims = &host->flushes.trims;
    while (trims->counted_bytes > host->tuning->snapshots.loop_slack_bytes) {
        struct replica *oldest = TAILQ_FIRST(&trims->keepers);
        settle(oldest);
        oldest->trim.evicted = true;
        count(oldest, 0);
        replica_stir(oldest);
    }
}

void trims_report_flushed(struct replica *replica, const struct state_mark *mark)
{
    const struct state_mark *before = &replica->flushed;
    if (replica->log.long_lived) {
        uint64_t bytes = before->summary.item_bytes + mark->applied_bytes - before->applied_bytes;
        replica->trim.dropped_bytes += bytes - MIN(bytes, mark->summary.item_bytes);
    }
    settle(replica);
    replica->flushed = *mark;
    recount(replica);
    replica_stir(replica);
}

void trims_hold(struct replica *replica, uint64_t duration_ms)
{
    struct timer *hold = &replica->trim.hold;
    uint64_t until_ms = replica->host->now_ms + duration_ms;
    if (!timer_is_set(hold) || hold->due_ms < until_ms) {
        timers_set(&replica->host->timers, hold, until_ms);
    }
}

static bool is_held(const struct replica *replica)
{
    return timer_is_set(&replica->trim.hold);
}

/* After its snapshot a member still needs all that was written meanwhile. */
static void hold_for_catching_up(struct replica *replica, const struct raft_status *status)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < status->member_count; i++) {
        uint64_t index = raft_get_member(replica->raft, i).match_index;
        sum += index >= status->base_index && index < replica->trim.settled.index ? index : 0;
    }
    if (sum > replica->trim.catch_up_sum) {
        trims_hold(replica, replica->host->tuning->snapshots.stall_ms);
    }
    replica->trim.catch_up_sum = sum;
}

static bool is_out_of_slack(const struct replica *replica)
{
    const struct snapshot_tuning *tuning = &replica->host->tuning->snapshots;
    const struct trim_state *trim = &replica->trim;
    uint64_t bytes = trim->settled_bytes - trim->base_bytes;
    if (is_held(replica)) {
        return bytes >
               MAX(tuning->slack_bytes, tuning->hold_bytes + replica->flushed.summary.item_bytes);
    }
    if (keeps_only_records(replica)) {
        return bytes > MAX(tuning->slack_bytes, tuning->hold_bytes);
    }
    return trim->evicted || bytes > tuning->slack_bytes;
}

static uint64_t find_floor(const struct replica *replica, uint64_t base_index)
{
    return MAX(replica->floor_index, MIN(base_index, replica->flushed.summary.retained_index));
}

static bool frees_records(const struct replica *replica, uint64_t base_index)
{
    return replica->log.long_lived && find_floor(replica, base_index) > replica->floor_index;
}

static bool is_due(const struct replica *replica, const struct raft_status *status, uint64_t index,
                   uint64_t bytes)
{
    const struct trim_state *trim = &replica->trim;
    return index > trim->base.index && index <= status->held_by_all_index &&
           (frees_records(replica, index) || trim->base.index < trim->asked_index ||
            index - trim->base.index >= replica->host->tuning->min_trim_entries ||
            bytes - trim->base_bytes >= WORTH_A_TRIM_BYTES);
}

static void trim_to(struct replica *replica, struct raft_base base, uint64_t bytes)
{
    uint64_t old_floor = replica->floor_index;
    if (replica->trim.base.index < replica->trim.asked_index) {
        replica_stir(replica); /* A control may wait for this. */
    }
    raft_trim(replica->raft, &base);
    replica->floor_index = find_floor(replica, base.index);
    replica->trim.base = base;
    replica->trim.base_bytes = bytes;
    replica->trim.evicted = false;
    recount(replica);

    struct arena arena = {0};
    replica_store_record(replica, replica_describe_base(replica, &base, &arena), SLICE_EMPTY);
    arena_free(&arena);
    if (replica->floor_index > old_floor) {
        log_batch_trim(log_writes_get_batch(replica->host), replica->log, old_floor,
                       replica->floor_index);
    }
    if (replica->floor_index > old_floor && replica->trim.dropped_bytes >= RECLAIM_MIN_BYTES) {
        replica->trim.dropped_bytes = 0;
        log_writes_when_durable(replica, reclaim_trimmed, replica->floor_index);
    }
}

void trims_review(struct replica *replica, const struct raft_status *status)
{
    const struct state_mark *flushed = &replica->flushed;
    const struct trim_state *trim = &replica->trim;
    if (status->role == RAFT_LEADER && is_held(replica)) {
        hold_for_catching_up(replica, status);
    }
    if (replica->log_readers > 0) {
        return;
    }
    if (is_due(replica, status, flushed->entry.index, flushed->applied_bytes)) {
        trim_to(replica, flushed->entry, flushed->applied_bytes);
    } else if (is_due(replica, status, trim->settled.index, trim->settled_bytes)) {
        trim_to(replica, trim->settled, trim->settled_bytes);
    } else if (trim->settled.index > trim->base.index && is_out_of_slack(replica)) {
        replica->host->snapshots.counts.forced_trims +=
            trim->settled.index > status->held_by_all_index;
        trim_to(replica, trim->settled, trim->settled_bytes);
        /* A member may now be behind the base. */
        replica_stir(replica);
    } else if (frees_records(replica, trim->base.index)) {
        trim_to(replica, trim->base, trim->base_bytes);
    }
}
