/* Creates, loads, halts and frees replicas, and encodes their records. */
#include <inttypes.h>

#include "base/assert.h"
#include "base/fatal.h"
#include "base/message.h"
#include "groups/host/applied_position.h"
#include "groups/host/parts.h"
#include "groups/host/replica.h"
#include "groups/host/stored_records.h"
#include "groups/machines/stored_entries.h"

static _Noreturn void stop_for_damage(uint64_t group_id, const char *what)
{
    fatal_stop(FATAL_DAMAGED, "group %" PRIu64 " is damaged on this node: %s", group_id, what);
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

/* Fills in the rest of `options`. */
static void create_core(struct replica *replica, struct raft_options options,
                        const Flotilla__Disk__V1__Configuration *at_base)
{
    struct host *host = replica->host;
    struct raft_config *config = raft_config_from_message(at_base);
    ASSERT(config != NULL);
    options.tuning = &host->tuning->raft;
    options.replica_id = replica->id;
    options.seed = host->platform->random(host->platform);
    options.config = config;
    replica->raft = raft_create(&options);
    free(config);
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
    for (size_t i = 0; i < raft_get_status(replica->raft).member_count; i++) {
        const struct peer *peer =
            peers_find(host, raft_get_member(replica->raft, i).member.node_id);
        if (peer != NULL && peer->silent) {
            raft_report_node(replica->raft, host->now_ms, peer->node_id, RAFT_NODE_SILENT,
                             peer->heard_ms);
        }
    }
    replica->applied.summary.deadline_ms = MACHINE_NO_DEADLINE;
    buffer_assign(&replica->applier.settings, slice_from_field(origin->settings));
    state_queue_add(host, (struct step){.kind = STEP_OPEN, .replica = replica});
    replica_stir(replica);
}

void replica_store_record(struct replica *replica, const struct raft_base *base)
{
    struct arena arena = {0};
    Flotilla__Disk__V1__GroupOrigin *origin = message_unpack(
        &flotilla__disk__v1__group_origin__descriptor, buffer_slice(&replica->origin), &arena);
    ASSERT(origin != NULL);

    Flotilla__Disk__V1__LogBase log_base = FLOTILLA__DISK__V1__LOG_BASE__INIT;
    log_base.index = base->index;
    log_base.term = base->term;
    log_base.chain = base->chain;
    log_base.clock_ms = base->clock_ms;
    log_base.configuration =
        raft_config_to_message(raft_get_config_at(replica->raft, base->index), &arena);

    Flotilla__Disk__V1__ReplicaRecord record = FLOTILLA__DISK__V1__REPLICA_RECORD__INIT;
    record.origin = origin;
    record.replica_id = replica->id;
    record.log_base = &log_base;
    record.floor_index = replica->floor_index;
    log_writes_put_record(replica, LOG_RECORD_REPLICA, &record.base);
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

void replica_create(struct host *host, struct group *group,
                    const Flotilla__Disk__V1__GroupOrigin *origin, uint64_t replica_id)
{
    struct replica *replica = add_replica(host, group, replica_id, origin->kind);
    message_append(&origin->base, &replica->origin);
    struct raft_options options = {
        .hard_state = {.term = 1, .voted_for = origin->members[0]->replica_id},
    };
    Flotilla__Disk__V1__Configuration first = raft_config_describe_origin(origin);
    create_core(replica, options, &first);
    replica_store_record(replica, &options.base);
    log_writes_put_hard_state(replica, &options.hard_state);
    /* Were it to lead before its record is durable, a crash would let it lead term 1 twice. */
    if (replica_id == options.hard_state.voted_for) {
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
                    (struct stored_hard_state){
                        group_id, {state->term, state->voted_for_replica_id, state->commit_index}});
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
    if (!raft_restore_entry(replica->raft, entry) ||
        (entry->index == replica->applied.entry.index &&
         entry->chain != replica->applied.entry.chain)) {
        stop_for_damage(replica->group->id, "its log does not join on to its base or its state");
    }
    return true;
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
    const Flotilla__Disk__V1__LogBase *base = record->log_base;
    if (!stored_replica_is_sound(record, group_id, host->options.node_id)) {
        stop_for_damage(group_id, "its record is incomplete or contradicts itself");
    }
    struct group *group = group_find_or_add(host, group_id);
    group->lineage = (struct lineage){origin->lineage->cluster_id, origin->lineage->epoch};
    struct replica *replica = add_replica(host, group, record->replica_id, origin->kind);
    message_append(&origin->base, &replica->origin);
    replica->floor_index = record->floor_index;

    struct state_view *view = state_view_open(host->state_queue.worker.store, group_id);
    struct raft_base applied = applied_position_load(view);
    state_view_close(view);
    if (applied.index < base->index) {
        stop_for_damage(group_id, "its state is older than the start of its log");
    }
    replica->handed = (struct position){applied.term, applied.index};
    replica->applied.entry = applied;

    struct raft_options options = {
        .base = {base->index, base->term, base->chain, base->clock_ms},
        .hard_state = take_hard_state(loading, group_id),
        .applied_index = applied.index,
    };
    replica->stored_commit_index = options.hard_state.commit_index;
    create_core(replica, options, base->configuration);
    stored_entries_visit(host->options.log_store, replica->log, base->index + 1, restore_entry,
                         replica);
    start(replica, origin);
}

/* The replica stays halted until the catalog, replaying, removes its group again. */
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
    VECTOR_FREE(&loading.hard_states);
    arena_free(&loading.arena);
}

/* ---- Ending ---- */

void replica_halt(struct replica *replica)
{
    if (replica->raft == NULL) {
        return;
    }
    raft_destroy(replica->raft);
    replica->raft = NULL;
    timers_cancel(&replica->host->timers, &replica->timer);
    if (replica->stirred) {
        replica->stirred = false;
        TAILQ_REMOVE(&replica->host->stirred, replica, stirred_link);
    }
    tasks_end_all(replica);
}

void replica_free(struct replica *replica)
{
    ASSERT(replica->raft == NULL);
    replica->group->replica = NULL;
    buffer_free(&replica->origin);
    free(replica->hashes);
    free(replica);
}
