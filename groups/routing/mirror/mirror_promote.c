/* PromoteMirror: checks that the copy is whole, promotes its groups, and last tells the catalog.
 * So a source is listed as a mirror until all of it takes writes, and a repeat finishes the job. */
#include "groups/machines/leap.h"
#include "groups/routing/admin_lookups.h"
#include "groups/routing/mirror/mirror_log.h"
#include "groups/routing/mirror/mirror_routes.h"
#include "groups/routing/mirror/mirror_shards.h"
#include "groups/routing/router_parts.h"

struct promotion {
    struct mirror_target target; /* First, so that either stands for the other. */
    bool leaps;
};

static void answer(struct route_call *call, bool changed)
{
    Flotilla__V1__PromoteMirrorResponse response = FLOTILLA__V1__PROMOTE_MIRROR_RESPONSE__INIT;
    response.changed = changed;
    route_succeed(call, &response.base);
}

static void take_record(void *context, const Flotilla__Disk__V1__CatalogResult *result,
                        struct position position)
{
    (void)result;
    (void)position;
    answer(context, true);
}

static void record_promotion(const struct mirror_target *target)
{
    Flotilla__Disk__V1__CatalogCommand__ChangeSource change =
        FLOTILLA__DISK__V1__CATALOG_COMMAND__CHANGE_SOURCE__INIT;
    change.promotes = true;
    mirror_change_source(target, &change, take_record, target->call);
}

static void refuse_incomplete(const struct mirror_target *target)
{
    route_refuse(target->call, REASON_PRECONDITION_FAILED,
                 "the mirror's contents have not all been copied; let its copier finish, or "
                 "force the promotion and do without the rest");
}

static void take_log_promotion(void *context, const struct log_effect *effect)
{
    (effect != NULL ? record_promotion : refuse_incomplete)(context);
}

static void take_shard_promotions(void *context, const struct mirror_tally *tally)
{
    (void)tally;
    record_promotion(context);
}

static void promote_shards(void *context, const struct mirror_tally *tally)
{
    const struct promotion *promotion = context;
    const struct mirror_target *target = &promotion->target;
    const Flotilla__V1__PromoteMirrorRequest *request = (const void *)target->call->request;
    if (tally->incomplete && !request->force) {
        refuse_incomplete(target);
        return;
    }
    Flotilla__Disk__V1__KvControl control = FLOTILLA__DISK__V1__KV_CONTROL__INIT;
    control.action_case = KV_CONTROL(PROMOTE);
    control.promote = KV_NEW(target->call->arena, control__promote);
    control.promote->forced = request->force;
    if (promotion->leaps) {
        struct platform *platform = target->call->router->platform;
        control.promote->revision = leap_past(tally->revision, platform->wall_ms(platform));
    }
    mirror_shards_control(target, &control, take_shard_promotions, context);
}

void route_mirror_promote(struct route_call *call)
{
    const Flotilla__V1__PromoteMirrorRequest *request = (const void *)call->request;
    struct promotion *promotion = ARENA_NEW(call->arena, struct promotion);
    struct mirror_target *target = &promotion->target;
    if (!admin_check_cluster(call, request->expected_cluster_id) ||
        !mirror_find_named(call, request->kind, request->name, target) ||
        !route_require_current_catalog(call)) {
        return;
    }
    if (!mirror_get_source(target)->mirror) {
        answer(call, false);
    } else if (target->is_keyspace) {
        /* etcd's clients have bare revisions, with no lineage that would tell them of a loss. */
        const struct directory_keyspace *keyspace = mirror_get_keyspace(target);
        promotion->leaps = keyspace->spec->etcd && !request->keep_revision &&
                           keyspace->source->seal == FLOTILLA__DISK__V1__SEAL__SEAL_UNSPECIFIED;
        mirror_shards_tell(target, KV_CONTROL(DESCRIBE), 0, promote_shards, promotion);
    } else {
        mirror_log_write(target,
                         &(struct log_operation){.kind = LOG_PROMOTE, .forced = request->force},
                         take_log_promotion, target);
    }
}
