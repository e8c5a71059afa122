/* Timing, quotas, alarms and the cluster's version. */
#include "groups/machines/catalog/catalog_actions.h"

#include <inttypes.h>

#include "groups/raft/config.h"

/* ---- Timing ---- */

static bool merge_timing(const Flotilla__Disk__V1__CatalogCommand__SetTiming *change,
                         Flotilla__Disk__V1__Timing *timing, bool *changed, struct status *status)
{
    struct raft_timing asked = raft_timing_from_message(change->timing);
    struct raft_timing old = raft_timing_from_message(timing);
    timing->heartbeat_ms = asked.heartbeat_ms != 0 ? asked.heartbeat_ms : old.heartbeat_ms;
    timing->election_min_ms =
        asked.election_min_ms != 0 ? asked.election_min_ms : old.election_min_ms;
    timing->election_max_ms =
        asked.election_max_ms != 0 ? asked.election_max_ms : old.election_max_ms;
    if (asked.max_drift_ppm != 0 || change->sets_drift) {
        timing->max_drift_ppm = asked.max_drift_ppm;
    }
    *changed = timing->heartbeat_ms != old.heartbeat_ms ||
               timing->election_min_ms != old.election_min_ms ||
               timing->election_max_ms != old.election_max_ms ||
               timing->max_drift_ppm != old.max_drift_ppm;
    timing->generation += *changed;
    return catalog_check_timing(timing, status);
}

static bool check_timing_generation(const struct catalog_action *action,
                                    const Flotilla__Disk__V1__Timing *timing)
{
    uint64_t expected = action->command->set_timing->expected_generation;
    return expected == 0 || expected == timing->generation ||
           status_fail(action->status, REASON_PRECONDITION_FAILED,
                       "the timing is at generation %" PRIu64 ", not %" PRIu64 "; look at it again",
                       timing->generation, expected);
}

static bool edit_timing(struct catalog_action *action, Flotilla__Disk__V1__CatalogGroup *group,
                        bool *changed)
{
    const Flotilla__Disk__V1__CatalogCommand__SetTiming *change = action->command->set_timing;
    if (!change->groups->cluster && !check_timing_generation(action, group->plan->timing)) {
        return false;
    }
    struct status problem;
    return merge_timing(change, group->plan->timing, changed, &problem) ||
           status_fail(action->status, problem.reason, "in group '%s', %s", group->name,
                       problem.message);
}

bool catalog_set_timing(struct catalog_action *action)
{
    const Flotilla__Disk__V1__CatalogCommand__SetTiming *change = action->command->set_timing;
    if (!catalog_check_selection(change->groups, action->status)) {
        return false;
    }
    Flotilla__Disk__V1__Timing timing = *action->store->header.timing;
    bool changed = false;
    if (change->groups->cluster && !(check_timing_generation(action, &timing) &&
                                     merge_timing(change, &timing, &changed, action->status))) {
        return false;
    }
    if (!catalog_edit_plans(action, change->groups, edit_timing)) {
        return false;
    }
    if (changed) {
        catalog_store_set_timing(action->store, &timing);
        catalog_store_announce_header(action->store);
    }
    return true;
}

/* ---- Quotas and alarms ---- */

static bool edit_quota(struct catalog_action *action, Flotilla__Disk__V1__CatalogGroup *group,
                       bool *changed)
{
    if (group->origin->id == CATALOG_GROUP_ID) {
        return status_fail(action->status, REASON_INVALID_ARGUMENT,
                           "the catalog takes no quota; name another group, or a keyspace");
    }
    uint64_t quota_bytes = action->command->set_quota->quota_bytes;
    *changed = group->plan->quota_bytes != quota_bytes;
    group->plan->quota_bytes = quota_bytes;
    return true;
}

bool catalog_set_quota(struct catalog_action *action)
{
    const Flotilla__Disk__V1__GroupSelection *selection = action->command->set_quota->groups;
    return catalog_check_selection(selection, action->status) &&
           catalog_edit_plans(action, selection, edit_quota);
}

static bool clear_group_alarm(struct catalog_action *action,
                              const Flotilla__Disk__V1__CatalogCommand__ClearAlarm *clear)
{
    Flotilla__Disk__V1__CatalogGroup *group =
        catalog_require_group(action, clear->group_id, clear->precondition);
    if (group == NULL) {
        return false;
    }
    if (group->damage != NULL && group->damage->alarm_id == clear->alarm_id) {
        group->damage = NULL;
        catalog_store_update_group(action->store, group);
    } else if (group->plan->cleared_alarm_id != clear->alarm_id) {
        if (group->committed->alarm_id != clear->alarm_id) {
            return status_fail(action->status, REASON_PRECONDITION_FAILED,
                               "group '%s' has no alarm with that id; list the alarms again",
                               group->name);
        }
        group->plan->cleared_alarm_id = clear->alarm_id;
        catalog_issue_plan(action, group);
    }
    action->result->id = clear->group_id;
    action->result->plan_generation = group->plan->generation;
    return true;
}

static bool clear_node_alarm(struct catalog_action *action,
                             const Flotilla__Disk__V1__CatalogCommand__ClearAlarm *clear)
{
    const struct roster_node *node = catalog_require_node(action, clear->node_id);
    if (node == NULL) {
        return false;
    }
    if (node->record->cleared_alarm_id != clear->alarm_id) {
        node->record->cleared_alarm_id = clear->alarm_id;
        catalog_store_update_node(action->store, node->record);
    }
    action->result->id = clear->node_id;
    return true;
}

bool catalog_clear_alarm(struct catalog_action *action)
{
    const Flotilla__Disk__V1__CatalogCommand__ClearAlarm *clear = action->command->clear_alarm;
    if (clear->alarm_id == 0 || (clear->group_id == 0) == (clear->node_id == 0)) {
        return status_fail(action->status, REASON_INVALID_ARGUMENT,
                           "give the alarm's id, and either its group or its node");
    }
    return clear->group_id != 0 ? clear_group_alarm(action, clear)
                                : clear_node_alarm(action, clear);
}

/* ---- The cluster's version ---- */

bool catalog_raise_version(struct catalog_action *action)
{
    Flotilla__Disk__V1__CatalogHeader *header = &action->store->header;
    uint32_t version = action->command->raise_version;
    if (version < header->cluster_version) {
        return status_fail(action->status, REASON_PRECONDITION_FAILED,
                           "the cluster is at version %u, and its version never falls",
                           header->cluster_version);
    }
    if (version == header->cluster_version) {
        return true;
    }
    for (size_t i = 0; i < action->roster.count; i++) {
        const Flotilla__Disk__V1__CatalogNode *node = action->roster.nodes[i].record;
        if (node->abilities->payload_version < version) {
            return status_fail(action->status, REASON_PRECONDITION_FAILED,
                               "node '%s' follows versions up to %u, not %u; upgrade or remove it "
                               "first",
                               node->name, node->abilities->payload_version, version);
        }
    }
    header->cluster_version = version;
    catalog_store_announce_header(action->store);
    return true;
}
