/* Deals the node's bounds out among its loops. */
#include "server/runtime/host_setup.h"

/* Each flush makes a file, and small ones cost more compactions. */
enum { MIN_FLUSH_GATHERED_BYTES = 16 * MIB };

static size_t get_row_cache_bytes(const struct settings *settings)
{
    return settings->cache_bytes / 4;
}

size_t host_setup_get_block_cache_bytes(const struct settings *settings)
{
    return settings->cache_bytes - get_row_cache_bytes(settings);
}

struct host_tuning host_setup_derive_tuning(const struct settings *settings)
{
    struct host_tuning tuning = host_get_default_tuning();
    tuning.row_cache_bytes = get_row_cache_bytes(settings) / settings->loops;
    tuning.flush_gathered_bytes =
        MAX(tuning.flush_gathered_bytes / settings->loops, MIN_FLUSH_GATHERED_BYTES);
    tuning.max_gathered_bytes = 2 * tuning.flush_gathered_bytes;
    tuning.flush_interval_ms = settings->flush_interval_ms;
    tuning.min_free_bytes = settings->min_free_bytes;
    tuning.scrub_interval_ms = settings->scrub_interval_ms;
    tuning.scrub_bytes_per_second = settings->scrub_bytes_per_second / settings->loops;
    tuning.large_write_bytes_per_second = settings->large_write_bytes_per_second;
    tuning.snapshots.max_bytes = settings->max_snapshot_bytes;
    tuning.snapshots.bytes_per_second = settings->snapshot_bytes_per_second / settings->loops;
    tuning.snapshots.max_transfers = settings->snapshot_transfers;
    tuning.snapshots.slack_bytes = settings->log_slack_bytes;
    tuning.snapshots.loop_slack_bytes = settings->total_log_slack_bytes / settings->loops;
    return tuning;
}

struct router_tuning host_setup_derive_router_tuning(const struct settings *settings)
{
    struct router_tuning tuning = {0};
    tuning.balancer = balancer_get_default_tuning();
    tuning.reshaper.split_bytes = settings->split_bytes;
    tuning.reshaper.split_rate = settings->split_rate;
    tuning.reshaper.split_delay_ms = settings->split_delay_ms;
    tuning.reshaper.merge_delay_ms = settings->merge_delay_ms;
    tuning.balancer.interval_ms = settings->balance_interval_ms;
    tuning.balancer.dead_after_ms = settings->dead_after_ms;
    tuning.balancer.delay_ms = settings->balance_delay_ms;
    tuning.balancer.max_moves = settings->max_moves;
    tuning.balancer.max_node_moves = settings->max_node_moves;
    tuning.watches.notify_ms = settings->etcd_progress_interval_ms;
    return tuning;
}
