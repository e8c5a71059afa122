/* What the hosts of a node share. It outlives them, and does not change. */
#pragma once

#include "groups/host/host.h"
#include "groups/routing/router_tuning.h"
#include "server/data_directory.h"
#include "server/peers/roster.h"
#include "server/runtime/log_writer.h"

struct host_setup {
    struct data_directory *directory; /* Its stamp belongs to the first loop's flush lane. */
    const Flotilla__Disk__V1__CatalogNode *self;
    struct roster *roster;
    struct host_tuning tuning;
    struct router_tuning router_tuning;
    struct log_writer *log_writer;
    struct mailbox *const *mailboxes; /* One a loop. */
    size_t loop_count;
};

/* One loop's share of what the settings allow the node. */
struct host_tuning host_setup_derive_tuning(const struct settings *settings);

struct router_tuning host_setup_derive_router_tuning(const struct settings *settings);

/* What the loops' row caches leave of --cache-size. */
size_t host_setup_get_block_cache_bytes(const struct settings *settings);
