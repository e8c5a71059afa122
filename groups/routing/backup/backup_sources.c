/* Lists and describes sources from the directory, and notes their backups in the catalog. */
#include "groups/routing/backup/backup_sources.h"

#include <stdlib.h>

#include "groups/machines/catalog/catalog.h"
#include "groups/routing/access/access.h"
#include "groups/routing/admin_group_views.h"
#include "groups/routing/admin_lookups.h"
#include "groups/routing/admin_views.h"
#include "groups/routing/backup/backup_routes.h"
#include "groups/routing/etcd/auth_routes.h"
#include "groups/routing/mirror/mirror_target.h"
#include "groups/routing/router_parts.h"
#include "groups/routing/tenants/selector_routes.h"
#include "groups/routing/tenants/tenant_routes.h"
#include "groups/routing/witness_routes.h"

enum { PAGE_SOURCES = 1000 };

typedef Flotilla__V1__BackupSource Description;

struct backup_subject backup_find_subject(const struct directory *directory, bool is_keyspace,
                                          const char *name)
{
    struct backup_subject found = {0};
    if (is_keyspace && (found.keyspace = directory_find_keyspace(directory, name)) != NULL) {
        found.id = found.keyspace->id;
        found.source = found.keyspace->source;
    } else if (!is_keyspace && (found.group = directory_find_group(directory, name)) != NULL) {
        found.id = found.group->id;
        found.source = found.group->source;
    }
    return found.source != NULL && found.source->staged == NULL ? found
                                                                : (struct backup_subject){0};
}

/* ---- Descriptions ---- */

static void describe_plan(struct route_call *call, const struct directory_plan *plan,
                          Description *description)
{
    struct raft_timing own = plan->timing;
    struct raft_timing common = directory_get_timing(route_get_directory(call));
    description->quota_bytes = plan->quota_bytes;
    if (own.heartbeat_ms != common.heartbeat_ms || own.election_min_ms != common.election_min_ms ||
        own.election_max_ms != common.election_max_ms ||
        own.max_drift_ppm != common.max_drift_ppm) {
        description->timing = admin_view_timing(call, own);
    }
}

static void describe_group(struct route_call *call, const struct directory_group *group,
                           Description *description)
{
    const Flotilla__Disk__V1__GroupSpec *spec = group->spec;
    description->kind = MIRROR_KIND(LOG);
    description->name = (char *)group->name;
    description->policy = (Flotilla__V1__Policy)spec->policy;
    description->retention->max_age_ms = group->retention.max_age_ms;
    description->retention->max_bytes = group->retention.max_bytes;
    description->replicas = group->plan.replicas;
    description->leader_zone = (char *)group->plan.leader_zone;
    description->creation->replicas = MAX(spec->replicas, (uint32_t)spec->n_voter_node_ids);
    description->creation->quota_bytes = spec->quota_bytes;
    describe_plan(call, &group->plan, description);
}

/* Of too many, it keeps the fixed ones and an even sample of the rest, as far as those fit. */
static void describe_boundaries(const struct directory_keyspace *keyspace, Description *description,
                                struct arena *arena)
{
    size_t bytes = 0;
    for (size_t i = 1; i < keyspace->shard_count; i++) {
        bytes += keyspace->shards[i].range_start.size;
    }
    size_t excess =
        MAX((keyspace->shard_count - 1) / CATALOG_MAX_SHARDS, bytes / CATALOG_MAX_BOUNDARY_BYTES);
    size_t stride = 2 * excess + 1;
    size_t max_count = MIN(keyspace->shard_count, CATALOG_MAX_SHARDS) - 1;
    description->boundaries = ARENA_ARRAY(arena, Flotilla__V1__BackupBoundary *, max_count);
    bytes = 0;
    for (size_t i = 1; i < keyspace->shard_count && description->n_boundaries < max_count; i++) {
        const struct directory_shard *shard = &keyspace->shards[i];
        if ((shard->start_fixed || i % stride == 0) &&
            (bytes += shard->range_start.size) <= CATALOG_MAX_BOUNDARY_BYTES) {
            Flotilla__V1__BackupBoundary *boundary =
                message_create(&flotilla__v1__backup_boundary__descriptor, arena);
            boundary->at = slice_to_field(shard->range_start);
            boundary->fixed = shard->start_fixed;
            description->boundaries[description->n_boundaries++] = boundary;
        }
    }
}

static void describe_keyspace(struct route_call *call, const struct directory_keyspace *keyspace,
                              Description *description)
{
    const Flotilla__Disk__V1__KeyspaceSpec *spec = keyspace->spec;
    description->kind = MIRROR_KIND(KEYSPACE);
    description->name = (char *)keyspace->name;
    description->policy = (Flotilla__V1__Policy)spec->policy;
    description->retention->max_age_ms = keyspace->history.max_age_ms;
    description->retention->max_bytes = keyspace->history.max_bytes;
    description->replicas = keyspace->replicas;
    description->leader_zone = (char *)keyspace->leader_zone;
    description->hashed = keyspace->layout.hashed;
    description->no_split = keyspace->layout.no_split;
    description->unit_depth = keyspace->layout.unit_depth;
    description->creation->replicas = spec->replicas;
    description->creation->quota_bytes = spec->quota_bytes;
    description->creation->shards = spec->hashed_shards;
    description->creation->split_at = spec->split_at;
    description->creation->n_split_at = spec->n_split_at;
    describe_plan(call, &keyspace->shards[0].group->plan, description);
    description->etcd = spec->etcd;
    description->selectors = selectors_view(call, keyspace->selectors, true);
    description->etcd_auth = spec->etcd ? etcd_auth_view(call, keyspace->id) : NULL;
    describe_boundaries(keyspace, description, call->arena);
}

Description *backup_describe(struct route_call *call, struct backup_subject subject)
{
    const Flotilla__V1__Source *source = admin_view_source(call, subject.source);
    Description description = FLOTILLA__V1__BACKUP_SOURCE__INIT;
    description.id = subject.id;
    description.identity = source->identity;
    description.anchor_time_ms = source->anchor_time_ms;
    description.labels = source->labels;
    description.n_labels = source->n_labels;
    description.metadata = source->metadata;
    description.sealed = subject.source->seal == FLOTILLA__DISK__V1__SEAL__SEAL_COMPLETE;
    description.retention = message_create(&flotilla__v1__retention__descriptor, call->arena);
    description.creation = message_create(&flotilla__v1__backup_creation__descriptor, call->arena);
    if (subject.keyspace != NULL) {
        describe_keyspace(call, subject.keyspace, &description);
    } else {
        describe_group(call, subject.group, &description);
    }
    return message_unpack(description.base.descriptor, message_pack(&description.base, call->arena),
                          call->arena);
}

/* ---- ListBackupSources ---- */

static void add_listing(struct route_call *call, bool is_keyspace, const char *name,
                        Flotilla__V1__ListBackupSourcesResponse *response)
{
    struct backup_subject subject =
        backup_find_subject(route_get_directory(call), is_keyspace, name);
    if (subject.id != 0) {
        Flotilla__V1__BackupListing *listing =
            message_create(&flotilla__v1__backup_listing__descriptor, call->arena);
        listing->name = (char *)name;
        listing->group_count = is_keyspace ? (uint32_t)subject.keyspace->shard_count : 1;
        response->sources[response->n_sources++] = listing;
    }
}

static const char *find_next_name(const struct directory *directory, bool is_keyspace,
                                  const char *name)
{
    if (is_keyspace) {
        const struct directory_keyspace *keyspace = directory_next_keyspace(directory, name);
        return keyspace != NULL ? keyspace->name : NULL;
    }
    const struct directory_group *group = directory_next_group(directory, name);
    return group != NULL ? group->name : NULL;
}

static void describe_safeguards(struct route_call *call, Flotilla__V1__BackupHeader *header)
{
    const StoredTenants *tenants = directory_get_tenants(route_get_directory(call));
    header->n_tenants = tenants->n_tenants;
    header->tenants = ARENA_ARRAY(call->arena, Flotilla__V1__Tenant *, tenants->n_tenants);
    for (size_t i = 0; i < tenants->n_tenants; i++) {
        header->tenants[i] = tenant_view_quotas(tenants->tenants[i], call->arena);
    }
    header->witnesses = witness_view_all(call, &header->n_witnesses);
}

void route_backup_list_sources(struct route_call *call)
{
    const Flotilla__V1__ListBackupSourcesRequest *request = (const void *)call->request;
    struct mirror_target named;
    if (!mirror_check_kind(call, request->kind) || !route_require_current_catalog(call) ||
        (!request->is_prefix && !mirror_find_named(call, request->kind, request->name, &named))) {
        return;
    }
    Flotilla__V1__BackupHeader header = FLOTILLA__V1__BACKUP_HEADER__INIT;
    header.cluster_id = route_get_cluster_id(call);
    header.time_ms = call->router->platform->wall_ms(call->router->platform);
    header.release = FLOTILLA_VERSION;
    header.authentication_enabled = access_is_enforced(call->router);
    if (request->name[0] == '\0' && request->after_name[0] == '\0') {
        describe_safeguards(call, &header);
    }
    Flotilla__V1__ListBackupSourcesResponse response =
        FLOTILLA__V1__LIST_BACKUP_SOURCES_RESPONSE__INIT;
    response.header = &header;
    response.sources = ARENA_ARRAY(call->arena, Flotilla__V1__BackupListing *, PAGE_SOURCES);

    bool is_keyspace = request->kind == MIRROR_KIND(KEYSPACE);
    const char *name = request->after_name;
    if (!request->is_prefix || strcmp(name, request->name) < 0) {
        name = request->name;
        add_listing(call, is_keyspace, name, &response);
    }
    if (!request->is_prefix && response.n_sources == 0) {
        route_refuse(call, REASON_INVALID_ARGUMENT,
                     "name a keyspace or a log group, and none that a restore is filling");
        return;
    }
    while (request->is_prefix && !response.more &&
           (name = find_next_name(route_get_directory(call), is_keyspace, name)) != NULL &&
           slice_starts_with(slice_from_text(name), slice_from_text(request->name))) {
        add_listing(call, is_keyspace, name, &response);
        response.more = response.n_sources == PAGE_SOURCES;
    }
    route_succeed(call, &response.base);
}

/* ---- RecordBackup ---- */

static int compare_ids(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static uint64_t *sort_ids(const uint64_t *ids, size_t count, struct arena *arena)
{
    uint64_t *sorted = ARENA_ARRAY(arena, uint64_t, count);
    slice_copy_to(slice_make(ids, count * sizeof *ids), sorted);
    qsort(sorted, count, sizeof *sorted, compare_ids);
    return sorted;
}

Flotilla__Disk__V1__CatalogCommand__Sources *backup_read_ids(struct route_call *call,
                                                             const Flotilla__V1__SourceIds *ids)
{
    if (ids == NULL || ids->cluster_id == 0 ||
        ids->n_keyspace_ids + ids->n_group_ids > CATALOG_MAX_GROUPS) {
        route_refuse(call, REASON_INVALID_ARGUMENT,
                     "pass the cluster's id, and those of at most %d sources", CATALOG_MAX_GROUPS);
        return NULL;
    }
    if (!admin_check_cluster(call, ids->cluster_id)) {
        return NULL;
    }
    Flotilla__Disk__V1__CatalogCommand__Sources *sources =
        message_create(&flotilla__disk__v1__catalog_command__sources__descriptor, call->arena);
    sources->keyspace_ids = sort_ids(ids->keyspace_ids, ids->n_keyspace_ids, call->arena);
    sources->n_keyspace_ids = ids->n_keyspace_ids;
    sources->group_ids = sort_ids(ids->group_ids, ids->n_group_ids, call->arena);
    sources->n_group_ids = ids->n_group_ids;
    return sources;
}

static void answer_record(void *context, const Flotilla__Disk__V1__CatalogResult *result,
                          struct position position)
{
    (void)result;
    (void)position;
    Flotilla__V1__RecordBackupResponse response = FLOTILLA__V1__RECORD_BACKUP_RESPONSE__INIT;
    route_succeed(context, &response.base);
}

void route_backup_record(struct route_call *call)
{
    const Flotilla__V1__RecordBackupRequest *request = (const void *)call->request;
    Flotilla__Disk__V1__CatalogCommand__RecordBackup backup =
        FLOTILLA__DISK__V1__CATALOG_COMMAND__RECORD_BACKUP__INIT;
    backup.sources = backup_read_ids(call, request->sources);
    if (backup.sources == NULL) {
        return;
    }
    backup.time_ms = request->time_ms;
    backup.whole = request->whole;
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_RECORD_BACKUP;
    command.record_backup = &backup;
    catalog_call_submit(call, &command, answer_record, call);
}
