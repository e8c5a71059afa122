/* Decodes stored runs, and checks that their entries join up. */
#include "groups/machines/stored_entries.h"

#include <inttypes.h>

#include "base/fatal.h"

struct walk {
    stored_entry_visitor *visit;
    void *context;
    uint64_t next_index; /* Of the entry to visit next. */
    bool has_chain;
    uint64_t chain; /* Of the entry before it. */
    enum stored_entries_outcome outcome;
};

static bool fail(struct walk *walk, enum stored_entries_outcome outcome)
{
    walk->outcome = outcome;
    return false;
}

static bool visit_entries(struct walk *walk, const struct raft_entries *entries, uint64_t end_index)
{
    for (size_t i = 0; i < entries->count && entries->items[i]->index < end_index; i++) {
        struct raft_entry *entry = entries->items[i];
        if (entry->index < walk->next_index) {
            continue;
        }
        if (entry->index > walk->next_index ||
            (walk->has_chain && entry->previous_chain != walk->chain)) {
            return fail(walk, STORED_ENTRIES_DAMAGED);
        }
        walk->next_index++;
        walk->has_chain = true;
        walk->chain = entry->chain;
        if (!walk->visit(walk->context, entry)) {
            return false;
        }
    }
    return true;
}

static bool visit_run(void *context, uint64_t first_index, uint64_t end_index, struct slice run)
{
    struct walk *walk = context;
    struct raft_entries entries = {0};
    enum raft_decoding decoding = raft_run_decode(run, &entries);
    bool go_on = false;
    if (decoding == RAFT_LATER_VERSION) {
        walk->outcome = STORED_ENTRIES_LATER_VERSION;
    } else if (entries.count == 0 || entries.items[0]->index != first_index) {
        walk->outcome = STORED_ENTRIES_DAMAGED;
    } else {
        go_on = visit_entries(walk, &entries, end_index);
    }
    raft_entries_free(&entries);
    return go_on;
}

enum stored_entries_outcome stored_entries_check(struct log_store *store, struct log_id log,
                                                 uint64_t from_index, stored_entry_visitor *visit,
                                                 void *context)
{
    struct walk walk = {.visit = visit, .context = context, .next_index = from_index};
    log_store_visit_runs(store, log, from_index, visit_run, &walk);
    return walk.outcome;
}

void stored_entries_visit(struct log_store *store, struct log_id log, uint64_t from_index,
                          stored_entry_visitor *visit, void *context)
{
    switch (stored_entries_check(store, log, from_index, visit, context)) {
    case STORED_ENTRIES_READ:
        return;
    case STORED_ENTRIES_DAMAGED:
        fatal_stop(FATAL_DAMAGED,
                   "the log of group %" PRIu64 " is damaged at or after index %" PRIu64,
                   log.group_id, from_index);
    case STORED_ENTRIES_LATER_VERSION:
        fatal_stop(FATAL_VERSION,
                   "the log of group %" PRIu64 " was written by a later version; upgrade this node",
                   log.group_id);
    }
}
