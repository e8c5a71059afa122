/* What a host holds back if its stores were salvaged.
 *
 * Its replicas may have lost votes as well as entries. They start suspended, and unlike others that
 * do, no leader can reinstate them: only a new lineage ends that. It may also have forgotten a
 * replica altogether, so it makes none, but for groups that were created after a recovery of the
 * catalog. */
#pragma once

#include "base/vector.h"
#include "flotilla/disk/v1/group.pb-c.h"
#include "storage/log_store.h"

struct host;

struct salvaged_group {
    uint64_t id;
    uint64_t recovery_count; /* When it was salvaged. */
};

struct salvaged {
    VECTOR(struct salvaged_group) groups; /* By id. Empty on any other node. */
    uint64_t first_new_id;
};

void salvaged_put_record(struct log_batch *batch, const Flotilla__Disk__V1__GroupOrigin *origin,
                         uint64_t first_new_id);

/* Blocks. */
void salvaged_load(struct host *host);
void salvaged_free(struct host *host);

/* Of any loop's group, in the lineage that so many recoveries have led to. */
bool salvaged_bars_voting(const struct host *host, uint64_t group_id, uint64_t recovery_count);
bool salvaged_bars_creating(const struct host *host, uint64_t group_id);
