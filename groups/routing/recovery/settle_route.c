/* SettleKeyspace: gives up the shards that are gone, holds those in doubt, reads every shape, has
 * the catalog take the new map, and waits until the shards' leaders have fitted them to it. */
#include "groups/routing/recovery/recovery_routes.h"

#include "groups/machines/catalog/catalog_recovery.h"
#include "groups/routing/admin_views.h"
#include "groups/routing/catalog_call.h"
#include "groups/routing/recovery/claims.h"

#define DOUBT(name) FLOTILLA__DISK__V1__DOUBT__DOUBT_##name

typedef Flotilla__Disk__V1__CatalogCommand__SettleKeyspace Command;

struct settling {
    struct route_call *call;
    const Flotilla__V1__SettleKeyspaceRequest *request;
    uint64_t keyspace_id;
    uint64_t unsettled_id; /* When the shards were listed. */
    struct examination *examination;
    struct subject *shards;
    size_t count;
    bool has_frozen;
    Flotilla__V1__SettleKeyspaceResponse response;
};

/* NULL, with the call refused, if another recovery has overtaken this one. */
static const struct directory_keyspace *require_keyspace(const struct settling *settling)
{
    const struct directory *directory = route_get_directory(settling->call);
    const struct directory_keyspace *keyspace =
        directory_get_keyspace(directory, settling->keyspace_id);
    if (keyspace == NULL || keyspace->unsettled_id != settling->unsettled_id) {
        route_refuse(settling->call, REASON_PRECONDITION_FAILED,
                     "the keyspace has changed meanwhile; try again");
        return NULL;
    }
    return keyspace;
}

static void refuse_for(const struct settling *settling, const struct subject *shard,
                       enum reason reason, const char *problem)
{
    route_refuse(settling->call, reason, "shard '%s' %s",
                 admin_name_group(settling->call, shard->group_id), problem);
}

/* ---- The end ---- */

static bool is_fitted(void *context)
{
    const struct settling *settling = context;
    const struct directory_keyspace *keyspace =
        directory_get_keyspace(route_get_directory(settling->call), settling->keyspace_id);
    for (size_t i = 0; keyspace != NULL && i < keyspace->shard_count; i++) {
        if (keyspace->shards[i].group->reshaping.role == DIRECTORY_FITTING) {
            return false;
        }
    }
    return true;
}

static void respond(void *context, bool fitted)
{
    struct settling *settling = context;
    Flotilla__V1__SettleKeyspaceResponse *response = &settling->response;
    if (!fitted) {
        route_refuse(
            settling->call, REASON_OUTCOME_UNKNOWN,
            "the keyspace is settled, but not every shard has its range yet; repeat the call");
        return;
    }
    claims_sort_gaps(response->gaps, response->n_gaps);
    claims_sort_gaps(response->filled_gaps, response->n_filled_gaps);
    route_succeed(settling->call, &response->base);
}

static void await_fitting(struct settling *settling)
{
    catalog_call_await(settling->call, settling->call->deadline_ms, is_fitted, respond, settling);
}

static void take_settlement(void *context, const Flotilla__Disk__V1__CatalogResult *result,
                            struct position position)
{
    (void)result;
    (void)position;
    await_fitting(context);
}

/* ---- The new map ---- */

static void add_range(Command *command, uint64_t group_id, struct key_span span, bool renews,
                      struct arena *arena)
{
    Flotilla__Disk__V1__CatalogCommand__ShardRange *range =
        message_create(&flotilla__disk__v1__catalog_command__shard_range__descriptor, arena);
    range->group_id = group_id;
    range->range_start = slice_to_field(span.start);
    range->range_end = slice_to_field(span.end);
    range->renews = renews;
    command->ranges[command->n_ranges++] = range;
}

/* Another shard may have gone on with keys that this one did not serve. */
static bool gains_keys(const struct claim *claim)
{
    struct key_span own = kv_shape_get_range(claim->shape);
    return claim->shape->phase == KV_PHASE(FROZEN) || !key_span_covers(own, claim->range);
}

static void add_outcome(Command *command, const struct claim *claim, struct arena *arena)
{
    bool stays = claim->listed && key_span_covers(claim->range, claim->listed_range) &&
                 key_span_covers(claim->listed_range, claim->range);
    if (claim->standing == CLAIM_FIXED) {
        return;
    }
    if (!claim->wins) {
        if (claim->listed || claim->standing != CLAIM_LIVE) {
            command->removed_group_ids[command->n_removed_group_ids++] = claim->group_id;
        }
    } else if (claim->standing == CLAIM_LIVE || !stays || gains_keys(claim)) {
        add_range(command, claim->group_id, claim->range, gains_keys(claim), arena);
    }
}

static void note_gap(struct settling *settling, struct key_span range, bool can_be_filled)
{
    Flotilla__V1__SettleKeyspaceResponse *response = &settling->response;
    if (can_be_filled && settling->request->fill_gaps) {
        claims_add_gap(settling->call, response->filled_gaps, &response->n_filled_gaps, range);
    } else {
        claims_add_gap(settling->call, response->gaps, &response->n_gaps, range);
    }
}

static void list_gaps(struct settling *settling, const struct claim *claims, struct gaps gaps)
{
    struct route_call *call = settling->call;
    size_t room = gaps.count + settling->count;
    settling->response.gaps = ARENA_ARRAY(call->arena, Flotilla__V1__RangeGap *, room);
    settling->response.filled_gaps = ARENA_ARRAY(call->arena, Flotilla__V1__RangeGap *, room);
    for (size_t i = 0; i < gaps.count; i++) {
        note_gap(settling, gaps.items[i], true);
    }
    for (size_t i = 0; i < settling->count; i++) {
        const struct directory_group *group =
            directory_get_group(route_get_directory(call), claims[i].group_id);
        bool is_away = settling->shards[i].verdict.kind == VERDICT_NO_SURVIVOR;
        if (claims[i].wins && group != NULL && (group->gap || is_away)) {
            note_gap(settling, claims[i].range, !is_away);
        }
    }
}

/* It may come back, so it keeps its keys; but clipping another to that could delete the last copy.
 */
static bool blocks_settlement(const struct settling *settling, const struct claim *claims,
                              size_t position)
{
    const struct claim *away = &claims[position];
    const struct directory_group *group =
        directory_get_group(route_get_directory(settling->call), away->group_id);
    if (settling->shards[position].verdict.kind != VERDICT_NO_SURVIVOR ||
        away->standing != CLAIM_FIXED || !away->listed) {
        return false;
    }
    bool blocks = group->doubt != DOUBT(UNSPECIFIED);
    for (size_t i = 0; !blocks && i < settling->count; i++) {
        blocks = claims[i].standing == CLAIM_RECOVERED &&
                 !key_span_is_empty(key_span_intersect(kv_shape_get_holdings(claims[i].shape),
                                                       away->listed_range));
    }
    return blocks;
}

static void submit_map(struct settling *settling, const struct directory_keyspace *keyspace,
                       const struct claim *claims, struct gaps gaps)
{
    struct arena *arena = settling->call->arena;
    Command settle = FLOTILLA__DISK__V1__CATALOG_COMMAND__SETTLE_KEYSPACE__INIT;
    settle.keyspace_id = settling->keyspace_id;
    settle.unsettled_id = settling->unsettled_id;
    settle.fill_gaps = settling->request->fill_gaps;
    settle.holders_in_doubt = claims_leave_holders_in_doubt(keyspace, claims, settling->count);
    settle.ranges = ARENA_ARRAY(arena, Flotilla__Disk__V1__CatalogCommand__ShardRange *,
                                settling->count + gaps.count);
    settle.removed_group_ids = ARENA_ARRAY(arena, uint64_t, settling->count);
    for (size_t i = 0; i < settling->count; i++) {
        add_outcome(&settle, &claims[i], arena);
        if (settling->shards[i].shape != NULL) {
            settle.highest_revision =
                MAX(settle.highest_revision, settling->shards[i].shape->revision);
        }
    }
    for (size_t i = 0; i < gaps.count; i++) {
        add_range(&settle, 0, gaps.items[i], true, arena);
    }
    if (settling->unsettled_id == 0) {
        /* Its shards may have split since they were listed, and none is in doubt. */
        settle.n_ranges = settle.n_removed_group_ids = 0;
    }
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_SETTLE_KEYSPACE;
    command.settle_keyspace = &settle;
    catalog_call_submit(settling->call, &command, take_settlement, settling);
}

static void take_shapes(void *context)
{
    struct settling *settling = context;
    struct route_call *call = settling->call;
    const struct directory_keyspace *keyspace = require_keyspace(settling);
    if (keyspace == NULL) {
        return;
    }
    for (size_t i = 0; settling->unsettled_id != 0 && i < settling->count; i++) {
        const struct subject *shard = &settling->shards[i];
        if (shard->verdict.kind != VERDICT_NO_SURVIVOR &&
            (shard->shape == NULL || shard->shape->shape == NULL) &&
            directory_get_group(route_get_directory(call), shard->group_id) != NULL) {
            refuse_for(settling, shard, REASON_NO_QUORUM, "did not answer in time; try again");
            return;
        }
    }
    struct claim *claims = claims_gather(call, keyspace, settling->shards, settling->count,
                                         (struct claims_outlook){0});
    struct gaps gaps = tiling_settle(claims, settling->count, call->arena);
    for (size_t i = 0; i < settling->count; i++) {
        if (blocks_settlement(settling, claims, i)) {
            refuse_for(settling, &settling->shards[i], REASON_PRECONDITION_FAILED,
                       "has no survivor, and another may hold its keys; bring one of its nodes "
                       "back, or give it up");
            return;
        }
    }
    gaps.count = settling->unsettled_id != 0 ? gaps.count : 0;
    list_gaps(settling, claims, gaps);
    if (settling->unsettled_id != 0 || settling->response.n_filled_gaps > 0) {
        submit_map(settling, keyspace, claims, gaps);
    } else {
        await_fitting(settling);
    }
}

static void ask_shapes(struct settling *settling)
{
    struct route_call *call = settling->call;
    struct inquiry *inquiry = inquiry_begin(call);
    for (size_t i = 0; settling->unsettled_id != 0 && i < settling->count; i++) {
        struct subject *shard = &settling->shards[i];
        const struct directory_group *group =
            directory_get_group(route_get_directory(call), shard->group_id);
        if (group != NULL && shard->verdict.kind != VERDICT_NO_SURVIVOR) {
            bool holds = group->doubt != DOUBT(UNSPECIFIED);
            claims_ask_shape(call, inquiry, shard, holds ? HOST_WRITE : HOST_READ,
                             holds ? settling->unsettled_id : 0);
        }
    }
    inquiry_run(inquiry, take_shapes, settling);
}

/* ---- Shards that are gone ---- */

static void start_over(void *context, const Flotilla__Disk__V1__CatalogResult *result,
                       struct position position)
{
    (void)result;
    (void)position;
    route_admin_settle_keyspace(((struct settling *)context)->call);
}

/* Returns whether there were any that the catalog did not know of. */
static bool give_up_gone_shards(struct settling *settling)
{
    struct route_call *call = settling->call;
    const struct directory *directory = route_get_directory(call);
    Flotilla__Disk__V1__CatalogCommand__RecoverGroups groups =
        FLOTILLA__DISK__V1__CATALOG_COMMAND__RECOVER_GROUPS__INIT;
    groups.successions = ARENA_ARRAY(call->arena, Flotilla__Disk__V1__CatalogCommand__Succession *,
                                     CATALOG_MAX_SUCCESSIONS);
    for (size_t i = 0; i < settling->count && groups.n_successions < CATALOG_MAX_SUCCESSIONS; i++) {
        const struct subject *shard = &settling->shards[i];
        if (claims_is_gone(directory, shard) &&
            directory_get_group(directory, shard->group_id)->doubt != DOUBT(LOST_QUORUM)) {
            groups.successions[groups.n_successions++] =
                examination_make_succession(shard, call->arena);
        }
    }
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_RECOVER_GROUPS;
    command.recover_groups = &groups;
    if (groups.n_successions > 0) {
        catalog_call_submit(call, &command, start_over, settling);
    }
    return groups.n_successions > 0;
}

/* Empty replicas could otherwise still be filled, and start to serve. */
static bool freeze_gone_shards(struct settling *settling)
{
    bool freezes = false;
    for (size_t i = 0; i < settling->count; i++) {
        struct subject *shard = &settling->shards[i];
        if (claims_is_gone(route_get_directory(settling->call), shard) &&
            !verdict_is_all_frozen(&shard->verdict)) {
            examination_freeze(settling->examination, shard);
            freezes = true;
        }
    }
    return freezes;
}

static void take_verdicts(void *context)
{
    struct settling *settling = context;
    if (require_keyspace(settling) == NULL) {
        return;
    }
    for (size_t i = 0; i < settling->count; i++) {
        const struct subject *shard = &settling->shards[i];
        struct status status;
        if (shard->verdict.kind == VERDICT_LOST_QUORUM) {
            refuse_for(settling, shard, REASON_PRECONDITION_FAILED,
                       "has no quorum; make a new plan, and recover it first");
            return;
        }
        if (!examination_check(settling->examination, shard, &status)) {
            route_fail(settling->call, &status);
            return;
        }
    }
    if (!freeze_gone_shards(settling)) {
        if (!give_up_gone_shards(settling)) {
            ask_shapes(settling);
        }
    } else if (settling->has_frozen) {
        route_refuse(settling->call, REASON_NO_QUORUM, "a replica was not frozen; try again");
    } else {
        settling->has_frozen = true;
        examination_run(settling->examination, take_verdicts, settling);
    }
}

void route_admin_settle_keyspace(struct route_call *call)
{
    const Flotilla__V1__SettleKeyspaceRequest *request = (const void *)call->request;
    const struct directory_keyspace *keyspace = route_find_keyspace(call, request->keyspace);
    if (keyspace == NULL || !route_require_current_catalog(call)) {
        return;
    }
    const struct directory *directory = route_get_directory(call);
    struct settling *settling = ARENA_NEW(call->arena, struct settling);
    *settling = (struct settling){.call = call,
                                  .request = request,
                                  .keyspace_id = keyspace->id,
                                  .unsettled_id = keyspace->unsettled_id,
                                  .response = FLOTILLA__V1__SETTLE_KEYSPACE_RESPONSE__INIT};
    const struct directory_group *first = claims_first_group(directory, keyspace);
    for (const struct directory_group *group = first; group != NULL;
         group = claims_next_group(directory, group)) {
        settling->count++;
    }
    settling->examination = examination_begin(call, settling->count);
    settling->shards = settling->examination->subjects + 1;
    for (const struct directory_group *group = first; group != NULL;
         group = claims_next_group(directory, group)) {
        examination_add(settling->examination, group);
    }
    examination_run(settling->examination, take_verdicts, settling);
}
