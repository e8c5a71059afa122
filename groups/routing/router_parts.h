/* The inside of a router, for the files of this folder. */
#pragma once

#include "groups/routing/directory.h"
#include "groups/routing/router.h"

struct router {
    struct host_observer observer;
    struct host *host;
    struct platform *platform;
    struct directory *directory;
    uint64_t cluster_id;
    uint64_t node_id;
    bool loaded;
};
