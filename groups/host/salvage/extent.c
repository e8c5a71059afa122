/* Walks the entries for as long as they join up. */
#include "groups/host/salvage/extent.h"

#include "groups/machines/machine.h"
#include "groups/machines/stored_entries.h"

struct extent extent_make_empty(const struct remains *remains)
{
    const Flotilla__Disk__V1__GroupOrigin *origin = remains->record->origin;
    const struct machine_type *type = machine_find_type(origin->kind);
    Flotilla__Disk__V1__Configuration first = raft_config_describe_origin(origin);
    struct extent extent = {
        .from = *remains,
        .log = {origin->id, type != NULL && type->reads_own_log},
        .config = raft_config_from_message(&first),
        .floor_index = 1,
    };
    extent.is_found = type != NULL && extent.config != NULL;
    return extent;
}

static void replace_config(struct extent *extent, struct raft_config *config)
{
    if (config != NULL) {
        free(extent->config);
        extent->config = config;
    }
}

static bool extend(void *context, struct raft_entry *entry)
{
    struct extent *extent = context;
    if (entry->previous_chain != extent->last.chain) {
        return false;
    }
    extent->last = (struct raft_base){entry->index, entry->term, entry->chain, entry->clock_ms};
    return true;
}

static void walk(const struct extent *extent, uint64_t from_index, stored_entry_visitor *visit,
                 void *context)
{
    if (extent->from.store != NULL) {
        (void)stored_entries_check(extent->from.store, extent->log, from_index, visit, context);
    }
}

struct extent extent_find_from_start(const struct remains *remains)
{
    const Flotilla__Disk__V1__ReplicaRecord *record = remains->record;
    struct extent extent = extent_make_empty(remains);
    walk(&extent, 1, extend, &extent);
    bool had_nothing = record->log_base->index == 0 && remains->hard_state.commit_index == 0;
    extent.is_found &= extent.last.index > 0 || had_nothing;
    return extent;
}

/* The entries that a state has applied. */
struct past {
    struct extent *extent;
    struct raft_config *config;
    bool reaches_state;
};

static bool note_past(void *context, struct raft_entry *entry)
{
    struct past *past = context;
    const struct raft_base *applied = &past->extent->base;
    if (entry->kind == RAFT_ENTRY_CONFIG && entry->index > past->extent->config->index) {
        free(past->config);
        past->config = raft_config_from_entry(entry);
    }
    past->reaches_state = entry->index == applied->index && entry->chain == applied->chain;
    return entry->index < applied->index;
}

struct extent extent_find_on_state(const struct remains *remains, struct raft_base applied)
{
    const Flotilla__Disk__V1__ReplicaRecord *record = remains->record;
    struct extent extent = extent_make_empty(remains);
    if (!extent.is_found) {
        return extent;
    }
    extent.base = extent.last = applied;
    if (record->log_base->configuration->index <= applied.index) {
        replace_config(&extent, raft_config_from_message(record->log_base->configuration));
    }
    struct past past = {.extent = &extent, .reaches_state = record->floor_index > applied.index};
    if (!past.reaches_state) {
        walk(&extent, record->floor_index, note_past, &past);
    }
    /* Entries that do not lead to the state may be ones that were replaced. */
    if (past.reaches_state) {
        replace_config(&extent, past.config);
    } else {
        free(past.config);
    }

    /* A log group's state only points at its records. */
    if (extent.log.long_lived) {
        extent.is_found = past.reaches_state && applied.index >= record->log_base->index;
    }
    extent.floor_index = extent.log.long_lived ? record->floor_index : applied.index + 1;
    walk(&extent, applied.index + 1, extend, &extent);
    return extent;
}
