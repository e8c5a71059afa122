/* Each step starts the next when it ends, unless the replica is on its way out. */
#include "groups/host/snapshots/install.h"

#include <inttypes.h>

#include "base/fatal.h"
#include "base/logging.h"
#include "base/message.h"
#include "groups/host/applied_position.h"
#include "groups/host/filling.h"
#include "groups/host/scrub/quarantine.h"
#include "groups/host/snapshots/receiving.h"
#include "groups/host/snapshots/sending.h"

enum { READERS_POLL_MS = 10 };

struct install {
    struct replica *replica;
    struct arena arena;
    struct slice mark; /* The manifest, packed. */
    const snapshot_manifest *manifest;
    struct raft_hard_state hard_state;
    enum { CLOSING, AWAITING_READERS, MARKING, CLEARING, FILLING, FLUSHING, UNMARKING } phase;
    uint64_t step_count;
    struct timer timer;
    bool busy;
    bool dropped;

    /* The call's or the job's, while one is out. */
    struct state_call call;
    struct job job;
    struct snapshot_reader *reader;
    enum snapshot_reading reading;
    struct state_load load;
};

static void advance(struct install *install);

static void destroy(struct install *install)
{
    snapshot_reader_destroy(install->reader);
    state_load_clear(&install->load);
    arena_free(&install->arena);
    free(install);
}

void install_stop(struct replica *replica)
{
    struct install *install = replica->install;
    if (install == NULL) {
        return;
    }
    replica->install = NULL;
    timers_cancel(&replica->host->timers, &install->timer);
    install->dropped = true;
    if (!install->busy) {
        destroy(install);
    }
}

/* ---- The ends of steps ---- */

/* False if nothing is to follow. */
static bool end_work(struct install *install)
{
    struct host *host = install->replica->host;
    install->busy = false;
    if (install->dropped) {
        destroy(install);
        return false;
    }
    host_read_clock(host);
    return !host->closed && !install->replica->being_removed;
}

static void finish_call(struct state_call *call)
{
    struct install *install = CONTAINER_OF(call, struct install, call);
    if (end_work(install)) {
        advance(install);
    }
}

static void take_timer(struct host *host, struct timer *timer)
{
    (void)host;
    advance(CONTAINER_OF(timer, struct install, timer));
}

static void take_durable(struct replica *replica, uint64_t unused)
{
    (void)unused;
    if (replica->install != NULL) {
        advance(replica->install);
    }
}

void install_report_flushed(struct replica *replica)
{
    if (replica->install->phase == FLUSHING) {
        advance(replica->install);
    }
}

/* ---- Steps ---- */

/* The catalog may have announced changes that are not written down yet: see removal.h. Any other
 * group drops them, which is safe because a halted replica trims no log. */
static void close_machine(struct state_call *call, struct state_worker *worker)
{
    struct applier *applier = &CONTAINER_OF(call, struct install, call)->replica->applier;
    if (worker->announcer == applier) {
        applier_write_down(applier);
    }
    applier_close(applier);
}

static void clear_state(struct state_call *call, struct state_worker *worker)
{
    const struct replica *replica = CONTAINER_OF(call, struct install, call)->replica;
    state_store_remove_group(worker->store, replica->log.group_id);
}

static void start_call(struct install *install,
                       void (*run)(struct state_call *call, struct state_worker *worker))
{
    install->busy = true;
    install->call = (struct state_call){run, finish_call};
    state_queue_call(install->replica->host, &install->call);
}

static void store_record(struct install *install, struct slice mark)
{
    replica_store_record(install->replica, install->manifest->header->position, mark);
    log_writes_when_durable(install->replica, take_durable, 0);
}

static void mark_once_unread(struct install *install)
{
    struct replica *replica = install->replica;
    struct host *host = replica->host;
    if (replica->log_readers > 0) {
        install->phase = AWAITING_READERS;
        timers_set(&host->timers, &install->timer, host->now_ms + READERS_POLL_MS);
        return;
    }
    install->phase = MARKING;
    replica->floor_index = install->manifest->header->floor_index;
    log_batch_remove_log(log_writes_get_batch(host), replica->log);
    log_writes_put_hard_state(replica, &install->hard_state);
    store_record(install, install->mark);
}

/* The group has no open view, so its rows need not go through the state worker. The first of them
 * is the applied position, which is written last. */
static void load_rows(struct install *install, const struct snapshot_contents *contents)
{
    const struct host *host = install->replica->host;
    struct engine *engine = host->options.state_engine;
    uint64_t group_id = install->replica->log.group_id;
    VECTOR_FOREACH (row, &contents->rows) {
        if (!applied_position_is_key(row->key)) {
            state_load_add(&install->load, *row);
        }
    }
    if (install->reading == SNAPSHOT_WHOLE ||
        state_load_get_bytes(&install->load) >= transfer_get_tuning(host)->load_bytes) {
        state_load_write(&install->load, engine);
    }
    if (install->reading == SNAPSHOT_WHOLE) {
        const Flotilla__Disk__V1__LogBase *at = install->manifest->header->position;
        applied_position_seal(engine, group_id,
                              &(struct raft_base){at->index, at->term, at->chain, at->clock_ms});
    }
}

static void fill_rows(struct job *job)
{
    struct install *install = CONTAINER_OF(job, struct install, job);
    const struct replica *replica = install->replica;
    if (replica->host->closed) {
        return;
    }
    install->reading = snapshot_reader_next(install->reader);
    if (install->reading == SNAPSHOT_LATER_VERSION) {
        transfer_stop_for_version(replica);
    }
    if (install->reading == SNAPSHOT_DAMAGED) {
        fatal_stop(FATAL_DAMAGED,
                   "group %" PRIu64 ": the snapshot that this node was installing is damaged or "
                   "missing",
                   replica->log.group_id);
    }
    load_rows(install, snapshot_reader_get_contents(install->reader));
}

static void fill_entries(struct job *job)
{
    struct install *install = CONTAINER_OF(job, struct install, job);
    struct replica *replica = install->replica;
    if (!end_work(install)) {
        return;
    }
    const struct snapshot_contents *contents = snapshot_reader_get_contents(install->reader);
    VECTOR_FOREACH (run, &contents->runs) {
        log_batch_append_run(log_writes_get_batch(replica->host), replica->log, run->first_index,
                             run->bytes);
    }
    if (contents->runs.count > 0) {
        log_writes_when_durable(replica, take_durable, 0);
    } else {
        advance(install);
    }
}

static void fill_or_flush(struct install *install)
{
    struct host *host = install->replica->host;
    if (install->reading == SNAPSHOT_WHOLE) {
        install->phase = FLUSHING;
        flushes_hurry(install->replica);
        return;
    }
    install->phase = FILLING;
    install->busy = true;
    install->job = (struct job){fill_rows, fill_entries};
    host_execute(host, JOB_LANE_SNAPSHOT, &install->job);
}

static void complete(struct install *install)
{
    struct replica *replica = install->replica;
    const Flotilla__Disk__V1__LogBase *position = install->manifest->header->position;
    LOG_FEW_INFO("group %" PRIu64 ": installed a snapshot of %" PRIu64 " bytes at index %" PRIu64,
                 replica->group->id, install->manifest->decoded_bytes, position->index);
    replica->host->snapshots.counts.installed++;
    events_add(replica, FLOTILLA__PEER__V1__EVENT_KIND__EVENT_KIND_SNAPSHOT,
               install->hard_state.term, position->index);
    replica_restart(replica, position, install->hard_state);
    receiving_report_installed(replica);
    install_stop(replica);
}

static void advance(struct install *install)
{
    if (install->replica->being_removed) {
        return;
    }
    install->step_count += install->phase != AWAITING_READERS;
    switch (install->phase) {
    case CLOSING:
    case AWAITING_READERS:
        mark_once_unread(install);
        break;
    case MARKING:
        install->phase = CLEARING;
        start_call(install, clear_state);
        break;
    case CLEARING:
    case FILLING:
        fill_or_flush(install);
        break;
    case FLUSHING:
        install->phase = UNMARKING;
        store_record(install, SLICE_EMPTY);
        break;
    case UNMARKING:
        complete(install);
        break;
    }
}

/* ---- Starting ---- */

/* NULL if the mark is not a sound manifest. */
static struct install *create(struct replica *replica, struct slice mark)
{
    const struct host_options *options = &replica->host->options;
    struct install *install = ALLOC(struct install);
    install->replica = replica;
    install->load.group_id = replica->log.group_id;
    install->timer.fire = take_timer;
    install->mark = arena_copy(&install->arena, mark);
    install->manifest =
        message_unpack(&flotilla__disk__v1__snapshot_manifest__descriptor, mark, &install->arena);
    if (install->manifest == NULL || !snapshot_manifest_is_sound(install->manifest)) {
        destroy(install);
        return NULL;
    }
    install->reader =
        snapshot_reader_create(install->manifest, options->spools, options->payload_version);
    replica->install = install;
    return install;
}

void install_begin(struct replica *replica, const snapshot_manifest *manifest)
{
    struct buffer mark = {0};
    message_append(&manifest->base, &mark);
    struct install *install = create(replica, buffer_slice(&mark));
    buffer_free(&mark);

    /* A deposed leader would take the new base as agreeing with its own log. */
    const Flotilla__Disk__V1__SnapshotHeader *header = manifest->header;
    struct raft_status status = replica->raft != NULL ? raft_get_status(replica->raft)
                                                      : quarantine_get_status(replica->quarantine);
    replica->copied_from_id = header->copied_from_replica_id;
    install->hard_state = (struct raft_hard_state){
        .term = MAX(status.term, header->term),
        .voted_for = status.term >= header->term ? status.voted_for : 0,
        .commit_index = header->position->index,
        .marked = status.suspended,
    };
    replica_halt(replica);
    sending_stop(replica);
    filling_stop(replica);
    quarantine_end(replica);
    install->phase = CLOSING;
    start_call(install, close_machine);
}

bool install_redo(struct replica *replica, struct slice mark, struct raft_hard_state hard_state)
{
    struct install *install = create(replica, mark);
    if (install == NULL || install->manifest->header->group_id != replica->group->id) {
        return false;
    }
    if (snapshot_header_is_later(install->manifest->header,
                                 replica->host->options.payload_version)) {
        transfer_stop_for_version(replica);
    }
    replica->host->snapshots.counts.redone++;
    install->hard_state = hard_state;
    install->phase = MARKING;
    advance(install);
    return true;
}

uint64_t install_get_tag(const struct install *install)
{
    return install->manifest->tag;
}

uint64_t install_count_steps(const struct install *install)
{
    return install->step_count;
}
