/* The inside of a router, for the files of this folder. */
#pragma once

#include "base/vector.h"
#include "groups/routing/access/access_watch.h"
#include "groups/routing/access/accounts.h"
#include "groups/routing/directory.h"
#include "groups/routing/etcd/counts.h"
#include "groups/routing/etcd/realms.h"
#include "groups/routing/etcd/watch_hub.h"
#include "groups/routing/router.h"
#include "groups/routing/self_record.h"
#include "groups/routing/tenants/warden.h"

struct router {
    struct host_observer host_observer;
    struct router_observer *observer;
    struct host *host;
    struct platform *platform;
    struct directory *directory;
    /* Gathers a full announcement, and takes the other's place once that is complete. */
    struct directory *next_directory;
    struct accounts accounts; /* Likewise, these two. */
    struct accounts next_accounts;
    struct realms realms;
    struct passwords *passwords;
    struct sha256 *sha256; /* For tokens and passwords. */
    struct access_watches access_watches;
    struct self_record self;
    struct reshaper *reshaper;
    struct balancer *balancer;
    struct feed_hub *feed;
    struct watch_hub watches;
    struct sealer *sealer;
    struct warden warden;
    struct tenant_meters *meters;
    uint64_t last_group_id; /* The highest that the directory has, or has had. */
    uint64_t cluster_id;
    uint64_t node_id;
    uint32_t cluster_version;
    uint64_t created_ms;
    uint64_t node_silent_ms;

    /* From the admission: the nodes that were not retired, and the catalog's configuration. */
    VECTOR(uint64_t) admitted_node_ids;
    uint64_t admitted_configuration_index;
    bool ready;

    size_t watched_group_count; /* Of all leadership watches. */

    struct etcd_counts etcd_counts;
    size_t etcd_gathered_bytes; /* See etcd/long_range.h. */
};
