/* What the catalog has committed: the newest of each record that any node has heard. */
#pragma once

#include "base/arena.h"
#include "base/vector.h"
#include "flotilla/disk/v1/catalog.pb-c.h"

/* Only calls whose preconditions are stale ask for these, so no plan may ever have them. */
enum { CENSUS_STALE_QUOTA_BYTES = 777, CENSUS_STALE_HEARTBEAT_MS = 77 };

struct sim;

struct census_group {
    const Flotilla__Disk__V1__CatalogGroup *record;
    bool removed;
};

struct census {
    struct arena arena;
    VECTOR(const Flotilla__Disk__V1__CatalogNode *) nodes; /* By id. */
    VECTOR(struct census_group) groups;                    /* By id. */
    uint32_t cluster_version;
};

void census_free(struct census *census);

/* Groups are overheard on their way to the hosts. */
void census_hear_node(struct sim *sim, const Flotilla__Disk__V1__CatalogNode *node);
void census_hear_version(struct sim *sim, uint32_t version);

/* NULL if there is none, or for a group that is removed. They last as long as the census. */
const Flotilla__Disk__V1__CatalogNode *census_find_node(const struct census *census, uint64_t id);
const Flotilla__Disk__V1__CatalogGroup *census_find_group(const struct census *census, uint64_t id);
const Flotilla__Disk__V1__CatalogGroup *census_find_named_group(const struct census *census,
                                                                const char *name);

/* Whether the configuration, which may be NULL, has just the plan's voters and learners. */
bool census_has_members(const Flotilla__Disk__V1__GroupPlan *plan,
                        const Flotilla__Disk__V1__Configuration *config);

bool census_is_retired(const struct census *census, uint64_t node_id);
/* Retired or denied. */
bool census_is_shut_out(const struct census *census, uint64_t node_id);
