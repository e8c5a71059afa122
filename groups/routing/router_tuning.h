/* What a router does unasked. All zero, it only finishes the splits and merges that have begun. */
#pragma once

#include "groups/routing/balancer.h"
#include "groups/routing/etcd/watch_hub.h"
#include "groups/routing/feed/feed_hub.h"
#include "groups/routing/reshaper.h"

struct router_tuning {
    struct reshaper_tuning reshaper;
    struct balancer_tuning balancer;
    struct feed_tuning feed;
    struct watch_tuning watches;
    /* The same for all of a node's routers, which it outlives. With NULL, no rate is bounded. */
    struct tenant_meters *meters;
};
