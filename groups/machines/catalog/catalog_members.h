/* The members of a group's record: planned, committed, and lately dropped from the plan. A node is
 * never both planned and dropped. */
#pragma once

#include "groups/machines/catalog/catalog.h"

/* NULL if it has none. */
Flotilla__Disk__V1__PlannedMember *
catalog_find_planned_member(const Flotilla__Disk__V1__CatalogGroup *group, uint64_t node_id);
const Flotilla__Disk__V1__Member *
catalog_find_committed_member(const Flotilla__Disk__V1__CatalogGroup *group, uint64_t node_id);

bool catalog_has_dropped_node(const Flotilla__Disk__V1__CatalogGroup *group, uint64_t node_id);
size_t catalog_count_planned_voters(const Flotilla__Disk__V1__CatalogGroup *group);

/* What is committed has the plan's members, with their votes. */
bool catalog_has_planned_members(const Flotilla__Disk__V1__CatalogGroup *group);
/* It also follows the plan's generation, and has its timing. */
bool catalog_is_plan_reached(const Flotilla__Disk__V1__CatalogGroup *group);

/* These change only the record in memory, and not its plan's generation. */
void catalog_plan_member(Flotilla__Disk__V1__CatalogGroup *group, uint64_t node_id, bool voter,
                         struct arena *arena);
void catalog_drop_member(Flotilla__Disk__V1__CatalogGroup *group, uint64_t node_id,
                         struct arena *arena);
/* The second node takes the first one's part. */
void catalog_replace_member(Flotilla__Disk__V1__CatalogGroup *group, uint64_t node_id,
                            uint64_t new_node_id, struct arena *arena);
