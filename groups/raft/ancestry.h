/* Reads what an origin says of the recoveries that its group has been through. */
#pragma once

#include "base/arena.h"
#include "flotilla/disk/v1/group.pb-c.h"
#include "groups/common/identity.h"

/* Both are safe on any message. */
bool ancestry_can_begin_lineage(const Flotilla__Disk__V1__Recovery *latest);
bool ancestry_is_sound(const Flotilla__Disk__V1__GroupOrigin *origin);

/* The origin in the first entry of a recovered lineage. NULL for any other configuration. */
Flotilla__Disk__V1__GroupOrigin *
ancestry_read_entry(const Flotilla__Disk__V1__Configuration *configuration, struct arena *arena);

/* That entry, or zero if the group was never recovered. */
struct position ancestry_get_start(const Flotilla__Disk__V1__GroupOrigin *origin);
