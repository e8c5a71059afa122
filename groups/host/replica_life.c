/* Creates, loads, halts and frees replicas, and encodes their records. */
#include <inttypes.h>

#include "base/assert.h"
#include "base/fatal.h"
#include "base/message.h"
#include "groups/host/applied_position.h"
#include "groups/host/filling.h"
#include "groups/host/parts.h"
#include "groups/host/replica.h"
#include "groups/host/scrub/quarantine.h"
#include "groups/host/snapshots/install.h"
#include "groups/host/stored_records.h"
#include "groups/machines/stored_entries.h"
#include "groups/raft/ancestry.h"

static _Noreturn void stop_for_damage(uint64_t group_id, const char *what)
{
    fatal_stop(FATAL_DAMAGED, "group %" PRIu64 " is damaged on this node: %s", group_id, what);
}

void replica_require_version(const struct replica *replica, const struct raft_entry *entry)
{
    if (entry->payload_version > replica->host->options.payload_version) {
        fatal_stop(FATAL_VERSION, "group %" PRIu64 ": entry %" PRIu64 " needs a later version",
                   replica->log.group_id, entry->index);
    }
}

static struct replica *add_replica(struct host *host, struct group *group, uint64_t replica_id,
                                   Flotilla__Disk__V1__GroupKind kind)
{
    if (group->replica != NULL) {
        stop_for_damage(group->id, "it has both a record and a tombstone");
    }
    const struct machine_type *type = host->options.find_machine(kind);
    if (type == NULL) {
        fatal_stop(FATAL_VERSION, "group %" PRIu64 " is of a kind that needs a later version",
                   group->id);
    }
    struct replica *replica = ALLOC(struct replica);
    replica->host = host;
    replica->group = group;
    replica->id = replica_id;
    replica->kind = kind;
    replica->log = (struct log_id){group->id, type->reads_own_log};
    replica->timer.fire = replica_take_timer;
    replica->floor_index = 1;
    tasks_init(&replica->tasks);
    applier_init(&replica->applier, type, replica->log);
    group->replica = replica;
    return replica;
}

void replica_keep_origin(struct replica *replica, const Flotilla__Disk__V1__GroupOrigin *origin)
{
    buffer_clear(&replica->origin);
    message_append(&origin->base, &replica->origin);
    replica->recovery_count = origin->recovery_count;
    replica->lineage_start = ancestry_get_start(origin);
    replica->parent_group_id = origin->parent_group_id;
    replica->replicated = origin->policy == FLOTILLA__DISK__V1__POLICY__POLICY_REPLICATED;
}

Flotilla__Disk__V1__GroupOrigin *replica_unpack_origin(const struct replica *replica,
                                                       struct arena *arena)
{
    Flotilla__Disk__V1__GroupOrigin *origin = message_unpack(
        &flotilla__disk__v1__group_origin__descriptor, buffer_slice(&replica->origin), arena);
    ASSERT(origin != NULL);
    return origin;
}

static struct raft_base read_base(const Flotilla__Disk__V1__LogBase *base)
{
    return (struct raft_base){base->index, base->term, base->chain, base->clock_ms};
}

static bool is_empty_at(const struct replica *replica, const Flotilla__Disk__V1__LogBase *base)
{
    return replica->parent_group_id != 0 && base->index == 0;
}

static void create_core(struct replica *replica, const Flotilla__Disk__V1__LogBase *base,
                        struct raft_hard_state hard_state, struct raft_base applied)
{
    struct host *host = replica->host;
    struct raft_config *config = raft_config_from_message(base->configuration);
    ASSERT(config != NULL);
    struct raft_options options = {
        .tuning = &host->tuning->raft,
        .replica_id = replica->id,
        .seed = host->platform->random(host->platform),
        .config = config,
        .base = read_base(base),
        .hard_state = hard_state,
        .applied_index = applied.index,
        .empty = is_empty_at(replica, base),
        .replicated = replica->replicated,
        .lineage_start = replica->lineage_start,
        .frozen = replica->frozen,
    };
    replica->empty = options.empty;
    replica->opened = false;
    replica->news_number = host->peers.news_number;
    replica->stored_commit_index = hard_state.commit_index;
    replica->handed = (struct position){applied.term, applied.index};
    replica->applied =
        (struct state_mark){.entry = applied, .summary.deadline_ms = MACHINE_NO_DEADLINE};
    trims_reset(replica, &options.base);
    replica->raft = raft_create(&options);
    free(config);
}

static void open_machine(struct replica *replica, const Flotilla__Disk__V1__GroupOrigin *origin)
{
    buffer_assign(&replica->applier.settings, slice_from_field(origin->settings));
    state_queue_add(replica->host, (struct step){.kind = STEP_OPEN, .replica = replica});
}

static void start(struct replica *replica, const Flotilla__Disk__V1__GroupOrigin *origin)
{
    struct host *host = replica->host;
    if (!raft_start(replica->raft, host->now_ms)) {
        stop_for_damage(origin->id, "its log ends before entries that it had committed");
    }
    if (host->handing_over) {
        raft_stop_campaigning(replica->raft);
    }
    replica_adopt_config(replica);
    if (!replica->empty) {
        open_machine(replica, origin);
    }
    replica_stir(replica);
}

void replica_restart(struct replica *replica, const Flotilla__Disk__V1__LogBase *base,
                     struct raft_hard_state hard_state)
{
    struct arena arena = {0};
    create_core(replica, base, hard_state, read_base(base));
    start(replica, replica_unpack_origin(replica, &arena));
    arena_free(&arena);
}

Flotilla__Disk__V1__LogBase *replica_describe_base(const struct replica *replica,
                                                   const struct raft_base *base,
                                                   struct arena *arena)
{
    Flotilla__Disk__V1__LogBase *described =
        message_create(&flotilla__disk__v1__log_base__descriptor, arena);
    described->index = base->index;
    described->term = base->term;
    described->chain = base->chain;
    described->clock_ms = base->clock_ms;
    described->configuration =
        raft_config_to_message(raft_get_config_at(replica->raft, base->index), arena);
    return described;
}

void replica_store_record(struct replica *replica, const Flotilla__Disk__V1__LogBase *base,
                          struct slice installing)
{
    struct arena arena = {0};
    Flotilla__Disk__V1__ReplicaRecord record = FLOTILLA__DISK__V1__REPLICA_RECORD__INIT;
    record.origin = replica_unpack_origin(replica, &arena);
    record.replica_id = replica->id;
    record.log_base = (Flotilla__Disk__V1__LogBase *)base;
    record.floor_index = replica->floor_index;
    record.installing = slice_to_field(installing);
    record.quarantine = quarantine_describe(replica);
    record.copied_from_replica_id = replica->copied_from_id;
    Flotilla__Disk__V1__Freeze freeze = FLOTILLA__DISK__V1__FREEZE__INIT;
    freeze.attempt = replica->freeze_attempt;
    freeze.new_epoch = replica->freeze_new_epoch;
    record.freeze = replica->frozen ? &freeze : NULL;
    log_writes_put_record(replica, LOG_RECORD_REPLICA, &record.base);
    arena_free(&arena);
}

void replica_store_record_anew(struct replica *replica)
{
    struct arena arena = {0};
    replica_store_record(replica, replica_describe_base(replica, &replica->trim.base, &arena),
                         SLICE_EMPTY);
    arena_free(&arena);
}

static void lead_first_term(struct replica *replica, uint64_t unused)
{
    (void)unused;
    if (replica->raft != NULL) {
        raft_lead_first_term(replica->raft, replica->host->now_ms);
        replica_stir(replica);
    }
}

static void begin_filling(struct replica *replica, uint64_t unused)
{
    (void)unused;
    if (replica->raft != NULL && replica->empty) {
        filling_begin(replica);
    }
}

void replica_create(struct host *host, struct group *group,
                    const Flotilla__Disk__V1__GroupOrigin *origin, uint64_t replica_id)
{
    struct replica *replica = add_replica(host, group, replica_id, origin->kind);
    replica_keep_origin(replica, origin);
    struct raft_hard_state hard_state = {.term = 1, .voted_for = origin->members[0]->replica_id};
    Flotilla__Disk__V1__Configuration first = raft_config_describe_origin(origin);
    Flotilla__Disk__V1__LogBase base = FLOTILLA__DISK__V1__LOG_BASE__INIT;
    base.configuration = &first;
    create_core(replica, &base, hard_state, read_base(&base));
    replica_store_record(replica, &base, SLICE_EMPTY);
    log_writes_put_hard_state(replica, &hard_state);
    /* Before its record is durable, a crash would leave rows that belong to no replica, or let it
     * lead term 1 twice. */
    if (replica->empty) {
        log_writes_when_durable(replica, begin_filling, 0);
    } else if (replica_id == hard_state.voted_for) {
        log_writes_when_durable(replica, lead_first_term, 0);
    }

    start(replica, origin);
}

/* ---- Loading ---- */

struct stored_hard_state {
    uint64_t group_id;
    struct raft_hard_state state;
};

struct loading {
    struct host *host;
    struct arena arena;
    /* In order of group id, as the replica records then come. */
    VECTOR(struct stored_hard_state) hard_states;
    size_t next_hard_state;
};

/* NULL if the record is another loop's. */
static void *unpack_record(struct loading *loading, const ProtobufCMessageDescriptor *type,
                           uint64_t group_id, struct slice bytes)
{
    if (host_find_loop(loading->host, group_id) != loading->host->options.loop) {
        return NULL;
    }
    arena_reset(&loading->arena);
    void *record = message_unpack(type, bytes, &loading->arena);
    if (record == NULL) {
        stop_for_damage(group_id, "a record cannot be read");
    }
    return record;
}

static void load_hard_state(void *context, uint64_t group_id, struct slice bytes)
{
    struct loading *loading = context;
    const Flotilla__Disk__V1__HardState *state =
        unpack_record(loading, &flotilla__disk__v1__hard_state__descriptor, group_id, bytes);
    if (state != NULL) {
        VECTOR_PUSH(&loading->hard_states,
                    (struct stored_hard_state){group_id,
                                               {state->term, state->voted_for_replica_id,
                                                state->commit_index, state->marked}});
    }
}

static struct raft_hard_state take_hard_state(struct loading *loading, uint64_t group_id)
{
    size_t next = loading->next_hard_state++;
    if (next == loading->hard_states.count ||
        loading->hard_states.items[next].group_id != group_id) {
        stop_for_damage(group_id, "its term and vote are missing");
    }
    return loading->hard_states.items[next].state;
}

static bool restore_entry(void *context, struct raft_entry *entry)
{
    struct replica *replica = context;
    replica_require_version(replica, entry);
    if (entry->index <= replica->applied.entry.index) {
        replica->applied.applied_bytes += raft_entry_get_bytes(entry);
    }
    if (!raft_restore_entry(replica->raft, entry) ||
        (entry->index == replica->applied.entry.index &&
         entry->chain != replica->applied.entry.chain)) {
        stop_for_damage(replica->group->id, "its log does not join on to its base or its state");
    }
    return true;
}

static struct raft_base load_applied(const struct host *host, uint64_t group_id)
{
    struct state_view *view = state_view_open(host->state_queue.worker.store, group_id);
    struct raft_base applied = applied_position_load(view);
    state_view_close(view);
    return applied;
}

static void restore_core(struct replica *replica, const Flotilla__Disk__V1__LogBase *base,
                         struct raft_hard_state hard_state)
{
    struct host *host = replica->host;
    if (is_empty_at(replica, base)) {
        create_core(replica, base, hard_state, read_base(base));
        filling_begin(replica);
        return;
    }
    struct raft_base applied = load_applied(host, replica->group->id);
    if (applied.index < base->index) {
        stop_for_damage(replica->group->id, "its state is older than the start of its log");
    }
    if (applied.index == base->index && applied.chain != base->chain) {
        stop_for_damage(replica->group->id, "its log does not join on to its state");
    }
    create_core(replica, base, hard_state, applied);
    stored_entries_visit(host->options.log_store, replica->log, base->index + 1, restore_entry,
                         replica);
}

static void load_replica(void *context, uint64_t group_id, struct slice bytes)
{
    struct loading *loading = context;
    struct host *host = loading->host;
    const Flotilla__Disk__V1__ReplicaRecord *record =
        unpack_record(loading, &flotilla__disk__v1__replica_record__descriptor, group_id, bytes);
    if (record == NULL) {
        return;
    }
    const Flotilla__Disk__V1__GroupOrigin *origin = record->origin;
    if (!stored_replica_is_sound(record, group_id, host->options.node_id)) {
        stop_for_damage(group_id, "its record is incomplete or contradicts itself");
    }
    struct group *group = group_find_or_add(host, group_id);
    group_learn_lineage(group, origin);
    struct replica *replica = add_replica(host, group, record->replica_id, origin->kind);
    replica_keep_origin(replica, origin);
    replica->floor_index = record->floor_index;
    replica->copied_from_id = record->copied_from_replica_id;
    replica->frozen = record->freeze != NULL;
    replica->freeze_attempt = replica->frozen ? record->freeze->attempt : 0;
    replica->freeze_new_epoch = replica->frozen ? record->freeze->new_epoch : 0;

    struct raft_hard_state hard_state = take_hard_state(loading, group_id);
    if (record->quarantine != NULL) {
        quarantine_resume(replica, record->quarantine, hard_state);
        /* Only the catalog knows the keys and addresses of the peers that can rebuild it. */
        if (group_id == CATALOG_GROUP_ID) {
            open_machine(replica, origin);
        }
    } else if (record->installing.len == 0) {
        restore_core(replica, record->log_base, hard_state);
        start(replica, origin);
    } else if (!install_redo(replica, slice_from_field(record->installing), hard_state)) {
        stop_for_damage(group_id, "its record names a snapshot that makes no sense");
    }
}

/* The replica stays halted until the catalog, replaying, removes it again. */
static void load_tombstone(void *context, uint64_t group_id, struct slice bytes)
{
    struct loading *loading = context;
    const Flotilla__Disk__V1__Tombstone *tombstone =
        unpack_record(loading, &flotilla__disk__v1__tombstone__descriptor, group_id, bytes);
    if (tombstone != NULL) {
        add_replica(loading->host, group_find_or_add(loading->host, group_id),
                    tombstone->replica_id, tombstone->kind);
    }
}

/* The catalog stores its first contents as it opens, which is before its record is durable. */
static bool is_unstarted_catalog(const struct host *host, uint64_t group_id)
{
    return group_id == CATALOG_GROUP_ID && load_applied(host, group_id).index == 0;
}

/* A state that was set back may hold a group that was removed, and a new replica would inherit it.
 */
static void require_owned_rows(const struct host *host)
{
    uint64_t id = state_store_find_group(host->options.state_engine, 1);
    while (id != 0) {
        if (host_find_loop(host, id) == host->options.loop && group_find(host, id) == NULL &&
            !is_unstarted_catalog(host, id)) {
            stop_for_damage(id, "it has a state, and no record in the log");
        }
        do {
            id++;
        } while (host_find_loop(host, id) != host->options.loop);
        id = state_store_find_group(host->options.state_engine, id);
    }
}

void replica_load_all(struct host *host)
{
    struct log_store *store = host->options.log_store;
    struct loading loading = {.host = host};
    log_store_visit_records(store, LOG_RECORD_HARD_STATE, load_hard_state, &loading);
    log_store_visit_records(store, LOG_RECORD_REPLICA, load_replica, &loading);
    log_store_visit_records(store, LOG_RECORD_TOMBSTONE, load_tombstone, &loading);
    if (loading.next_hard_state < loading.hard_states.count) {
        stop_for_damage(loading.hard_states.items[loading.next_hard_state].group_id,
                        "its record is missing");
    }
    require_owned_rows(host);
    VECTOR_FREE(&loading.hard_states);
    arena_free(&loading.arena);
    snapshots_sort_spools(host);
}

/* ---- Ending ---- */

/* The log already has, or is about to have, every entry that the core has acknowledged. */
static void clear_mark(struct replica *replica)
{
    struct raft_status status = raft_get_status(replica->raft);
    if (status.marked && !status.suspended) {
        log_writes_put_hard_state(replica,
                                  &(struct raft_hard_state){status.term, status.voted_for,
                                                            replica->stored_commit_index, false});
    }
}

void replica_halt(struct replica *replica)
{
    if (replica->raft == NULL) {
        return;
    }
    clear_mark(replica);
    raft_destroy(replica->raft);
    replica->raft = NULL;
    timers_cancel(&replica->host->timers, &replica->timer);
    pacing_forget(replica);
    if (replica->stirred) {
        replica->stirred = false;
        TAILQ_REMOVE(&replica->host->stirred, replica, stirred_link);
    }
    scrub_stop(replica);
    tasks_end_all(replica);
    activity_review(replica);
}

void replica_free(struct replica *replica)
{
    ASSERT(replica->raft == NULL);
    trims_reset(replica, &(struct raft_base){0});
    timers_cancel(&replica->host->timers, &replica->activity.timer);
    quarantine_end(replica);
    replica->group->replica = NULL;
    buffer_free(&replica->origin);
    free(replica->hashes);
    free(replica);
}
