/* Reads each group twice: once to choose what to keep of it, and once to copy that. */
#include "groups/host/salvage/salvage.h"

#include <inttypes.h>

#include "base/fatal.h"
#include "base/message.h"
#include "groups/host/applied_position.h"
#include "groups/host/log_writes.h"
#include "groups/host/salvage/extent.h"
#include "groups/host/salvage/salvaged.h"
#include "groups/host/stored_records.h"
#include "groups/machines/catalog/catalog_recovery.h"
#include "groups/machines/catalog/catalog_store.h"
#include "groups/machines/stored_entries.h"

enum { WRITE_BYTES = 8 * MIB };

struct trace {
    uint64_t group_id;
    struct remains remains[SALVAGE_MAX_LOGS];
    bool is_removed;
    UT_hash_handle hh;
};

struct salvage {
    const struct salvage_sources *sources;
    const struct salvage_target *target;
    struct arena arena;
    struct log_store *readings[SALVAGE_MAX_LOGS];
    size_t reading; /* The one whose records are being visited. */
    bool has_gap;
    struct trace *traces;
    uint64_t first_new_id;

    struct log_store *log;
    struct log_batch *batch;
    uint64_t last_number;
};

/* ---- Finding the groups ---- */

static struct trace *find_or_add_trace(struct salvage *salvage, uint64_t group_id)
{
    struct trace *trace = NULL;
    HASH_FIND_U64(salvage->traces, &group_id, trace);
    if (trace == NULL) {
        trace = ARENA_NEW(&salvage->arena, struct trace);
        trace->group_id = group_id;
        HASH_ADD_U64(salvage->traces, group_id, trace);
    }
    return trace;
}

static void take_replica(void *context, uint64_t group_id, struct slice bytes)
{
    struct salvage *salvage = context;
    struct remains *remains = &find_or_add_trace(salvage, group_id)->remains[salvage->reading];
    const Flotilla__Disk__V1__ReplicaRecord *record =
        message_unpack(&flotilla__disk__v1__replica_record__descriptor, bytes, &salvage->arena);
    if (record != NULL && stored_replica_is_sound(record, group_id, salvage->sources->node_id)) {
        remains->store = salvage->readings[salvage->reading];
        remains->record = record;
    }
}

static void take_hard_state(void *context, uint64_t group_id, struct slice bytes)
{
    struct salvage *salvage = context;
    const Flotilla__Disk__V1__HardState *state =
        message_unpack(&flotilla__disk__v1__hard_state__descriptor, bytes, &salvage->arena);
    if (state != NULL) {
        /* Across a gap, a late commit index may meet entries that were since replaced. */
        find_or_add_trace(salvage, group_id)->remains[salvage->reading].hard_state =
            (struct raft_hard_state){.term = state->term,
                                     .commit_index = salvage->has_gap ? 0 : state->commit_index};
    }
}

static void take_tombstone(void *context, uint64_t group_id, struct slice bytes)
{
    (void)bytes;
    find_or_add_trace(context, group_id)->is_removed = true;
}

/* Zero unless every row can be read. */
static struct raft_base read_state(const struct salvage_sources *sources, uint64_t group_id)
{
    struct engine *engine = sources->state;
    struct raft_base applied = {0};
    if (engine == NULL) {
        return applied;
    }
    size_t error_count = sources->count_errors(engine);
    bool has_position = false;
    struct engine_cursor *cut = state_store_cut_written(engine, group_id);
    struct slice key;
    struct slice value;
    while (engine->ops->next(cut, &key, &value)) {
        if (applied_position_is_key(slice_skip(key, STATE_KEY_PREFIX_BYTES))) {
            has_position = applied_position_decode(value, &applied) == RAFT_DECODED;
        }
    }
    engine->ops->close_cursor(cut);
    bool is_whole = has_position && sources->count_errors(engine) == error_count;
    return is_whole ? applied : (struct raft_base){0};
}

static const struct remains *find_remains(const struct trace *trace)
{
    for (size_t i = 0; i < SALVAGE_MAX_LOGS; i++) {
        if (trace->remains[i].record != NULL) {
            return &trace->remains[i];
        }
    }
    return NULL;
}

static bool take_first_index(void *index, uint64_t first_index, uint64_t end_index,
                             struct slice run)
{
    (void)end_index;
    (void)run;
    *(uint64_t *)index = first_index;
    return false;
}

/* Makes a record for a replica that has lost its own. Its log may have been trimmed. */
static bool recall_record(void *context, Flotilla__Disk__V1__CatalogGroup *group)
{
    struct salvage *salvage = context;
    struct raft_config *config = raft_config_from_message(group->committed);
    const struct raft_member *own = raft_config_find_node(config, salvage->sources->node_id);
    struct trace *trace = own != NULL ? find_or_add_trace(salvage, group->origin->id) : NULL;
    if (trace != NULL && find_remains(trace) == NULL) {
        Flotilla__Disk__V1__LogBase base = FLOTILLA__DISK__V1__LOG_BASE__INIT;
        Flotilla__Disk__V1__ReplicaRecord record = FLOTILLA__DISK__V1__REPLICA_RECORD__INIT;
        record.origin = group->origin;
        record.replica_id = own->replica_id;
        record.log_base = &base;
        record.floor_index = 1;
        if (salvage->readings[0] != NULL) {
            log_store_visit_runs(salvage->readings[0], (struct log_id){trace->group_id, true}, 1,
                                 take_first_index, &record.floor_index);
        }
        base.index = MAX(record.floor_index - 1, 1);
        base.configuration = group->committed;
        trace->remains[0].store = salvage->readings[0];
        trace->remains[0].record = message_unpack(
            record.base.descriptor, message_pack(&record.base, &salvage->arena), &salvage->arena);
    }
    free(config);
    return true;
}

static void recall_records(struct salvage *salvage)
{
    if (read_state(salvage->sources, CATALOG_GROUP_ID).index == 0) {
        return;
    }
    struct arena scratch = {0};
    struct state_store *state = state_store_create(salvage->sources->state, 0);
    struct machine_context context = {.state = state_view_open(state, CATALOG_GROUP_ID)};
    catalog_store_walk_groups(&(struct catalog_store){.context = &context, .arena = &scratch},
                              recall_record, salvage);
    state_view_close(context.state);
    state_store_destroy(state);
    arena_free(&scratch);
}

static int compare_traces(const struct trace *one, const struct trace *other)
{
    return (one->group_id > other->group_id) - (one->group_id < other->group_id);
}

static void find_groups(struct salvage *salvage)
{
    const struct salvage_sources *sources = salvage->sources;
    for (size_t i = 0; i < sources->log_count; i++) {
        salvage->reading = i;
        salvage->readings[i] = log_store_open_remains(sources->logs[i], &salvage->has_gap);
        log_store_visit_records(salvage->readings[i], LOG_RECORD_REPLICA, take_replica, salvage);
        log_store_visit_records(salvage->readings[i], LOG_RECORD_HARD_STATE, take_hard_state,
                                salvage);
        log_store_visit_records(salvage->readings[i], LOG_RECORD_TOMBSTONE, take_tombstone,
                                salvage);
    }
    for (uint64_t id = 0;
         sources->state != NULL && (id = state_store_find_group(sources->state, id + 1)) != 0;) {
        find_or_add_trace(salvage, id);
    }
    recall_records(salvage);
    HASH_SORT(salvage->traces, compare_traces);
}

/* NULL if there is none. */
static const struct remains *find_catalog(struct salvage *salvage)
{
    return find_remains(find_or_add_trace(salvage, CATALOG_GROUP_ID));
}

/* Each recovery of the catalog makes the ids of groups jump. This lies halfway, since the catalog
 * may have lost groups that are seen here, and may have had some that are not. */
static uint64_t find_first_new_id(const struct salvage *salvage, const struct remains *catalog)
{
    uint64_t last_id = catalog->record->origin->recovery_count * CATALOG_NUMBER_JUMP;
    for (const struct trace *trace = salvage->traces; trace != NULL; trace = trace->hh.next) {
        last_id = MAX(last_id, trace->group_id);
    }
    return last_id + CATALOG_NUMBER_JUMP / 2;
}

/* ---- Choosing ---- */

static void keep_better(struct extent *best, struct extent other)
{
    bool is_later = other.last.term != best->last.term ? other.last.term > best->last.term
                                                       : other.last.index > best->last.index;
    if (other.is_found && (!best->is_found || is_later)) {
        free(best->config);
        *best = other;
    } else {
        free(other.config);
    }
}

static struct extent choose(struct salvage *salvage, const struct trace *trace)
{
    const struct remains *found = find_remains(trace);
    bool is_condemned = found != NULL && found->record->quarantine != NULL;
    struct raft_base applied =
        is_condemned ? (struct raft_base){0} : read_state(salvage->sources, trace->group_id);
    struct extent best = {0};
    for (const struct remains *remains = trace->remains;
         remains < trace->remains + SALVAGE_MAX_LOGS; remains++) {
        if (remains->record != NULL && applied.index > 0) {
            keep_better(&best, extent_find_on_state(remains, applied));
        }
        if (remains->record != NULL) {
            keep_better(&best, extent_find_from_start(remains));
        }
    }
    return best;
}

/* ---- Copying ---- */

static void write_batch(struct salvage *salvage)
{
    salvage->last_number = log_store_write(salvage->log, &salvage->batch, 1);
    log_batch_destroy(salvage->batch);
    salvage->batch = log_batch_create();
}

static void require_same_reading(bool is_same, uint64_t group_id)
{
    if (!is_same) {
        fatal_stop(FATAL_STORAGE,
                   "group %" PRIu64 " could be read only once; copy the directory to a sound disk",
                   group_id);
    }
}

static void copy_rows(struct salvage *salvage, uint64_t group_id)
{
    struct engine *engine = salvage->sources->state;
    size_t error_count = salvage->sources->count_errors(engine);
    struct state_load load = {.group_id = group_id};
    struct engine_cursor *cut = state_store_cut_written(engine, group_id);
    struct slice key;
    struct slice value;
    while (engine->ops->next(cut, &key, &value)) {
        state_load_add(&load, (struct state_row){slice_skip(key, STATE_KEY_PREFIX_BYTES), value});
        if (state_load_get_bytes(&load) >= WRITE_BYTES) {
            state_load_write(&load, salvage->target->state);
        }
    }
    state_load_write(&load, salvage->target->state);
    engine->ops->close_cursor(cut);
    require_same_reading(salvage->sources->count_errors(engine) == error_count, group_id);
}

struct copying {
    struct salvage *salvage;
    const struct extent *extent;
    struct raft_entries run;
    size_t run_bytes;
    bool is_done;
};

static bool copy_entry(void *context, struct raft_entry *entry)
{
    struct copying *copying = context;
    struct raft_entries *run = &copying->run;
    VECTOR_PUSH(run, raft_entry_retain(entry));
    copying->run_bytes += entry->body_size;
    copying->is_done = entry->index == copying->extent->last.index;
    if (copying->is_done || copying->run_bytes >= LOG_FULL_RUN_BYTES ||
        run->count == LOG_FULL_RUN_ENTRIES) {
        struct buffer encoded = {0};
        raft_run_encode(run->items, run->count, &encoded);
        log_batch_append_run(copying->salvage->batch, copying->extent->log, run->items[0]->index,
                             buffer_slice(&encoded));
        buffer_free(&encoded);
        raft_entries_free(run);
        copying->run_bytes = 0;
    }
    if (log_batch_get_bytes(copying->salvage->batch) >= WRITE_BYTES) {
        write_batch(copying->salvage);
    }
    return !copying->is_done;
}

static void copy_entries(struct salvage *salvage, const struct extent *extent)
{
    struct copying copying = {.salvage = salvage, .extent = extent};
    if (extent->floor_index <= extent->last.index) {
        (void)stored_entries_check(extent->from.store, extent->log, extent->floor_index, copy_entry,
                                   &copying);
        require_same_reading(copying.is_done, extent->log.group_id);
    }
}

static uint64_t find_commit_index(const struct extent *extent)
{
    return MAX(extent->base.index, MIN(extent->from.hard_state.commit_index, extent->last.index));
}

static void put_records(struct salvage *salvage, const struct extent *extent)
{
    struct arena arena = {0};
    uint64_t group_id = extent->log.group_id;
    Flotilla__Disk__V1__LogBase base = FLOTILLA__DISK__V1__LOG_BASE__INIT;
    base.index = extent->base.index;
    base.term = extent->base.term;
    base.chain = extent->base.chain;
    base.clock_ms = extent->base.clock_ms;
    base.configuration = raft_config_to_message(extent->config, &arena);
    Flotilla__Disk__V1__ReplicaRecord record = FLOTILLA__DISK__V1__REPLICA_RECORD__INIT;
    record.origin = extent->from.record->origin;
    record.replica_id = extent->from.record->replica_id;
    record.log_base = &base;
    record.floor_index = extent->floor_index;
    log_batch_put_record(salvage->batch, LOG_RECORD_REPLICA, group_id,
                         message_pack(&record.base, &arena));

    Flotilla__Disk__V1__HardState state = FLOTILLA__DISK__V1__HARD_STATE__INIT;
    state.term = MAX(MAX(extent->from.hard_state.term, extent->last.term), 1);
    state.commit_index = find_commit_index(extent);
    state.marked = true;
    log_batch_put_record(salvage->batch, LOG_RECORD_HARD_STATE, group_id,
                         message_pack(&state.base, &arena));
    salvaged_put_record(salvage->batch, record.origin, salvage->first_new_id);
    arena_free(&arena);
}

static struct salvage_outcome copy_group(struct salvage *salvage, const struct trace *trace)
{
    struct extent extent = choose(salvage, trace);
    struct salvage_outcome outcome = {trace->group_id, extent.is_found, extent.last.term,
                                      extent.last.index, find_commit_index(&extent)};
    /* Every node has a replica of the catalog, and one that it made itself would vote. */
    if (!extent.is_found && trace->group_id == CATALOG_GROUP_ID) {
        extent = extent_make_empty(find_catalog(salvage));
    }
    if (extent.is_found) {
        if (extent.base.index > 0) {
            copy_rows(salvage, trace->group_id);
        }
        copy_entries(salvage, &extent);
        put_records(salvage, &extent);
    }
    free(extent.config);
    return outcome;
}

static void copy_groups(struct salvage *salvage, salvage_outcomes *outcomes)
{
    const struct salvage_target *target = salvage->target;
    salvage->log = log_store_create_after(target->log, target->write_number);
    salvage->batch = log_batch_create();
    for (const struct trace *trace = salvage->traces; trace != NULL; trace = trace->hh.next) {
        if (!trace->is_removed) {
            VECTOR_PUSH(outcomes, copy_group(salvage, trace));
        }
    }
    write_batch(salvage);
    target->state->ops->flush(target->state);
    log_batch_destroy(salvage->batch);
    log_store_close(salvage->log);
}

uint64_t salvage_copy(const struct salvage_sources *sources, const struct salvage_target *target,
                      salvage_outcomes *outcomes)
{
    struct salvage salvage = {.sources = sources, .target = target};
    find_groups(&salvage);
    const struct remains *catalog = find_catalog(&salvage);
    if (catalog != NULL) {
        salvage.first_new_id = find_first_new_id(&salvage, catalog);
        copy_groups(&salvage, outcomes);
    }
    for (size_t i = 0; i < sources->log_count; i++) {
        log_store_close(salvage.readings[i]);
    }
    HASH_CLEAR(hh, salvage.traces);
    arena_free(&salvage.arena);
    return salvage.last_number;
}
