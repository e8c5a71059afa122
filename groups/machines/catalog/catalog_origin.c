/* The origins of new groups, the catalog's own among them. */
#include "groups/machines/catalog/catalog_origin.h"

#include <endian.h>

#include "base/assert.h"
#include "base/checksum.h"
#include "base/message.h"
#include "groups/common/identity.h"

Flotilla__Disk__V1__GroupOrigin *catalog_build_origin(const struct origin_plan *plan,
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

/* A fourth voter would survive no more failures than three. Two both vote, so that neither holds
 * the only copy that counts. */
static size_t count_catalog_voters(size_t founder_count)
{
    return founder_count >= 5 ? 5 : MIN(founder_count, 3);
}

Flotilla__Disk__V1__GroupOrigin *
catalog_make_origin(const Flotilla__Disk__V1__CatalogSettings *settings, struct arena *arena)
{
    ASSERT(settings->n_founders >= 1 && settings->n_founders <= LIMIT_NODES);
    uint64_t *node_ids = ARENA_ARRAY(arena, uint64_t, settings->n_founders);
    for (size_t i = 0; i < settings->n_founders; i++) {
        node_ids[i] = settings->founders[i]->id;
    }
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
        .voter_count = count_catalog_voters(settings->n_founders),
    };
    return catalog_build_origin(&plan, arena);
}
