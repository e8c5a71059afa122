/* How a loop's replicas are doing, by their own account. Looking wakes none of them. */
#pragma once

#include "groups/host/host.h"

struct replica_overview {
    uint64_t group_id;
    uint64_t item_count;
    uint64_t item_bytes;
    bool running; /* Not while it installs a snapshot, or once it has stopped. Else the rest is
                     zero. */
    bool quiet;
    bool leading;
    bool knows_leader; /* On a node that is live. */
    /* Only a leader knows these, and it counts itself. */
    size_t voter_count;
    size_t live_voter_count;
    size_t lagging_count; /* Members that are live, and not caught up. */
};

/* Takes time in proportion to the cluster's groups. `visit` must not change the host. */
void host_visit_replicas(const struct host *host,
                         void (*visit)(void *context, const struct replica_overview *overview),
                         void *context);

struct host_overview {
    uint64_t led_term_count; /* Since the start, in all groups. */
    size_t unsynced_bytes;
    size_t unapplied_bytes;
    uint64_t free_bytes;
    bool stuck;
};

struct host_overview host_get_overview(const struct host *host);
