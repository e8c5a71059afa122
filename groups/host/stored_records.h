/* What a replica's records must satisfy before the core and the host build on them. */
#pragma once

#include "flotilla/disk/v1/group.pb-c.h"

#include <stdbool.h>

bool stored_replica_is_sound(const Flotilla__Disk__V1__ReplicaRecord *record, uint64_t group_id,
                             uint64_t node_id);
