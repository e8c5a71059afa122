/* Maintenance.Snapshot: a backup of the tenant's keyspace, as `flotilla backup` would take it. */
#pragma once

#include "groups/routing/etcd/stream.h"

extern const struct etcd_stream_type etcd_snapshot_stream;
