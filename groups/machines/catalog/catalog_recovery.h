/* What the catalog and the coordinator of a recovery agree on. */
#pragma once

#include "groups/machines/catalog/catalog.h"

enum {
    CATALOG_MAX_RECOVERIES = 16,   /* That an origin remembers. */
    CATALOG_MAX_SUCCESSIONS = 256, /* In one command. */
    /* Lost entries may have drawn numbers that others still know. A recovery skips this many ids of
     * nodes and replicas, and that many of all other ids, of generations and of terms. */
    CATALOG_MEMBER_ID_JUMP = 1000,
    CATALOG_NUMBER_JUMP = 1000 * 1000,
};

/* Makes `recovery` the origin's latest step, into `new_epoch`. Borrows both. */
void catalog_continue_origin(Flotilla__Disk__V1__GroupOrigin *origin,
                             Flotilla__Disk__V1__Recovery *recovery, uint64_t new_epoch,
                             struct arena *arena);
