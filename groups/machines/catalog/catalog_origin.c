/* The origins of new groups, the catalog's own among them. */
#include "groups/machines/catalog/catalog_origin.h"

#include <endian.h>

#include "base/assert.h"
#include "base/checksum.h"
#include "base/message.h"
#include "groups/common/identity.h"
#include "groups/raft/config.h"

static Flotilla__Disk__V1__GroupOrigin *build_origin(const struct origin_plan *plan,
                                                     struct arena *arena)
{
    Flotilla__Disk__V1__GroupOrigin *origin =
        message_create(&flotilla__disk__v1__group_origin__descriptor, arena);
    origin->id = plan->group_id;
    origin->kind = plan->kind;
    origin->policy = plan->policy;
    origin->timing = plan->timing;
    origin->settings = slice_to_field(message_pack(plan->settings, arena));

    uint64_t id_bytes = htobe64(plan->group_id);
    origin->lineage = message_create(&flotilla__disk__v1__lineage__descriptor, arena);
    origin->lineage->cluster_id = plan->cluster_id;
    origin->lineage->epoch =
        checksum_hash64(slice_make(&id_bytes, sizeof(id_bytes)), plan->epoch_seed);

    origin->members = ARENA_ARRAY(arena, Flotilla__Disk__V1__Member *, plan->node_count);
    origin->n_members = plan->node_count;
    for (size_t i = 0; i < plan->node_count; i++) {
        Flotilla__Disk__V1__Member *member =
            message_create(&flotilla__disk__v1__member__descriptor, arena);
        member->replica_id = i + 1;
        member->node_id = plan->node_ids[i];
        member->voter = i < plan->voter_count;
        origin->members[i] = member;
    }
    return origin;
}

Flotilla__Disk__V1__PlannedMember *catalog_make_planned_member(uint64_t node_id, bool voter,
                                                               struct arena *arena)
{
    Flotilla__Disk__V1__PlannedMember *member =
        message_create(&flotilla__disk__v1__planned_member__descriptor, arena);
    member->node_id = node_id;
    member->voter = voter;
    return member;
}

Flotilla__Disk__V1__CatalogGroup *catalog_build_group(const struct origin_plan *plan,
                                                      struct arena *arena)
{
    Flotilla__Disk__V1__CatalogGroup *group =
        message_create(&flotilla__disk__v1__catalog_group__descriptor, arena);
    group->origin = build_origin(plan, arena);
    group->committed = ARENA_NEW(arena, Flotilla__Disk__V1__Configuration);
    *group->committed = raft_config_describe_origin(group->origin);

    group->plan = message_create(&flotilla__disk__v1__group_plan__descriptor, arena);
    group->plan->generation = group->committed->plan_generation;
    group->plan->timing = plan->timing;
    group->plan->quota_bytes = plan->quota_bytes;
    group->plan->replicas = plan->replicas;
    group->plan->members =
        ARENA_ARRAY(arena, Flotilla__Disk__V1__PlannedMember *, plan->node_count);
    group->plan->n_members = plan->node_count;
    for (size_t i = 0; i < plan->node_count; i++) {
        group->plan->members[i] =
            catalog_make_planned_member(plan->node_ids[i], i < plan->voter_count, arena);
    }
    return group;
}

/* A fourth voter would survive no more failures than three. Two both vote, so that neither holds
 * the only copy that counts. */
static uint32_t count_catalog_replicas(size_t founder_count)
{
    return founder_count >= 5 ? 5 : CATALOG_DEFAULT_REPLICAS;
}

/* A copy with all that founders may leave out. Completing it again changes nothing. */
static Flotilla__Disk__V1__CatalogSettings
complete_settings(const Flotilla__Disk__V1__CatalogSettings *given, struct arena *arena)
{
    Flotilla__Disk__V1__CatalogSettings settings = *given;
    settings.cluster_version = MAX(given->cluster_version, 1);
    if (settings.timing == NULL) {
        settings.timing = raft_timing_to_message(&RAFT_DEFAULT_TIMING, arena);
    }
    settings.founders = ARENA_ARRAY(arena, Flotilla__Disk__V1__CatalogNode *, given->n_founders);
    for (size_t i = 0; i < given->n_founders; i++) {
        Flotilla__Disk__V1__CatalogNode *node = ARENA_NEW(arena, Flotilla__Disk__V1__CatalogNode);
        *node = *given->founders[i];
        node->id = i + 1;
        node->revision = 1;
        node->state = FLOTILLA__DISK__V1__NODE_STATE__NODE_STATE_ACTIVE;
        if (node->abilities == NULL) {
            node->abilities = message_create(&flotilla__disk__v1__abilities__descriptor, arena);
        }
        settings.founders[i] = node;
    }
    return settings;
}

static Flotilla__Disk__V1__CatalogGroup *
build_catalog(const Flotilla__Disk__V1__CatalogSettings *settings, struct arena *arena)
{
    uint64_t *node_ids = ARENA_ARRAY(arena, uint64_t, settings->n_founders);
    for (size_t i = 0; i < settings->n_founders; i++) {
        node_ids[i] = settings->founders[i]->id;
    }
    uint32_t replicas = count_catalog_replicas(settings->n_founders);
    struct origin_plan plan = {
        .group_id = CATALOG_GROUP_ID,
        .kind = FLOTILLA__DISK__V1__GROUP_KIND__GROUP_KIND_CATALOG,
        .policy = FLOTILLA__DISK__V1__POLICY__POLICY_DURABLE,
        .cluster_id = settings->cluster_id,
        .epoch_seed = settings->cluster_id,
        .settings = &settings->base,
        .timing = settings->timing,
        .node_ids = node_ids,
        .node_count = settings->n_founders,
        .voter_count = MIN(settings->n_founders, replicas),
        .replicas = replicas,
    };
    Flotilla__Disk__V1__CatalogGroup *catalog = catalog_build_group(&plan, arena);
    catalog->name = CATALOG_GROUP_NAME;
    return catalog;
}

Flotilla__Disk__V1__Admission *
catalog_make_admission(const Flotilla__Disk__V1__CatalogSettings *settings, uint64_t node_id,
                       struct arena *arena)
{
    ASSERT(node_id >= 1 && node_id <= settings->n_founders && settings->n_founders <= LIMIT_NODES);
    Flotilla__Disk__V1__CatalogSettings complete = complete_settings(settings, arena);
    Flotilla__Disk__V1__Admission *admission =
        message_create(&flotilla__disk__v1__admission__descriptor, arena);
    admission->node_id = node_id;
    admission->catalog = build_catalog(&complete, arena);
    admission->nodes = complete.founders;
    admission->n_nodes = complete.n_founders;
    admission->cluster_version = complete.cluster_version;
    return admission;
}
