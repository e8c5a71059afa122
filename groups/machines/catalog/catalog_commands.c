/* Passes each command to its action. */
#include "groups/machines/catalog/catalog_commands.h"

#include "groups/machines/catalog/catalog_access_actions.h"
#include "groups/machines/catalog/catalog_etcd_actions.h"

#define ACTION(name) FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_##name

static bool (*const actions[])(struct catalog_action *action) = {
    [ACTION(CREATE_GROUP)] = catalog_create_group,
    [ACTION(CREATE_KEYSPACE)] = catalog_create_keyspace,
    [ACTION(REMOVE_GROUP_ID)] = catalog_remove_group,
    [ACTION(REMOVE_KEYSPACE_ID)] = catalog_remove_keyspace,
    [ACTION(RECORD_CONFIGURATION)] = catalog_record_configuration,
    [ACTION(CHANGE_MEMBERS)] = catalog_change_members,
    [ACTION(SET_TIMING)] = catalog_set_timing,
    [ACTION(SET_QUOTA)] = catalog_set_quota,
    [ACTION(CLEAR_ALARM)] = catalog_clear_alarm,
    [ACTION(RECORD_DAMAGE)] = catalog_record_damage,
    [ACTION(ADMIT_NODE)] = catalog_admit_node,
    [ACTION(DECIDE_APPLICANT)] = catalog_decide_applicant,
    [ACTION(UPDATE_NODE)] = catalog_update_node,
    [ACTION(DENY_NODE)] = catalog_deny_node,
    [ACTION(REOPEN_SLOT_NODE_ID)] = catalog_reopen_slot,
    [ACTION(REMOVE_NODE)] = catalog_remove_node,
    [ACTION(RAISE_VERSION)] = catalog_raise_version,
    [ACTION(BEGIN_SPLIT)] = catalog_begin_split,
    [ACTION(BEGIN_MERGE)] = catalog_begin_merge,
    [ACTION(END_RESHAPING)] = catalog_end_reshaping,
    [ACTION(SET_OVERSIZED)] = catalog_set_oversized,
    [ACTION(SET_BOUNDARY)] = catalog_set_boundary,
    [ACTION(ASSIGN_MEMBERS)] = catalog_assign_members,
    [ACTION(SET_PLACEMENT)] = catalog_set_placement,
    [ACTION(DRAIN_NODE)] = catalog_drain_node,
    [ACTION(PAUSE_BALANCING)] = catalog_pause_balancing,
    [ACTION(CHANGE_SOURCE)] = catalog_change_source,
    [ACTION(STAGE_RESTORE)] = catalog_stage_restore,
    [ACTION(FINISH_RESTORE)] = catalog_finish_restore,
    [ACTION(ABANDON_RESTORE)] = catalog_abandon_restore,
    [ACTION(RECORD_BACKUP)] = catalog_record_backup,
    [ACTION(RECOVER_GROUPS)] = catalog_recover_groups,
    [ACTION(SETTLE_KEYSPACE)] = catalog_settle_keyspace,
    [ACTION(ACCESS)] = catalog_change_access,
    [ACTION(ETCD_AUTH)] = catalog_edit_etcd_auth,
    [ACTION(SET_TENANT)] = catalog_set_tenant,
    [ACTION(MARK_TENANTS)] = catalog_mark_tenants,
    [ACTION(CHANGE_SELECTORS)] = catalog_change_selectors,
    [ACTION(ADD_WITNESS)] = catalog_add_witness,
    [ACTION(REMOVE_WITNESS)] = catalog_remove_witness,
};

bool catalog_run_command(struct catalog_store *store, Flotilla__Disk__V1__CatalogCommand *command,
                         Flotilla__Disk__V1__CatalogResult *result, struct status *status)
{
    size_t kind = command->action_case;
    if (kind >= COUNT_OF(actions) || actions[kind] == NULL) {
        return status_fail(status, REASON_INVALID_ARGUMENT, "the catalog's command is unknown");
    }
    struct catalog_action action = {store, command, roster_load(store, command), result, status};
    if (!actions[kind](&action)) {
        return false;
    }
    catalog_retire_departed(&action);
    return true;
}
