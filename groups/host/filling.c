/* The parent may be another loop's, so it is read only through the engine that all loops share. */
#include "groups/host/filling.h"

#include <inttypes.h>

#include "base/blame.h"
#include "base/checksum.h"
#include "base/logging.h"
#include "base/message.h"
#include "groups/host/applied_position.h"
#include "groups/host/snapshots/receiving.h"
#include "groups/host/snapshots/sending.h"

enum {
    MIN_PAUSE_MS = 5,
    WAIT_PER_PAUSE = 16,          /* The pause between cuts is this fraction of the wait so far. */
    FLUSH_EVERY_BYTES = 64 * MIB, /* Bounds the rows that the engine holds in memory. */
};

struct filling {
    struct replica *replica;
    struct arena arena;
    enum { SEEKING, COPYING, RECORDING } phase;
    uint64_t begun_ms;
    struct timer timer;
    bool busy;
    bool dropped;
    const Flotilla__Disk__V1__LogBase *base;
    struct raft_hard_state hard_state;

    /* The job's, while one is out. */
    struct job job;
    struct machine_heir heir;
    enum machine_inheritance inheritance;
    VECTOR(struct state_row) rows; /* Inherited, and not yet written. */
    struct arena row_bytes;
    size_t unflushed_bytes;
    uint64_t digest;
    bool flushed;
};

static void advance(struct filling *filling);

static void close_cut(struct filling *filling)
{
    struct engine_cursor *cut = filling->heir.cut;
    if (cut != NULL) {
        cut->engine->ops->close_cursor(cut);
        filling->heir.cut = NULL;
    }
}

static void destroy(struct filling *filling)
{
    close_cut(filling);
    buffer_free(&filling->heir.progress);
    VECTOR_FREE(&filling->rows);
    arena_free(&filling->row_bytes);
    arena_free(&filling->arena);
    free(filling);
}

void filling_stop(struct replica *replica)
{
    struct filling *filling = replica->filling;
    if (filling == NULL) {
        return;
    }
    replica->filling = NULL;
    timers_cancel(&replica->host->timers, &filling->timer);
    filling->dropped = true;
    if (!filling->busy) {
        destroy(filling);
    }
}

static size_t get_step_bytes(const struct host *host)
{
    return transfer_get_tuning(host)->load_bytes;
}

/* With the digest as its chain value, replicas that inherited different rows find out at once. */
static struct raft_base get_first_entry(const struct filling *filling)
{
    return (struct raft_base){1, 1, filling->digest | 1, filling->heir.clock_ms};
}

/* ---- Off the loop ---- */

static void take_row(struct machine_heir *heir, struct slice key, struct slice value)
{
    struct filling *filling = CONTAINER_OF(heir, struct filling, heir);
    VECTOR_PUSH(&filling->rows, (struct state_row){arena_copy(&filling->row_bytes, key),
                                                   arena_copy(&filling->row_bytes, value)});
    filling->unflushed_bytes += key.size + value.size;
    filling->digest += checksum_hash64(value, checksum_hash64(key, 0));
}

static enum machine_inheritance inherit(struct filling *filling, size_t max_bytes)
{
    blame_begin(filling->heir.group_id);
    enum machine_inheritance inheritance =
        filling->replica->applier.type->inherit(&filling->heir, max_bytes);
    blame_end();
    return inheritance;
}

/* Writes nothing, since an install may begin meanwhile. */
static void seek(struct job *job)
{
    struct filling *filling = CONTAINER_OF(job, struct filling, job);
    const struct replica *replica = filling->replica;
    filling->heir.cut =
        state_store_cut_written(replica->host->options.state_engine, replica->parent_group_id);
    filling->inheritance = applied_position_take_from_cut(filling->heir.cut)
                               ? inherit(filling, 1)
                               : MACHINE_INHERITANCE_TOO_EARLY;
    if (filling->inheritance != MACHINE_INHERITANCE_GOES_ON) {
        close_cut(filling);
    }
}

/* The machine of an empty replica is not open, so its rows need not go through the state worker. */
static void copy(struct job *job)
{
    struct filling *filling = CONTAINER_OF(job, struct filling, job);
    const struct replica *replica = filling->replica;
    struct engine *engine = replica->host->options.state_engine;
    if (filling->inheritance == MACHINE_INHERITANCE_GOES_ON) {
        filling->inheritance = inherit(filling, get_step_bytes(replica->host));
    }
    if (filling->rows.count > 0) {
        state_store_load_rows(engine, replica->log.group_id, filling->rows.items,
                              filling->rows.count);
        /* Many children may be filling by turns. */
        VECTOR_FREE(&filling->rows);
        arena_free(&filling->row_bytes);
    }
    if (filling->inheritance == MACHINE_INHERITANCE_DONE) {
        close_cut(filling);
        struct raft_base first_entry = get_first_entry(filling);
        applied_position_seal_first(engine, replica->log.group_id, &first_entry,
                                    filling->heir.payload_version);
        engine->ops->flush(engine);
        filling->flushed = true;
    } else if (filling->unflushed_bytes >= FLUSH_EVERY_BYTES) {
        filling->unflushed_bytes = 0;
        engine->ops->flush(engine);
    }
}

/* ---- On the loop ---- */

static void complete(struct replica *replica, uint64_t unused)
{
    (void)unused;
    struct host *host = replica->host;
    const struct filling *filling = replica->filling;
    if (replica->being_removed) {
        return;
    }
    LOG_DEBUG("group %" PRIu64 ": took its state from group %" PRIu64 " within %" PRIu64 " ms",
              replica->group->id, replica->parent_group_id, host->now_ms - filling->begun_ms);
    host->snapshots.counts.filled++;
    replica_restart(replica, filling->base, filling->hard_state);
    raft_lead_first_term(replica->raft, host->now_ms);
    filling_stop(replica);

    /* The others are filling too, and would decline the snapshot that was made for them. */
    const struct raft_config *config = raft_get_config(replica->raft);
    for (size_t i = 0; i < config->member_count; i++) {
        if (config->members[i].replica_id != replica->id) {
            sending_defer(replica, config->members[i].replica_id);
        }
    }
}

static void record(struct filling *filling)
{
    struct replica *replica = filling->replica;
    struct raft_status status = raft_get_status(replica->raft);
    struct raft_base first_entry = get_first_entry(filling);
    Flotilla__Disk__V1__LogBase *base =
        replica_describe_base(replica, &(struct raft_base){0}, &filling->arena);
    base->index = first_entry.index;
    base->term = first_entry.term;
    base->chain = first_entry.chain;
    base->clock_ms = first_entry.clock_ms;
    filling->base = base;
    filling->hard_state =
        (struct raft_hard_state){status.term, status.voted_for, base->index, status.suspended};
    filling->phase = RECORDING;

    replica_halt(replica);
    replica->floor_index = base->index + 1;
    log_writes_put_hard_state(replica, &filling->hard_state);
    replica_store_record(replica, base, SLICE_EMPTY);
    log_writes_when_durable(replica, complete, 0);
}

static void pause_briefly(struct filling *filling)
{
    struct host *host = filling->replica->host;
    uint64_t pause_ms = MAX(MIN_PAUSE_MS, (host->now_ms - filling->begun_ms) / WAIT_PER_PAUSE);
    timers_set(&host->timers, &filling->timer,
               host->now_ms + MIN(pause_ms, transfer_get_tuning(host)->resend_ms));
}

static void end_seek(struct filling *filling)
{
    struct replica *replica = filling->replica;
    if (filling->inheritance == MACHINE_INHERITANCE_TOO_EARLY) {
        state_queue_expose(replica->host, replica->parent_group_id);
        pause_briefly(filling);
    } else if (filling->inheritance == MACHINE_INHERITANCE_TOO_LATE) {
        replica->host->snapshots.counts.not_filled++;
        filling_stop(replica);
    } else {
        filling->phase = COPYING;
        receiving_stop(replica);
        advance(filling);
    }
}

static void finish_job(struct job *job)
{
    struct filling *filling = CONTAINER_OF(job, struct filling, job);
    struct replica *replica = filling->replica;
    filling->busy = false;
    if (filling->dropped) {
        destroy(filling);
        return;
    }
    if (replica->raft == NULL) {
        return;
    }
    host_read_clock(replica->host);
    if (filling->phase == SEEKING) {
        end_seek(filling);
    } else if (filling->flushed) {
        record(filling);
    } else {
        advance(filling);
    }
}

static void advance(struct filling *filling)
{
    struct host *host = filling->replica->host;
    size_t unwritten_bytes = filling->unflushed_bytes + get_step_bytes(host);
    if (!transfer_has_room(host, unwritten_bytes, unwritten_bytes)) {
        pause_briefly(filling);
        return;
    }
    filling->busy = true;
    filling->job = (struct job){filling->phase == SEEKING ? seek : copy, finish_job};
    host_execute(host, JOB_LANE_SNAPSHOT, &filling->job);
}

static void take_timer(struct host *host, struct timer *timer)
{
    (void)host;
    struct filling *filling = CONTAINER_OF(timer, struct filling, timer);
    if (filling->replica->raft != NULL) {
        advance(filling);
    }
}

void filling_begin(struct replica *replica)
{
    struct host *host = replica->host;
    if (replica->applier.type->inherit == NULL || replica->frozen || replica->filling != NULL ||
        raft_config_find_replica(raft_get_config(replica->raft), replica->id) == NULL) {
        return;
    }
    struct filling *filling = ALLOC(struct filling);
    filling->replica = replica;
    filling->begun_ms = host->now_ms;
    filling->timer.fire = take_timer;
    filling->heir = (struct machine_heir){
        .group_id = replica->group->id,
        .settings = slice_from_field(replica_unpack_origin(replica, &filling->arena)->settings),
        .put = take_row,
    };
    replica->filling = filling;
    timers_set(&host->timers, &filling->timer, host->now_ms);
}

bool filling_is_likely(const struct replica *replica)
{
    const struct host *host = replica->host;
    const struct filling *filling = replica->filling;
    if (filling == NULL || filling->phase != SEEKING) {
        return filling != NULL;
    }
    const struct group *parent = group_find(host, replica->parent_group_id);
    return parent != NULL && parent->listed && group_has_node(parent, host->options.node_id) &&
           host->now_ms < filling->begun_ms + transfer_get_idle_ms(host);
}
