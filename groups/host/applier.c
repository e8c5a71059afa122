/* Checks entries and gives them, and queries, to a state machine. */
#include "groups/host/applier.h"

#include <inttypes.h>

#include "base/assert.h"
#include "base/blame.h"
#include "base/fatal.h"
#include "base/macros.h"
#include "base/message.h"
#include "groups/host/applied_position.h"

void state_worker_init(struct state_worker *worker, struct state_store *store,
                       struct log_store *log_store)
{
    *worker = (struct state_worker){
        .store = store,
        .log_store = log_store,
    };
    TAILQ_INIT(&worker->unsaved);
}

void state_worker_free(struct state_worker *worker)
{
    state_store_destroy(worker->store);
    arena_free(&worker->scratch);
    buffer_free(&worker->unwanted_body);
    buffer_free(&worker->notices);
}

static void mark_unsaved(struct applier *applier, bool unsaved)
{
    if (unsaved && !applier->unsaved) {
        TAILQ_INSERT_TAIL(&applier->worker->unsaved, applier, unsaved_link);
    } else if (!unsaved && applier->unsaved) {
        TAILQ_REMOVE(&applier->worker->unsaved, applier, unsaved_link);
    }
    applier->unsaved = unsaved;
}

static void save(struct applier *applier)
{
    blame_begin(applier->context.group_id);
    applier->type->save(applier->machine);
    blame_end();
    applied_position_save(applier->context.state, &applier->applied);
    arena_reset(&applier->worker->scratch);
    raft_entries_free(&applier->context.unsynced);
    mark_unsaved(applier, false);
}

void applier_write_down(struct applier *applier)
{
    if (applier->unsaved) {
        save(applier);
    }
    if (applier->worker != NULL) {
        state_view_write_down(applier->context.state);
    }
}

struct engine_cursor *applier_cut(struct applier *applier)
{
    applier_write_down(applier);
    return state_store_cut_group(applier->worker->store, applier->context.group_id);
}

static void save_all(struct state_worker *worker)
{
    while (!TAILQ_EMPTY(&worker->unsaved)) {
        save(TAILQ_FIRST(&worker->unsaved));
    }
}

void state_worker_seal(struct state_worker *worker)
{
    save_all(worker);
    state_store_seal(worker->store);
}

void state_worker_write_down(struct state_worker *worker)
{
    save_all(worker);
    state_store_write_down(worker->store);
}

static void announce(const struct machine_context *context, struct slice notice)
{
    ASSERT(notice.size <= MACHINE_MAX_RESULT_BYTES);
    struct applier *applier = CONTAINER_OF(context, struct applier, context);
    applier->worker->announcer = applier;
    buffer_append_sized(&applier->worker->notices, notice);
}

void applier_init(struct applier *applier, const struct machine_type *type, struct log_id log)
{
    *applier = (struct applier){
        .context = {.group_id = log.group_id, .log = log, .announce = announce},
        .type = type,
    };
}

void applier_open(struct applier *applier, struct state_worker *worker)
{
    struct machine_context *context = &applier->context;
    context->settings = buffer_slice(&applier->settings);
    context->state = state_view_open(worker->store, context->group_id);
    context->log_store = worker->log_store;
    context->scratch = &worker->scratch;
    applier->worker = worker;
    applier->applied = applied_position_load(context->state);
    applier->payload_version = applied_position_load_version(context->state);
    size_t gathered_bytes = state_store_get_gathered_bytes(worker->store);
    blame_begin(context->group_id);
    applier->machine = applier->type->open(context);
    blame_end();
    arena_reset(&worker->scratch);
    /* Only the catalog starts with contents. Any other must store nothing before its first entry,
     * since until then its replica's record may be lost in a crash. */
    mark_unsaved(applier, state_store_get_gathered_bytes(worker->store) > gathered_bytes);
}

void applier_close(struct applier *applier)
{
    if (applier->worker != NULL) {
        mark_unsaved(applier, false);
        blame_begin(applier->context.group_id);
        applier->type->close(applier->machine);
        blame_end();
        state_view_close(applier->context.state);
        if (applier->worker->announcer == applier) {
            applier->worker->announcer = NULL;
        }
        applier->worker = NULL;
    }
    raft_entries_free(&applier->context.unsynced);
    buffer_free(&applier->settings);
}

void applier_keep_unsynced(struct applier *applier, struct raft_entry *entry,
                           uint64_t durable_index)
{
    struct raft_entries *kept = &applier->context.unsynced;
    size_t synced_count = 0;
    while (synced_count < kept->count && kept->items[synced_count]->index <= durable_index) {
        raft_entry_release(kept->items[synced_count++]);
    }
    if (synced_count > 0) {
        kept->count -= synced_count;
        memmove(kept->items, kept->items + synced_count, kept->count * sizeof(struct raft_entry *));
    }
    if (entry->index > durable_index && applier->type->reads_own_log) {
        VECTOR_PUSH(kept, raft_entry_retain(entry));
    }
}

static void check_entry(const struct applier *applier, const struct raft_entry *entry)
{
    uint64_t group_id = applier->context.group_id;
    ASSERT(entry->index == applier->applied.index + 1);
    if (entry->previous_chain != applier->applied.chain || !raft_entry_is_intact(entry)) {
        fatal_stop(FATAL_DAMAGED, "group %" PRIu64 ": entry %" PRIu64 " fails its checksums",
                   group_id, entry->index);
    }
}

static void tell_of_recovery(struct applier *applier, const struct raft_entry *entry)
{
    const Flotilla__Disk__V1__Configuration *configuration =
        message_unpack(&flotilla__disk__v1__configuration__descriptor, raft_entry_get_body(entry),
                       &applier->worker->scratch);
    if (configuration != NULL && configuration->recovered.len > 0) {
        applier->type->recover(applier->machine, entry, configuration);
    }
}

void applier_apply(struct applier *applier, const struct raft_entry *entry,
                   struct machine_result *result)
{
    struct state_worker *worker = applier->worker;
    struct position position = {entry->term, entry->index};
    check_entry(applier, entry);
    if (entry->term != applier->applied.term) {
        applied_position_begin_term(applier->context.state, position);
    }

    if (entry->payload_version > applier->payload_version) {
        applier->payload_version = entry->payload_version;
        applied_position_save_version(applier->context.state, entry->payload_version);
    }

    struct machine_result unwanted;
    if (result == NULL) {
        unwanted = (struct machine_result){.body = worker->unwanted_body};
        buffer_clear(&unwanted.body);
        result = &unwanted;
    }
    result->position = position;
    blame_begin(applier->context.group_id);
    if (entry->kind == RAFT_ENTRY_COMMAND) {
        applier->type->apply(applier->machine, entry, result);
    } else if (entry->kind == RAFT_ENTRY_TICK) {
        applier->type->tick(applier->machine, entry);
    } else if (entry->kind == RAFT_ENTRY_CONFIG && applier->type->recover != NULL) {
        tell_of_recovery(applier, entry);
    }
    ASSERT(result->body.size <= MACHINE_MAX_RESULT_BYTES);
    blame_end();
    if (result == &unwanted) {
        worker->unwanted_body = unwanted.body;
    }
    arena_reset(&worker->scratch);

    applier->applied = (struct raft_base){entry->index, entry->term, entry->chain, entry->clock_ms};
    mark_unsaved(applier, true);
}

void applier_foresee(struct applier *applier, struct slice command)
{
    if (applier->type->foresee != NULL) {
        blame_begin(applier->context.group_id);
        applier->type->foresee(applier->machine, command);
        blame_end();
    }
}

void applier_query(struct applier *applier, struct slice query, struct position after,
                   uint64_t clock_ms, struct machine_result *result)
{
    result->position = (struct position){applier->applied.term, applier->applied.index};
    if (after.index != 0 &&
        !applied_position_covers(applier->context.state, &applier->applied, after)) {
        status_fail(&result->status, REASON_ENTRY_SUPERSEDED,
                    "the token's entry was replaced by another leader's and never committed");
    } else if (query.size > 0) {
        blame_begin(applier->context.group_id);
        applier->type->query(applier->machine, query, clock_ms, result);
        ASSERT(result->body.size <= MACHINE_MAX_RESULT_BYTES);
        blame_end();
        arena_reset(&applier->worker->scratch);
    }
}
