/* The alarms that this node knows of: first those of disks, from heartbeats, and then those of
 * damage and the other ones of groups, from the catalog. */
#pragma once

#include "flotilla/v1/admin.pb-c.h"
#include "groups/routing/route_call.h"

/* The last that was collected of each kind. Start from ALARM_CURSOR_START. */
struct alarm_cursor {
    uint64_t node_id;
    const char *damaged_name;
    const char *group_name;
};

#define ALARM_CURSOR_START ((struct alarm_cursor){0, "", ""})

/* Fills `alarms` with at most `limit` of the next ones, and returns how many. They and the cursor
 * borrow from the directory. */
size_t alarms_collect(struct route_call *call, struct alarm_cursor *cursor,
                      Flotilla__V1__Alarm **alarms, size_t limit);

size_t alarms_count(const struct route_call *call);
