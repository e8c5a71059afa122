/* Replaces a keyspace's map of shards after a recovery, and has the shards fitted to it. */
#include "groups/machines/catalog/catalog_actions.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/message.h"
#include "base/vector.h"
#include "groups/machines/catalog/catalog_breaks.h"
#include "groups/machines/catalog/catalog_origin.h"
#include "groups/machines/leap.h"

typedef Flotilla__Disk__V1__CatalogGroup Group;
typedef Flotilla__Disk__V1__CatalogCommand__SettleKeyspace Command;
typedef Flotilla__Disk__V1__CatalogCommand__ShardRange ShardRange;

/* What the command says of one group. */
struct order {
    uint64_t group_id;
    const ShardRange *range; /* NULL if it is removed. */
};

struct settlement {
    struct catalog_action *action;
    const Command *command;
    struct arena *arena;  /* Outlasts the visits of a walk. */
    struct order *orders; /* By id. */
    size_t order_count;
    size_t found_count;
    VECTOR(struct key_span) ranges; /* Of the shards afterwards. */
    uint64_t floor_revision;
    VECTOR(struct renewal) renewals;
};

static int compare_orders(const void *left, const void *right)
{
    uint64_t a = ((const struct order *)left)->group_id;
    uint64_t b = ((const struct order *)right)->group_id;
    return (a > b) - (a < b);
}

static const struct order *find_order(const struct settlement *settlement, uint64_t group_id)
{
    return bsearch(&(struct order){.group_id = group_id}, settlement->orders,
                   settlement->order_count, sizeof(struct order), compare_orders);
}

static struct key_span make_span(ProtobufCBinaryData start, ProtobufCBinaryData end)
{
    return (struct key_span){slice_from_field(start), slice_from_field(end)};
}

/* Also notes the ranges of the gaps. */
static void list_orders(struct settlement *settlement)
{
    const Command *command = settlement->command;
    struct order *orders = ARENA_ARRAY(settlement->arena, struct order,
                                       command->n_ranges + command->n_removed_group_ids);
    size_t count = 0;
    for (size_t i = 0; i < command->n_ranges; i++) {
        const ShardRange *range = command->ranges[i];
        VECTOR_PUSH(&settlement->ranges, make_span(range->range_start, range->range_end));
        if (range->group_id != 0) {
            orders[count++] = (struct order){range->group_id, range};
        }
    }
    for (size_t i = 0; i < command->n_removed_group_ids; i++) {
        orders[count++] = (struct order){command->removed_group_ids[i], NULL};
    }
    qsort(orders, count, sizeof *orders, compare_orders);
    settlement->orders = orders;
    settlement->order_count = count;
}

/* ---- Checking ---- */

/* No reshaping that goes on may lose its other shard. */
static bool note_range(void *context, Group *group)
{
    struct settlement *settlement = context;
    if (find_order(settlement, group->origin->id) != NULL) {
        settlement->found_count++;
        return true;
    }
    if (group->shard != NULL) {
        struct key_span range = make_span(group->shard->range_start, group->shard->range_end);
        VECTOR_PUSH(&settlement->ranges, key_span_copy(range, settlement->arena));
    }
    return group->doubt != FLOTILLA__DISK__V1__DOUBT__DOUBT_UNSPECIFIED
               ? group->shard != NULL
               : group->reshaping == NULL ||
                     find_order(settlement, group->reshaping->other_group_id) == NULL;
}

static int compare_starts(const void *a, const void *b)
{
    return slice_compare(((const struct key_span *)a)->start, ((const struct key_span *)b)->start);
}

static bool covers_each_key_once(struct key_span *ranges, size_t count)
{
    if (count == 0) {
        return false;
    }
    qsort(ranges, count, sizeof *ranges, compare_starts);
    for (size_t i = 0; i < count; i++) {
        struct slice start = i > 0 ? ranges[i - 1].end : SLICE_EMPTY;
        if (!slice_equal(ranges[i].start, start) || key_span_is_empty(ranges[i]) ||
            (ranges[i].end.size == 0) != (i + 1 == count) ||
            start.size > CATALOG_MAX_SPLIT_KEY_BYTES) {
            return false;
        }
    }
    return true;
}

static bool check_settlement(struct settlement *settlement,
                             const Flotilla__Disk__V1__CatalogKeyspace *keyspace)
{
    struct catalog_action *action = settlement->action;
    const Command *command = settlement->command;
    bool fits = keyspace != NULL && keyspace->unsettled_id == command->unsettled_id &&
                catalog_store_walk_shards(action->store, keyspace->id, note_range, settlement) &&
                settlement->found_count == settlement->order_count &&
                covers_each_key_once(settlement->ranges.items, settlement->ranges.count);
    if (!fits) {
        return status_fail(action->status, REASON_PRECONDITION_FAILED,
                           "the keyspace's shards have changed meanwhile; try again");
    }
    size_t gap_count = command->n_ranges + command->n_removed_group_ids - settlement->order_count;
    size_t node_count = 0;
    roster_list_placeable(&action->roster, settlement->arena, &node_count);
    if (gap_count > 0 && node_count == 0) {
        return status_fail(action->status, REASON_PRECONDITION_FAILED,
                           "no node takes replicas, and a gap needs one; add a node first");
    }
    return catalog_check_room(action, gap_count);
}

/* ---- Changing ---- */

enum continuity {
    KEYS_GO_ON,
    KEYS_RENEWED,
    KEYS_FROM_FORMER_HOLDER,
};

static void begin_fitting(struct settlement *settlement, Group *group, enum continuity continuity)
{
    struct catalog_store *store = settlement->action->store;
    bool renews = continuity != KEYS_GO_ON;
    if (renews) {
        struct key_span range = make_span(group->shard->range_start, group->shard->range_end);
        VECTOR_PUSH(
            &settlement->renewals,
            (struct renewal){key_span_copy(range, settlement->arena), group->shard->gap,
                             continuity == KEYS_FROM_FORMER_HOLDER ? group->origin->id : 0});
    }
    group->shard->gap &= !settlement->command->fill_gaps;
    group->shard->oversized = false;
    group->doubt = FLOTILLA__DISK__V1__DOUBT__DOUBT_UNSPECIFIED;
    group->reshaping = message_create(&flotilla__disk__v1__reshaping__descriptor, store->arena);
    group->reshaping->id = ++store->header.last_reshaping_id;
    group->reshaping->role = FLOTILLA__DISK__V1__RESHAPING_ROLE__RESHAPING_ROLE_FITTING;
    group->reshaping->other_group_id = group->origin->id;
    group->reshaping->floor_revision = renews ? settlement->floor_revision : 0;
}

/* The balancer adds the rest. */
static void place_on_live_nodes(const struct catalog_action *action, struct origin_plan *plan)
{
    size_t node_count = 0;
    struct placement_node *nodes =
        roster_list_placeable(&action->roster, action->store->arena, &node_count);
    size_t live_count = 0;
    for (size_t i = 0; i < node_count; i++) {
        live_count += nodes[i].live;
    }
    size_t count = MAX(1, MIN(live_count, plan->replicas));
    size_t *chosen = ARENA_ARRAY(action->store->arena, size_t, count);
    uint64_t *node_ids = ARENA_ARRAY(action->store->arena, uint64_t, count);
    placement_place_group(nodes, node_count, count, chosen);
    for (size_t i = 0; i < count; i++) {
        node_ids[i] = nodes[chosen[i]].id;
    }
    plan->node_ids = node_ids;
    plan->node_count = plan->voter_count = count;
}

static void add_gap(struct settlement *settlement,
                    const Flotilla__Disk__V1__CatalogKeyspace *keyspace, const ShardRange *range)
{
    struct catalog_store *store = settlement->action->store;
    Flotilla__Disk__V1__KvSettings settings = FLOTILLA__DISK__V1__KV_SETTINGS__INIT;
    settings.layout = keyspace->spec->layout;
    settings.range_start = range->range_start;
    settings.range_end = range->range_end;
    settings.history = keyspace->spec->history;
    settings.counts_history = keyspace->spec->etcd;
    settings.mirror = keyspace->source->mirror;
    settings.sealed = keyspace->source->seal != FLOTILLA__DISK__V1__SEAL__SEAL_UNSPECIFIED;
    settings.gap = true;

    struct origin_plan plan = {.group_id = store->header.next_group_id,
                               .kind = FLOTILLA__DISK__V1__GROUP_KIND__GROUP_KIND_KV,
                               .policy = keyspace->spec->policy,
                               .cluster_id = store->header.cluster_id,
                               .epoch_seed = settlement->action->command->epoch_seed,
                               .settings = &settings.base,
                               .timing = store->header.timing,
                               .quota_bytes = keyspace->spec->quota_bytes,
                               .replicas = keyspace->replicas};
    place_on_live_nodes(settlement->action, &plan);
    Group *group = catalog_build_group(&plan, store->arena);
    char name[CATALOG_MAX_SHARD_NAME_BYTES + 1];
    (void)snprintf(name, sizeof(name), "%s%c%" PRIu64, keyspace->name, CATALOG_SHARD_SEPARATOR,
                   plan.group_id);
    group->name = name;
    group->keyspace_id = keyspace->id;
    group->plan->leader_zone = keyspace->leader_zone;
    group->shard = message_create(&flotilla__disk__v1__catalog_shard__descriptor, store->arena);
    group->shard->range_start = range->range_start;
    group->shard->range_end = range->range_end;
    group->shard->gap = true;
    begin_fitting(settlement, group, KEYS_RENEWED);
    catalog_store_add_group(store, group);
}

/* Returns whether it gets keys that were not its own. */
static bool assign_range(struct catalog_store *store, Group *group, const ShardRange *range)
{
    Flotilla__Disk__V1__CatalogShard *shard = group->shard;
    bool gains = shard == NULL || !key_span_covers(make_span(shard->range_start, shard->range_end),
                                                   make_span(range->range_start, range->range_end));
    if (shard == NULL) {
        shard = message_create(&flotilla__disk__v1__catalog_shard__descriptor, store->arena);
    }
    shard->start_fixed &=
        slice_equal(slice_from_field(shard->range_start), slice_from_field(range->range_start));
    shard->range_start = range->range_start;
    shard->range_end = range->range_end;
    group->shard = shard;
    group->merged = NULL;
    return gains;
}

static bool fit_shard(void *context, Group *group)
{
    struct settlement *settlement = context;
    const struct order *order = find_order(settlement, group->origin->id);
    bool fills = group->shard != NULL && group->shard->gap && settlement->command->fill_gaps;
    bool in_doubt = group->doubt != FLOTILLA__DISK__V1__DOUBT__DOUBT_UNSPECIFIED;
    if (order != NULL ? order->range == NULL : !in_doubt && !fills) {
        return true;
    }
    /* A fitting that this one replaces may not have been applied. */
    bool renews = group->doubt == FLOTILLA__DISK__V1__DOUBT__DOUBT_LOST_QUORUM ||
                  (group->reshaping != NULL && group->reshaping->floor_revision != 0);
    enum continuity continuity = KEYS_GO_ON;
    if (renews) {
        continuity = settlement->command->holders_in_doubt ? KEYS_FROM_FORMER_HOLDER : KEYS_RENEWED;
    }
    if (order != NULL) {
        bool gains = assign_range(settlement->action->store, group, order->range);
        continuity = gains || order->range->renews ? KEYS_FROM_FORMER_HOLDER : continuity;
    }
    begin_fitting(settlement, group, continuity);
    group->plan->generation += group->plan->holds_voters != 0;
    group->plan->holds_voters = false;
    catalog_store_update_group(settlement->action->store, group);
    return true;
}

static uint64_t choose_floor(const struct catalog_action *action,
                             const Flotilla__Disk__V1__CatalogSource *source)
{
    uint64_t highest = MIN(action->command->settle_keyspace->highest_revision, INT64_MAX / 2);
    for (size_t i = 0; i < source->n_breaks; i++) {
        highest = MAX(highest, source->breaks[i]->revision);
    }
    return leap_past(highest, action->store->wall_ms);
}

static void note_breaks(struct settlement *settlement, Flotilla__Disk__V1__CatalogSource *source)
{
    if (settlement->renewals.count > 0) {
        qsort(settlement->renewals.items, settlement->renewals.count, sizeof(struct renewal),
              compare_starts);
    }
    VECTOR_FOREACH (renewal, &settlement->renewals) {
        catalog_note_break(source, *renewal, settlement->floor_revision, settlement->arena);
    }
    VECTOR_FREE(&settlement->renewals);
}

/* Each range is announced with its new owner before any shard's removal is. */
bool catalog_settle_keyspace(struct catalog_action *action)
{
    struct catalog_store *store = action->store;
    const Command *command = action->command->settle_keyspace;
    Flotilla__Disk__V1__CatalogKeyspace *keyspace =
        catalog_store_get_keyspace(store, command->keyspace_id);
    struct settlement settlement = {.action = action, .command = command, .arena = store->arena};
    list_orders(&settlement);
    bool sound = check_settlement(&settlement, keyspace);
    VECTOR_FREE(&settlement.ranges);
    if (!sound) {
        return false;
    }
    settlement.floor_revision = choose_floor(action, keyspace->source);
    catalog_store_walk_shards(store, keyspace->id, fit_shard, &settlement);
    for (size_t i = 0; i < command->n_ranges; i++) {
        if (command->ranges[i]->group_id == 0) {
            add_gap(&settlement, keyspace, command->ranges[i]);
        }
    }
    for (size_t i = 0; i < command->n_removed_group_ids; i++) {
        catalog_store_remove_group(store,
                                   catalog_store_get_group(store, command->removed_group_ids[i]));
    }
    note_breaks(&settlement, keyspace->source);
    keyspace->unsettled_id = 0;
    keyspace->known_reshaping_id = 0;
    catalog_store_update_keyspace(store, keyspace);
    action->result->id = keyspace->id;
    return true;
}
