/* Gathers the records by group, and then reads each group's parts in attempts of their own. */
#include "server/inspect/stored_replicas.h"

#include <inttypes.h>

#include "base/containers.h"
#include "base/message.h"
#include "groups/host/applied_position.h"
#include "groups/host/applier.h"
#include "groups/host/inspection.h"
#include "groups/host/stored_records.h"
#include "groups/machines/catalog/catalog_store.h"
#include "groups/machines/stored_entries.h"

struct stored_replica {
    uint64_t group_id;
    struct slice records[LOG_RECORD_TOMBSTONE + 1]; /* By kind; without data if there is none. */
    const Flotilla__Disk__V1__ReplicaRecord *record;
    struct raft_base applied;
    struct raft_base last; /* Of the entries read so far, or the base. */
    struct raft_config *config;
    Flotilla__Disk__V1__InspectedReplica *shown;
    UT_hash_handle hh;
};

enum { MAX_NOTES = 4 };

static void add_note(const struct stored_replica *replica, const char *note)
{
    replica->shown->notes[replica->shown->n_notes++] = (char *)note;
}

/* ---- Records ---- */

struct gathering {
    struct arena *arena;
    enum log_record_kind kind;
    struct stored_replica *replicas; /* By group id. */
};

static void gather_record(void *context, uint64_t group_id, struct slice record)
{
    struct gathering *gathering = context;
    struct stored_replica *replica = NULL;
    HASH_FIND_U64(gathering->replicas, &group_id, replica);
    if (replica == NULL) {
        replica = ARENA_NEW(gathering->arena, struct stored_replica);
        replica->group_id = group_id;
        HASH_ADD_U64(gathering->replicas, group_id, replica);
    }
    replica->records[gathering->kind] = arena_copy(gathering->arena, record);
}

static void gather_records(struct inspector *inspector, void *context)
{
    struct gathering *gathering = context;
    log_store_visit_records(inspector->log_store, gathering->kind, gather_record, gathering);
}

static void *unpack(struct inspector *inspector, const struct stored_replica *replica,
                    enum log_record_kind kind, const ProtobufCMessageDescriptor *type)
{
    struct slice bytes = replica->records[kind];
    void *record = bytes.size > 0 ? message_unpack(type, bytes, inspector->arena) : NULL;
    if (record == NULL) {
        fatal_stop(FATAL_DAMAGED, "its %s is %s", type->short_name,
                   bytes.size > 0 ? "unreadable" : "missing");
    }
    return record;
}

static void read_tombstone(struct inspector *inspector, void *context)
{
    const struct stored_replica *replica = context;
    const Flotilla__Disk__V1__Tombstone *tombstone = unpack(
        inspector, replica, LOG_RECORD_TOMBSTONE, &flotilla__disk__v1__tombstone__descriptor);
    replica->shown->replica_id = tombstone->replica_id;
    replica->shown->kind = tombstone->kind;
    add_note(replica, "removed");
}

static void read_hard_state(struct inspector *inspector, void *context)
{
    const struct stored_replica *replica = context;
    const Flotilla__Disk__V1__HardState *state = unpack(
        inspector, replica, LOG_RECORD_HARD_STATE, &flotilla__disk__v1__hard_state__descriptor);
    replica->shown->term = state->term;
    replica->shown->voted_for_replica_id = state->voted_for_replica_id;
    replica->shown->commit_index = state->commit_index;
    if (state->marked) {
        add_note(replica, "marked");
    }
}

/* Without a stamp, the node is taken to be the one that the record says. */
static uint64_t find_node_id(const struct inspector *inspector,
                             const Flotilla__Disk__V1__ReplicaRecord *record)
{
    if (inspector->admission != NULL) {
        return inspector->admission->node_id;
    }
    const Flotilla__Disk__V1__Configuration *config =
        record->log_base != NULL ? record->log_base->configuration : NULL;
    for (size_t i = 0; config != NULL && i < config->n_members; i++) {
        if (config->members[i]->replica_id == record->replica_id) {
            return config->members[i]->node_id;
        }
    }
    return 0;
}

static void read_record(struct inspector *inspector, void *context)
{
    struct stored_replica *replica = context;
    const Flotilla__Disk__V1__ReplicaRecord *record = unpack(
        inspector, replica, LOG_RECORD_REPLICA, &flotilla__disk__v1__replica_record__descriptor);
    if (!stored_replica_is_sound(record, replica->group_id, find_node_id(inspector, record))) {
        fatal_stop(FATAL_DAMAGED, "its record is incomplete or contradicts itself");
    }
    if (machine_find_type(record->origin->kind) == NULL) {
        fatal_stop(FATAL_VERSION, "it is of a kind that needs a later version");
    }
    const Flotilla__Disk__V1__LogBase *base = record->log_base;
    replica->record = record;
    replica->last = (struct raft_base){base->index, base->term, base->chain, base->clock_ms};
    replica->config = raft_config_from_message(base->configuration);
    replica->shown->kind = record->origin->kind;
    replica->shown->lineage = record->origin->lineage;
    replica->shown->replica_id = record->replica_id;
    replica->shown->first_index = record->floor_index;
    if (record->quarantine != NULL) {
        add_note(replica, "quarantined");
        inspector_note(inspector, FATAL_DAMAGED, replica->group_id,
                       "a scrub found it damaged, and it waits to be rebuilt");
    }
}

/* ---- State and log ---- */

static void read_state(struct inspector *inspector, void *context)
{
    struct stored_replica *replica = context;
    struct state_store *store = state_store_create(inspector->state_engine, 0);
    struct state_view *view = state_view_open(store, replica->group_id);
    replica->applied = applied_position_load(view);
    state_view_close(view);
    state_store_destroy(store);

    /* The engine checks each block as it is read. */
    struct engine_cursor *cut = state_store_cut_written(inspector->state_engine, replica->group_id);
    (void)inspection_hash_rows(cut, SIZE_MAX, &(uint64_t){0});
    cut->engine->ops->close_cursor(cut);

    const Flotilla__Disk__V1__LogBase *base = replica->record->log_base;
    if (replica->applied.index < base->index ||
        (replica->applied.index == base->index && replica->applied.chain != base->chain)) {
        fatal_stop(FATAL_DAMAGED, "its state does not reach the start of its log");
    }
}

static struct log_id get_log(const struct stored_replica *replica)
{
    return (struct log_id){replica->group_id,
                           machine_find_type(replica->record->origin->kind)->reads_own_log};
}

/* As a start would. Nothing is written down. */
static void open_machine(struct inspector *inspector, void *context)
{
    const struct stored_replica *replica = context;
    const Flotilla__Disk__V1__GroupOrigin *origin = replica->record->origin;
    struct state_worker worker;
    struct applier applier;
    state_worker_init(&worker, state_store_create(inspector->state_engine, 0),
                      inspector->log_store);
    applier_init(&applier, machine_find_type(origin->kind), get_log(replica));
    buffer_assign(&applier.settings, slice_from_field(origin->settings));
    applier_open(&applier, &worker);
    applier_close(&applier);
    state_worker_free(&worker);
}

struct log_reading {
    struct stored_replica *replica;
    uint64_t next_index;
    bool is_broken;
};

static bool joins_on(const struct stored_replica *replica, const struct raft_entry *entry)
{
    const struct raft_base *last = &replica->last;
    return (entry->index != last->index || entry->chain == last->chain) &&
           (entry->index != last->index + 1 || entry->previous_chain == last->chain) &&
           (entry->index != replica->applied.index || entry->chain == replica->applied.chain);
}

static bool pass_entry(void *context, struct raft_entry *entry)
{
    struct log_reading *reading = context;
    struct stored_replica *replica = reading->replica;
    bool is_after_base = entry->index > replica->last.index;
    reading->is_broken = !joins_on(replica, entry);
    if (!reading->is_broken && is_after_base && entry->kind == RAFT_ENTRY_CONFIG) {
        struct raft_config *config = raft_config_from_entry(entry);
        reading->is_broken = config == NULL;
        if (config != NULL) {
            free(replica->config);
            replica->config = config;
        }
    }
    if (!reading->is_broken && is_after_base) {
        replica->last = (struct raft_base){entry->index, entry->term, entry->chain, 0};
    }
    reading->next_index += !reading->is_broken;
    return !reading->is_broken;
}

static void read_log(struct inspector *inspector, void *context)
{
    struct stored_replica *replica = context;
    struct log_id log = get_log(replica);
    struct log_reading reading = {replica, replica->record->floor_index, false};
    enum stored_entries_outcome outcome =
        stored_entries_check(inspector->log_store, log, reading.next_index, pass_entry, &reading);
    if (outcome == STORED_ENTRIES_LATER_VERSION) {
        fatal_stop(FATAL_VERSION, "entry %" PRIu64 " needs a later version", reading.next_index);
    }
    uint64_t needed_index = MAX(replica->shown->commit_index, replica->record->log_base->index);
    if (outcome != STORED_ENTRIES_READ || reading.is_broken ||
        reading.next_index <= MAX(needed_index, replica->applied.index)) {
        fatal_stop(FATAL_DAMAGED, "entry %" PRIu64 " is damaged or missing", reading.next_index);
    }
}

static void describe_position(struct inspector *inspector, struct stored_replica *replica)
{
    Flotilla__Disk__V1__InspectedReplica *shown = replica->shown;
    shown->last_index = replica->last.index;
    shown->last_term = replica->last.term;
    shown->applied_index = replica->applied.index;
    shown->commit_index = MAX(shown->commit_index, replica->record->log_base->index);
    shown->commit_index = MAX(shown->commit_index, replica->applied.index);
    shown->n_members = replica->config->member_count;
    shown->members =
        ARENA_ARRAY(inspector->arena, Flotilla__Disk__V1__InspectedMember *, shown->n_members);
    for (size_t i = 0; i < shown->n_members; i++) {
        shown->members[i] =
            message_create(&flotilla__disk__v1__inspected_member__descriptor, inspector->arena);
        shown->members[i]->replica_id = replica->config->members[i].replica_id;
        shown->members[i]->node_id = replica->config->members[i].node_id;
        shown->members[i]->voter = replica->config->members[i].voter;
    }
    free(replica->config);
}

static void read_replica(struct inspector *inspector, struct stored_replica *replica)
{
    uint64_t id = replica->group_id;
    if (replica->records[LOG_RECORD_TOMBSTONE].size > 0) {
        inspector_try(inspector, id, read_tombstone, replica);
        return;
    }
    inspector_try(inspector, id, read_hard_state, replica);
    if (!inspector_try(inspector, id, read_record, replica)) {
        return;
    }
    /* A start makes the state of these two anew. */
    const Flotilla__Disk__V1__ReplicaRecord *record = replica->record;
    if (record->installing.len > 0) {
        add_note(replica, "installing");
    } else if (record->origin->parent_group_id != 0 && record->log_base->index == 0) {
        add_note(replica, "empty");
    } else {
        if (inspector->state_engine != NULL && inspector_try(inspector, id, read_state, replica)) {
            inspector_try(inspector, id, open_machine, replica);
        }
        inspector_try(inspector, id, read_log, replica);
    }
    describe_position(inspector, replica);
}

/* ---- Names ---- */

static void name_from_admission(const struct inspector *inspector,
                                Flotilla__Disk__V1__InspectedMember *member)
{
    for (size_t i = 0; inspector->admission != NULL && i < inspector->admission->n_nodes; i++) {
        if (inspector->admission->nodes[i]->id == member->node_id) {
            member->node = inspector->admission->nodes[i]->name;
        }
    }
}

static void name_from_catalog(struct inspector *inspector, void *unused)
{
    (void)unused;
    struct arena scratch = {0};
    struct state_store *store = state_store_create(inspector->state_engine, 0);
    struct machine_context context = {.state = state_view_open(store, CATALOG_GROUP_ID)};
    struct catalog_store catalog = {.context = &context, .arena = &scratch};
    VECTOR_FOREACH (replica, &inspector->replicas) {
        const Flotilla__Disk__V1__CatalogGroup *group =
            catalog_store_get_group(&catalog, (*replica)->group_id);
        (*replica)->group = arena_string(inspector->arena, group != NULL ? group->name : "");
        for (size_t i = 0; i < (*replica)->n_members; i++) {
            Flotilla__Disk__V1__InspectedMember *member = (*replica)->members[i];
            const Flotilla__Disk__V1__CatalogNode *node =
                member->node[0] == '\0' ? catalog_store_get_node(&catalog, member->node_id) : NULL;
            member->node = node != NULL ? arena_string(inspector->arena, node->name) : member->node;
        }
        arena_reset(&scratch);
    }
    state_view_close(context.state);
    state_store_destroy(store);
    arena_free(&scratch);
}

void stored_replicas_inspect(struct inspector *inspector)
{
    struct gathering gathering = {.arena = inspector->arena};
    for (gathering.kind = LOG_RECORD_REPLICA; gathering.kind <= LOG_RECORD_TOMBSTONE;
         gathering.kind++) {
        inspector_try(inspector, 0, gather_records, &gathering);
    }
    for (struct stored_replica *replica = gathering.replicas; replica != NULL;
         replica = replica->hh.next) {
        Flotilla__Disk__V1__InspectedReplica *shown =
            message_create(&flotilla__disk__v1__inspected_replica__descriptor, inspector->arena);
        shown->group_id = replica->group_id;
        shown->notes = ARENA_ARRAY(inspector->arena, char *, MAX_NOTES);
        replica->shown = shown;
        VECTOR_PUSH(&inspector->replicas, shown);

        size_t problem_count = inspector->problems.count;
        read_replica(inspector, replica);
        if (inspector->problems.count > problem_count) {
            add_note(replica, "damaged");
        }
        for (size_t i = 0; i < shown->n_members; i++) {
            name_from_admission(inspector, shown->members[i]);
        }
    }
    HASH_CLEAR(hh, gathering.replicas);
    if (inspector->state_engine != NULL) {
        inspector_try(inspector, CATALOG_GROUP_ID, name_from_catalog, NULL);
    }
}
