/* `export --to-etcd`. */
#pragma once

#include "server/cli/etcd/etcd_client.h"
#include "server/cli/pairs/prefixes.h"

/* With `replaces`, it first deletes what etcd has where the keys go. */
bool etcd_export_run(struct cli *cli, const struct etcd_options *to, const char *keyspace,
                     const struct prefix_options *prefixes, bool replaces);
