/* What a replica's records must satisfy before the core and the host build on them. */
#pragma once

#include "flotilla/disk/v1/group.pb-c.h"

#include <stdbool.h>

/* Whether it is sound, and has the replica on this node or not at all. */
bool stored_configuration_fits(const Flotilla__Disk__V1__Configuration *message,
                               uint64_t replica_id, uint64_t node_id);

bool stored_replica_is_sound(const Flotilla__Disk__V1__ReplicaRecord *record, uint64_t group_id,
                             uint64_t node_id);
