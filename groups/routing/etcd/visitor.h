/* Who calls etcd's API, before and after the gate. */
#pragma once

#include "groups/routing/access/caller.h"

/* What a connection and a request show. Borrowed until the call is finished. */
struct etcd_origin {
    struct slice token;      /* From `token`, or else `authorization`. */
    const char *common_name; /* Of a verified certificate. NULL without one. */
    const char *remote_host;
    bool requires_leader; /* It sent `hasleader`. */
};

/* A value that may be kept. As with a caller, what it may do is looked up at each check. */
struct etcd_visitor {
    uint64_t keyspace_id;
    struct caller caller;
    bool requires_leader;
};
