/* One function for each command, and what they share. In each, every check comes before the first
 * change. */
#pragma once

#include "groups/machines/catalog/catalog_members.h"
#include "groups/machines/catalog/catalog_roster.h"

/* A command while it runs. */
struct catalog_action {
    struct catalog_store *store;
    Flotilla__Disk__V1__CatalogCommand *command;
    struct roster roster; /* As before the command. */
    Flotilla__Disk__V1__CatalogResult *result;
    struct status *status;
};

/* ---- catalog_creation.c ---- */

bool catalog_create_group(struct catalog_action *action);
bool catalog_create_keyspace(struct catalog_action *action);
bool catalog_remove_group(struct catalog_action *action);
bool catalog_remove_keyspace(struct catalog_action *action);

bool catalog_check_room(const struct catalog_action *action, size_t group_count);

/* Removes its shards too. */
void catalog_discard_keyspace(struct catalog_store *store,
                              const Flotilla__Disk__V1__CatalogKeyspace *keyspace);

/* Carries out a StageRestore that has been checked. `name` is free. */
void catalog_create_staged(struct catalog_action *action, char *name,
                           Flotilla__Disk__V1__CatalogSource *source);

/* ---- catalog_selectors.c ---- */

bool catalog_change_selectors(struct catalog_action *action);

/* Changes the record, and does not store it. Both lists have been checked, and may be NULL. */
bool catalog_edit_selectors(struct catalog_action *action,
                            Flotilla__Disk__V1__CatalogKeyspace *keyspace,
                            const StoredSelectors *removed, const StoredSelectors *added);

/* Fails with `reason` if it lacks one. */
bool catalog_check_has_selectors(const Flotilla__Disk__V1__CatalogKeyspace *keyspace,
                                 const StoredSelectors *wanted, enum reason reason,
                                 struct status *status);

/* ---- catalog_backups.c ---- */

bool catalog_stage_restore(struct catalog_action *action);
bool catalog_finish_restore(struct catalog_action *action);
bool catalog_abandon_restore(struct catalog_action *action);
bool catalog_record_backup(struct catalog_action *action);

/* ---- catalog_sources.c ---- */

bool catalog_change_source(struct catalog_action *action);

/* For what is about to be made: a mirror of `original`, or for NULL a source of its own. */
Flotilla__Disk__V1__CatalogSource *
catalog_build_source(const struct catalog_action *action,
                     const Flotilla__Disk__V1__CatalogSource *original);

/* ---- catalog_plans.c ---- */

bool catalog_change_members(struct catalog_action *action);
bool catalog_record_configuration(struct catalog_action *action);

/* NULL, with the status filled, unless the group exists and meets `precondition`, if any. */
Flotilla__Disk__V1__CatalogGroup *
catalog_require_group(struct catalog_action *action, uint64_t id,
                      const Flotilla__Disk__V1__GroupPrecondition *precondition);
bool catalog_check_precondition(const Flotilla__Disk__V1__CatalogGroup *group,
                                const Flotilla__Disk__V1__GroupPrecondition *precondition,
                                struct status *status);

/* Fails if the plan would take the group below the voters that its policy needs. */
bool catalog_check_policy_voters(const struct catalog_action *action,
                                 const Flotilla__Disk__V1__CatalogGroup *group);

/* Also fails unless the plan has 1 to 7 voters, and most of them are live. */
bool catalog_check_planned_voters(const struct catalog_action *action,
                                  const Flotilla__Disk__V1__CatalogGroup *group);

/* Also fails unless the group has the live quorum that a change takes. */
bool catalog_check_changed_members(const struct catalog_action *action,
                                   const Flotilla__Disk__V1__CatalogGroup *group);

/* Stores the group with its changed plan, as the next generation. */
void catalog_issue_plan(struct catalog_action *action, Flotilla__Disk__V1__CatalogGroup *group);

/* ---- catalog_selection.c ---- */

/* Changes the group's record in memory and says whether it did, or fills the action's status. */
typedef bool catalog_plan_editor(struct catalog_action *action,
                                 Flotilla__Disk__V1__CatalogGroup *group, bool *changed);

bool catalog_check_selection(const Flotilla__Disk__V1__GroupSelection *selection,
                             struct status *status);
/* Edits every group of a checked selection, or none. */
bool catalog_edit_plans(struct catalog_action *action,
                        const Flotilla__Disk__V1__GroupSelection *selection,
                        catalog_plan_editor *edit);

/* ---- catalog_reshaping.c ---- */

bool catalog_begin_split(struct catalog_action *action);
bool catalog_begin_merge(struct catalog_action *action);
bool catalog_end_reshaping(struct catalog_action *action);
bool catalog_set_oversized(struct catalog_action *action);
bool catalog_set_boundary(struct catalog_action *action);

/* ---- catalog_recovery.c and catalog_settlement.c ---- */

bool catalog_recover_groups(struct catalog_action *action);
bool catalog_settle_keyspace(struct catalog_action *action);

/* For the first entry of the catalog's own new lineage. The origin is sound. */
void catalog_recover_itself(struct catalog_store *store, Flotilla__Disk__V1__GroupOrigin *origin);

/* ---- catalog_placement.c ---- */

bool catalog_assign_members(struct catalog_action *action);
bool catalog_set_placement(struct catalog_action *action);
bool catalog_drain_node(struct catalog_action *action);
bool catalog_pause_balancing(struct catalog_action *action);

/* ---- catalog_settings.c ---- */

bool catalog_set_timing(struct catalog_action *action);
bool catalog_set_quota(struct catalog_action *action);
bool catalog_clear_alarm(struct catalog_action *action);
bool catalog_raise_version(struct catalog_action *action);

/* ---- catalog_tenants.c ---- */

bool catalog_set_tenant(struct catalog_action *action);
bool catalog_mark_tenants(struct catalog_action *action);

/* ---- catalog_witnesses.c ---- */

bool catalog_add_witness(struct catalog_action *action);
bool catalog_remove_witness(struct catalog_action *action);

/* ---- catalog_damage.c ---- */

bool catalog_record_damage(struct catalog_action *action);

/* ---- catalog_arrival.c ---- */

bool catalog_admit_node(struct catalog_action *action);
bool catalog_decide_applicant(struct catalog_action *action);
bool catalog_update_node(struct catalog_action *action);

/* ---- catalog_departure.c ---- */

bool catalog_deny_node(struct catalog_action *action);
bool catalog_reopen_slot(struct catalog_action *action);
bool catalog_remove_node(struct catalog_action *action);

/* NULL, with the status filled, if the node is unknown or retired. */
struct roster_node *catalog_require_node(struct catalog_action *action, uint64_t id);

/* Fails with `reason` unless every group in which the node may vote has a live quorum without it.
 * `advice` ends the message. */
bool catalog_check_dispensable(struct catalog_action *action, uint64_t node_id, enum reason reason,
                               const char *advice);

/* Retires each leaving node that no group needs any more. */
void catalog_retire_departed(struct catalog_action *action);
