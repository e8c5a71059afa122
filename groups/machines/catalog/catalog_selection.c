/* Changes the plans of many groups at once. */
#include "groups/machines/catalog/catalog_actions.h"

#include <inttypes.h>

struct sweep {
    struct catalog_action *action;
    const Flotilla__Disk__V1__GroupSelection *selection;
    catalog_plan_editor *edit;
    bool rehearsal;
};

static bool sweep_group(void *context, Flotilla__Disk__V1__CatalogGroup *group)
{
    const struct sweep *sweep = context;
    struct catalog_action *action = sweep->action;
    bool changed = false;
    if (!catalog_check_precondition(group, sweep->selection->precondition, action->status) ||
        !sweep->edit(action, group, &changed)) {
        return false;
    }
    if (changed && !sweep->rehearsal) {
        catalog_issue_plan(action, group);
    }
    if (sweep->selection->n_group_ids == 1) {
        action->result->id = group->origin->id;
        action->result->plan_generation = group->plan->generation;
    }
    return true;
}

static bool sweep_group_id(struct sweep *sweep, uint64_t id)
{
    Flotilla__Disk__V1__CatalogGroup *group = catalog_require_group(sweep->action, id, NULL);
    return group != NULL && sweep_group(sweep, group);
}

static bool sweep_keyspace(struct sweep *sweep, uint64_t id)
{
    struct catalog_store *store = sweep->action->store;
    if (catalog_store_get_keyspace(store, id) == NULL) {
        return status_fail(sweep->action->status, REASON_NOT_FOUND,
                           "there is no keyspace with id %" PRIu64 "; it may have been deleted",
                           id);
    }
    return catalog_store_walk_shards(store, id, sweep_group, sweep);
}

static bool sweep_selection(struct sweep *sweep)
{
    const Flotilla__Disk__V1__GroupSelection *selection = sweep->selection;
    if (selection->cluster) {
        return catalog_store_walk_groups(sweep->action->store, sweep_group, sweep);
    }
    if (selection->keyspace_id != 0) {
        return sweep_keyspace(sweep, selection->keyspace_id);
    }
    bool going = true;
    for (size_t i = 0; going && i < selection->n_group_ids; i++) {
        going = sweep_group_id(sweep, selection->group_ids[i]);
    }
    return going;
}

/* A group that came twice would meet its own change, and could fail after others had changed. */
static bool are_ids_rising(const uint64_t *ids, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        if (ids[i] <= ids[i - 1]) {
            return false;
        }
    }
    return true;
}

bool catalog_check_selection(const Flotilla__Disk__V1__GroupSelection *selection,
                             struct status *status)
{
    if (selection == NULL ||
        (selection->n_group_ids > 0) + (selection->keyspace_id != 0) + (selection->cluster != 0) !=
            1) {
        status_fail(status, REASON_INVALID_ARGUMENT,
                    "name either groups, or a keyspace, or the cluster");
        return false;
    }
    if (selection->n_group_ids > CATALOG_MAX_SHARDS ||
        !are_ids_rising(selection->group_ids, selection->n_group_ids)) {
        return status_fail(status, REASON_INVALID_ARGUMENT,
                           "name at most %d groups, in rising order of id", CATALOG_MAX_SHARDS);
    }
    return true;
}

bool catalog_edit_plans(struct catalog_action *action,
                        const Flotilla__Disk__V1__GroupSelection *selection,
                        catalog_plan_editor *edit)
{
    return sweep_selection(&(struct sweep){action, selection, edit, .rehearsal = true}) &&
           sweep_selection(&(struct sweep){action, selection, edit, .rehearsal = false});
}
