/* Reads a loop's directory, replicas and tallies. It asks no other node. */
#include "server/metrics/figures.h"

#include "base/macros.h"
#include "groups/routing/tenants/tenants.h"

struct visit {
    struct figures *figures;
    const struct directory *directory;
};

static int compare_ids(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a;
    uint64_t second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

static void choose_keyspaces(struct figures *figures, const struct directory *directory)
{
    uint64_t *ids = ARENA_ARRAY(&figures->arena, uint64_t, directory_count_keyspaces(directory));
    for (const struct directory_keyspace *keyspace = directory_next_keyspace(directory, "");
         keyspace != NULL; keyspace = directory_next_keyspace(directory, keyspace->name)) {
        ids[figures->keyspace_count++] = keyspace->id;
    }
    qsort(ids, figures->keyspace_count, sizeof *ids, compare_ids);
    figures->named_count = MIN(figures->keyspace_count, figures->max_keyspaces);
    figures->keyspaces =
        ARENA_ARRAY(&figures->arena, struct keyspace_figures, figures->named_count);
    for (size_t i = 0; i < figures->named_count; i++) {
        const struct directory_keyspace *keyspace = directory_get_keyspace(directory, ids[i]);
        figures->keyspaces[i].id = keyspace->id;
        figures->keyspaces[i].name = arena_string(&figures->arena, keyspace->name);
        figures->keyspaces[i].last_backup_ms =
            keyspace->source != NULL ? keyspace->source->last_backup_ms : 0;
        size_t tenant = tenants_find_keyspace(directory, keyspace->name);
        if (tenant != TENANT_NONE) {
            figures->keyspaces[i].quota_bytes =
                directory_get_tenants(directory)->tenants[tenant]->max_bytes;
        }
    }
}

static void describe_cluster(struct figures *figures, const struct route_call *call)
{
    const struct directory *directory = route_get_directory(call);
    const struct host *host = router_get_host(call->router);
    figures->cluster_id = route_get_cluster_id(call);
    figures->last_backup_ms = directory_get_last_backup_ms(directory);
    figures->group_count = directory_count_groups(directory);
    figures->alarm_count =
        directory_count_alarmed_groups(directory) + directory_count_damaged_groups(directory);
    for (const struct directory_node *node = directory_next_node(directory, 0); node != NULL;
         node = directory_next_node(directory, node->id)) {
        bool is_live = host_is_node_live(host, node->id);
        figures->live_node_count += is_live;
        figures->silent_node_count += !is_live;
        figures->alarm_count += is_live && host_get_node_report(host, node->id).alarm_id != 0;
    }
    const StoredTenants *all = directory_get_tenants(directory);
    for (size_t i = 0; i < all->n_tenants; i++) {
        figures->full_tenant_count += all->tenants[i]->full != 0;
    }
    choose_keyspaces(figures, directory);
}

static struct keyspace_figures *find_keyspace(struct figures *figures, uint64_t id)
{
    return bsearch(&id, figures->keyspaces, figures->named_count, sizeof *figures->keyspaces,
                   compare_ids);
}

static void count_replica(struct group_figures *into, const struct directory_group *group,
                          const struct replica_overview *replica)
{
    into->replica_count++;
    into->quiet_count += replica->quiet;
    into->leaderless_count += replica->running && !replica->knows_leader;
    if (!replica->leading) {
        return;
    }
    into->leader_count++;
    into->under_replicated_count += replica->live_voter_count < replica->voter_count;
    into->lagging_count += replica->lagging_count > 0;
    into->item_count += replica->item_count;
    into->item_bytes += replica->item_bytes;
    if (group->plan.quota_bytes != 0) {
        double use = (double)replica->item_bytes / (double)group->plan.quota_bytes;
        into->highest_quota_use = MAX(into->highest_quota_use, use);
    }
}

static void add_replica(void *context, const struct replica_overview *replica)
{
    const struct visit *visit = context;
    struct figures *figures = visit->figures;
    const struct directory_group *group = directory_get_group(visit->directory, replica->group_id);
    if (group == NULL) {
        return;
    }
    count_replica(&figures->groups, group, replica);
    if (group->keyspace_id != 0) {
        struct keyspace_figures *named = find_keyspace(figures, group->keyspace_id);
        count_replica(&(named != NULL ? named : &figures->other_keyspaces)->shards, group, replica);
    }
}

/* The counts of keyspaces without series are moved, so their sum never falls when one goes. */
static void add_calls(struct figures *figures, struct recorder *recorder,
                      const struct directory *directory)
{
    struct tally *tally = NULL;
    struct tally *next = NULL;
    HASH_ITER (hh, recorder->by_method.first, tally, next) {
        struct tally *sum = tallies_get(&figures->methods, tally->key);
        sum->name = tally->name;
        tally_merge(sum, tally);
    }
    HASH_ITER (hh, recorder->by_keyspace.first, tally, next) {
        struct keyspace_figures *named = find_keyspace(figures, tally->key);
        if (named != NULL) {
            tally_merge(&named->calls, tally);
            continue;
        }
        if (directory_get_keyspace(directory, tally->key) != NULL) {
            tally_merge(&recorder->other_keyspaces, tally);
        }
        tallies_remove(&recorder->by_keyspace, tally);
    }
    tally_merge(&figures->other_keyspaces.calls, &recorder->other_keyspaces);
}

void figures_add_loop(struct figures *figures, const struct route_call *call,
                      struct recorder *recorder)
{
    const struct directory *directory = route_get_directory(call);
    const struct host *host = router_get_host(call->router);
    if (figures->keyspaces == NULL) {
        describe_cluster(figures, call);
    }
    host_visit_replicas(host, add_replica, &(struct visit){figures, directory});
    add_calls(figures, recorder, directory);

    struct host_overview own = host_get_overview(host);
    figures->hosts.led_term_count += own.led_term_count;
    figures->hosts.unsynced_bytes += own.unsynced_bytes;
    figures->hosts.unapplied_bytes += own.unapplied_bytes;
    figures->hosts.stuck |= own.stuck;
    figures->hosts.free_bytes = own.free_bytes;
}

void figures_free(struct figures *figures)
{
    tallies_free(&figures->methods);
    arena_free(&figures->arena);
}
