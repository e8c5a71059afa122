/* Counts one loop's finished calls, and logs those that were slow or changed the cluster. */
#pragma once

#include "groups/routing/router.h"
#include "server/metrics/tallies.h"

struct route;

struct recorder {
    uint64_t slow_call_ms;      /* Zero logs none. */
    struct tallies by_method;   /* Named like `KV/Put`. */
    struct tallies by_keyspace; /* By id. */
    struct tally other_keyspaces;
};

struct finished_call {
    const struct route_call *routed;
    const struct route *route;
    const struct status *status;
    const char *remote_host;
    uint64_t started_ns; /* By uv_hrtime(). */
};

void recorder_note(struct recorder *recorder, const struct finished_call *call);
void recorder_free(struct recorder *recorder);
