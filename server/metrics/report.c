/* Gives each figure its name and its help. */
#include "server/metrics/report.h"

#include "base/macros.h"

/* No keyspace can have this name. */
#define OTHER_KEYSPACES "(other)"

static void write_cluster(struct exposition *out, const struct figures *figures)
{
    exposition_begin(out, "flotilla_nodes", "gauge", "Nodes, by whether this one hears them.");
    exposition_add(out, LABELS("state", "live"), (double)figures->live_node_count);
    exposition_add(out, LABELS("state", "silent"), (double)figures->silent_node_count);
    exposition_put(out, "flotilla_groups", "Groups in the cluster.", (double)figures->group_count);
    exposition_put(out, "flotilla_keyspaces", "Keyspaces in the cluster.",
                   (double)figures->keyspace_count);
    exposition_put(out, "flotilla_alarms", "Alarms in the cluster.", (double)figures->alarm_count);
    exposition_put(out, "flotilla_full_tenants", "Tenants that have used up their bytes.",
                   (double)figures->full_tenant_count);
    exposition_put(out, "flotilla_last_backup_timestamp_seconds",
                   "Unix time of the last complete backup of the whole cluster, or zero.",
                   (double)figures->last_backup_ms / 1e3);
}

static void write_replicas(struct exposition *out, const struct group_figures *groups)
{
    exposition_put(out, "flotilla_replicas", "Replicas on this node.",
                   (double)groups->replica_count);
    exposition_put(out, "flotilla_quiet_replicas", "Those that are idle and run no timer.",
                   (double)groups->quiet_count);
    exposition_put(out, "flotilla_leaderless_replicas", "Those that know no live leader.",
                   (double)groups->leaderless_count);
    exposition_put(out, "flotilla_led_groups", "Groups that this node leads.",
                   (double)groups->leader_count);
    exposition_put(out, "flotilla_under_replicated_groups",
                   "Led groups with a voter that is not live.",
                   (double)groups->under_replicated_count);
    exposition_put(out, "flotilla_lagging_groups", "Led groups with a live member that is behind.",
                   (double)groups->lagging_count);
    exposition_put(out, "flotilla_led_bytes", "Keys, values and records of the led groups.",
                   (double)groups->item_bytes);
    exposition_put(out, "flotilla_quota_used_ratio", "Of the led group that is nearest its quota.",
                   groups->highest_quota_use);
}

static void write_hosts(struct exposition *out, const struct host_overview *hosts)
{
    exposition_put(out, "flotilla_elections_won_total", "Terms that this node has begun to lead.",
                   (double)hosts->led_term_count);
    exposition_put(out, "flotilla_log_unsynced_bytes", "Entries on their way to the disk.",
                   (double)hosts->unsynced_bytes);
    exposition_put(out, "flotilla_state_unapplied_bytes", "Entries that wait for a state worker.",
                   (double)hosts->unapplied_bytes);
    exposition_put(out, "flotilla_stuck", "1 while the log or a state worker hangs.", hosts->stuck);
    exposition_put(out, "flotilla_disk_free_bytes", "Room on the data directory's disk.",
                   (double)hosts->free_bytes);
}

/* Successes are always there, so that a rate of them can be zero. */
static void add_outcomes(struct exposition *out, const char *label, const char *name,
                         const struct tally *tally)
{
    for (enum reason reason = REASON_OK; reason < REASON_COUNT; reason++) {
        if (reason == REASON_OK || tally->outcomes[reason] > 0) {
            exposition_add(out, LABELS(label, name, "reason", reason_get_name(reason)),
                           (double)tally->outcomes[reason]);
        }
    }
}

static void write_methods(struct exposition *out, const struct tallies *methods)
{
    exposition_begin(out, "flotilla_calls_total", "counter",
                     "Unary calls that this node has answered.");
    for (const struct tally *tally = methods->first; tally != NULL; tally = tally->hh.next) {
        add_outcomes(out, "method", tally->name, tally);
    }
    exposition_begin(out, "flotilla_call_duration_seconds", "histogram", "How long they took.");
    for (const struct tally *tally = methods->first; tally != NULL; tally = tally->hh.next) {
        exposition_add_histogram(out, LABELS("method", tally->name), &tally->durations);
    }
}

static void add_bytes(struct exposition *out, const char *name, const struct keyspace_figures *row)
{
    exposition_add(out, LABELS("keyspace", name), (double)row->shards.item_bytes);
}

static void add_keys(struct exposition *out, const char *name, const struct keyspace_figures *row)
{
    exposition_add(out, LABELS("keyspace", name), (double)row->shards.item_count);
}

static void add_quota(struct exposition *out, const char *name, const struct keyspace_figures *row)
{
    exposition_add(out, LABELS("keyspace", name), (double)row->quota_bytes);
}

static void add_backup(struct exposition *out, const char *name, const struct keyspace_figures *row)
{
    exposition_add(out, LABELS("keyspace", name), (double)row->last_backup_ms / 1e3);
}

static void add_use(struct exposition *out, const char *name, const struct keyspace_figures *row)
{
    exposition_add(out, LABELS("keyspace", name), row->shards.highest_quota_use);
}

static void add_leaderless(struct exposition *out, const char *name,
                           const struct keyspace_figures *row)
{
    exposition_add(out, LABELS("keyspace", name), (double)row->shards.leaderless_count);
}

static void add_calls(struct exposition *out, const char *name, const struct keyspace_figures *row)
{
    add_outcomes(out, "keyspace", name, &row->calls);
}

static void add_durations(struct exposition *out, const char *name,
                          const struct keyspace_figures *row)
{
    exposition_add_histogram(out, LABELS("keyspace", name), &row->calls.durations);
}

static const struct {
    const char *name;
    const char *type;
    const char *help;
    void (*add)(struct exposition *out, const char *name, const struct keyspace_figures *row);
} keyspace_families[] = {
    {"flotilla_keyspace_bytes", "gauge", "Keys and values of its shards that this node leads.",
     add_bytes},
    {"flotilla_keyspace_keys", "gauge", "Keys of those shards.", add_keys},
    {"flotilla_keyspace_quota_bytes", "gauge", "Its quota as a tenant, or zero.", add_quota},
    {"flotilla_keyspace_shard_quota_used_ratio", "gauge",
     "Of the led shard that is nearest its own quota.", add_use},
    {"flotilla_keyspace_leaderless_shards", "gauge",
     "Its replicas on this node that know no live leader.", add_leaderless},
    {"flotilla_keyspace_last_backup_timestamp_seconds", "gauge",
     "Unix time of its last complete backup, or zero.", add_backup},
    {"flotilla_keyspace_calls_total", "counter", "KV calls that this node has answered.",
     add_calls},
    {"flotilla_keyspace_call_duration_seconds", "histogram", "How long they took.", add_durations},
};

void report_write(struct exposition *out, const struct figures *figures)
{
    write_cluster(out, figures);
    write_replicas(out, &figures->groups);
    write_hosts(out, &figures->hosts);
    write_methods(out, &figures->methods);
    for (size_t i = 0; i < COUNT_OF(keyspace_families); i++) {
        exposition_begin(out, keyspace_families[i].name, keyspace_families[i].type,
                         keyspace_families[i].help);
        for (size_t j = 0; j < figures->named_count; j++) {
            keyspace_families[i].add(out, figures->keyspaces[j].name, &figures->keyspaces[j]);
        }
        if (figures->named_count < figures->keyspace_count) {
            keyspace_families[i].add(out, OTHER_KEYSPACES, &figures->other_keyspaces);
        }
    }
}
