/* Marks a tenant as full in the catalog, and as no longer so. It acts on the loop that leads the
 * catalog, while any tenant has a quota of bytes, and keeps nothing that a new leader would need.
 */
#pragma once

#include "groups/routing/router.h"

/* The pause between two measurements grows with the groups that have to be asked. */
enum { WARDEN_MIN_PAUSE_MS = 1000, WARDEN_GROUPS_PER_PAUSE_MS = 2 };

/* Zero at first. */
struct warden {
    bool leading;
    bool working;
    uint64_t pause_ms;
    struct route_call call;
    struct arena arena;
};

void warden_hear_tenants(struct router *router);
void warden_hear_activity(struct router *router, const struct host_activity *activity);
