/* Begins and ends splits and merges. The shards' own part is in groups/machines/kv/kv_reshape.h. */
#include "groups/machines/catalog/catalog_actions.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/assert.h"
#include "base/message.h"
#include "groups/machines/catalog/catalog_origin.h"

#define ROLE(name) FLOTILLA__DISK__V1__RESHAPING_ROLE__RESHAPING_ROLE_##name

typedef Flotilla__Disk__V1__CatalogGroup Group;
typedef Flotilla__Disk__V1__CatalogCommand__BeginSplit BeginSplit;

static bool are_bounds_equal(ProtobufCBinaryData a, ProtobufCBinaryData b)
{
    return slice_equal(slice_from_field(a), slice_from_field(b));
}

static bool refuse(const struct catalog_action *action, const Group *group, const char *problem)
{
    return status_fail(action->status, REASON_PRECONDITION_FAILED, "shard '%s' %s", group->name,
                       problem);
}

static Group *require_shard(struct catalog_action *action, uint64_t id,
                            const Flotilla__Disk__V1__GroupPrecondition *precondition)
{
    Group *group = catalog_require_group(action, id, precondition);
    if (group != NULL && group->merged != NULL) {
        refuse(action, group, "has merged into a neighbour");
        return NULL;
    }
    if (group != NULL && group->shard == NULL) {
        status_fail(action->status, REASON_INVALID_ARGUMENT, "group '%s' is not a shard",
                    group->name);
        return NULL;
    }
    return group;
}

/* With its plan reached, no change of its voters is on the way that the catalog does not know. */
static bool check_at_rest(const struct catalog_action *action, const Group *group)
{
    const Flotilla__Disk__V1__CatalogKeyspace *keyspace =
        catalog_store_get_keyspace(action->store, group->keyspace_id);
    if (keyspace->unsettled_id != 0 || group->shard->gap) {
        return refuse(action, group, "waits for a recovery to finish; run `flotilla recover`");
    }
    if (keyspace->source->seal != FLOTILLA__DISK__V1__SEAL__SEAL_UNSPECIFIED) {
        return refuse(action, group, "belongs to a sealed keyspace, which keeps its shards");
    }
    if (group->reshaping != NULL) {
        return refuse(action, group, "is in a split or a merge; try again when that is over");
    }
    if (!catalog_is_plan_reached(group)) {
        return refuse(action, group, "is still changing; try again when it has reached its plan");
    }
    return roster_has_committed_quorum(&action->roster, group, 0) ||
           refuse(action, group, "has no live quorum; bring its voters back");
}

static void mark(struct catalog_action *action, Group *group,
                 Flotilla__Disk__V1__ReshapingRole role, const Group *other)
{
    group->reshaping =
        message_create(&flotilla__disk__v1__reshaping__descriptor, action->store->arena);
    group->reshaping->id = action->result->reshaping_id;
    group->reshaping->role = role;
    group->reshaping->other_group_id = other->origin->id;
}

/* ---- Splits ---- */

static bool check_split_place(const struct catalog_action *action, const Group *parent,
                              const Flotilla__Disk__V1__KeyLayout *stored)
{
    const BeginSplit *split = action->command->begin_split;
    struct key_layout layout = {
        .hashed = stored->hashed, .no_split = stored->no_split, .unit_depth = stored->unit_depth};
    struct slice at = slice_from_field(split->at);
    if (!catalog_check_split_key(&layout, at, action->status)) {
        return false;
    }
    if (!are_bounds_equal(parent->shard->range_start, split->range_start) ||
        !are_bounds_equal(parent->shard->range_end, split->range_end)) {
        return refuse(action, parent, "has another range by now; try again");
    }
    if (slice_compare(at, slice_from_field(split->range_start)) <= 0 ||
        (split->range_end.len > 0 && slice_compare(at, slice_from_field(split->range_end)) >= 0)) {
        return status_fail(action->status, REASON_INVALID_ARGUMENT,
                           "the key to split at is not inside the range of shard '%s'",
                           parent->name);
    }
    return true;
}

/* The parent's leader can fill the child first. Failing that, any live voter will do. */
static uint64_t choose_first_leader(const struct catalog_action *action, const Group *parent)
{
    uint64_t chosen_id = 0;
    for (size_t i = 0; i < parent->committed->n_members; i++) {
        const Flotilla__Disk__V1__Member *member = parent->committed->members[i];
        const struct roster_node *node = roster_find(&action->roster, member->node_id);
        if (member->voter && node != NULL && node->live &&
            (chosen_id == 0 || member->node_id == action->command->begin_split->leader_node_id)) {
            chosen_id = member->node_id;
        }
    }
    return chosen_id;
}

static void copy_members(const struct catalog_action *action, const Group *parent,
                         struct origin_plan *plan)
{
    const Flotilla__Disk__V1__Configuration *committed = parent->committed;
    uint64_t *node_ids = ARENA_ARRAY(action->store->arena, uint64_t, committed->n_members);
    node_ids[plan->voter_count++] = choose_first_leader(action, parent);
    size_t first_learner = committed->n_members;
    for (size_t i = 0; i < committed->n_members; i++) {
        const Flotilla__Disk__V1__Member *member = committed->members[i];
        if (member->node_id != node_ids[0]) {
            node_ids[member->voter ? plan->voter_count++ : --first_learner] = member->node_id;
        }
    }
    plan->node_ids = node_ids;
    plan->node_count = committed->n_members;
}

/* Its number is its id, which is above the numbers of the keyspace's first shards. */
static char *name_child(const Group *parent, uint64_t id, struct arena *arena)
{
    char name[CATALOG_MAX_SHARD_NAME_BYTES + 1];
    int prefix_size = (int)(strchr(parent->name, CATALOG_SHARD_SEPARATOR) + 1 - parent->name);
    (void)snprintf(name, sizeof(name), "%.*s%" PRIu64, prefix_size, parent->name, id);
    return arena_string(arena, name);
}

static Group *build_child(const struct catalog_action *action, const Group *parent,
                          Flotilla__Disk__V1__KvSettings *settings)
{
    const BeginSplit *split = action->command->begin_split;
    struct arena *arena = action->store->arena;
    settings->range_start = split->at;
    settings->range_end = split->range_end;
    struct origin_plan plan = {.group_id = action->store->header.next_group_id,
                               .kind = parent->origin->kind,
                               .policy = parent->origin->policy,
                               .settings = &settings->base,
                               .timing = parent->plan->timing,
                               .quota_bytes = parent->plan->quota_bytes,
                               .replicas = parent->plan->replicas};
    copy_members(action, parent, &plan);

    Group *child = catalog_build_group(&plan, arena);
    child->name = name_child(parent, plan.group_id, arena);
    child->keyspace_id = parent->keyspace_id;
    child->origin->lineage = parent->origin->lineage;
    child->origin->parent_group_id = parent->origin->id;
    child->plan->generation = CATALOG_CHILD_PLAN_GENERATION;
    child->plan->leader_zone = parent->plan->leader_zone;
    child->plan->manual = parent->plan->manual;
    child->shard = message_create(&flotilla__disk__v1__catalog_shard__descriptor, arena);
    child->shard->range_start = split->at;
    child->shard->range_end = split->range_end;
    child->shard->start_fixed = split->fixed;
    return child;
}

bool catalog_begin_split(struct catalog_action *action)
{
    const BeginSplit *split = action->command->begin_split;
    struct catalog_store *store = action->store;
    Group *parent = require_shard(action, split->group_id, split->precondition);
    if (parent == NULL) {
        return false;
    }
    Flotilla__Disk__V1__KvSettings *settings =
        message_unpack(&flotilla__disk__v1__kv_settings__descriptor,
                       slice_from_field(parent->origin->settings), store->arena);
    ASSERT(settings != NULL);
    if (!check_split_place(action, parent, settings->layout) || !check_at_rest(action, parent) ||
        !catalog_check_room(action, 1)) {
        return false;
    }

    Group *child = build_child(action, parent, settings);
    catalog_store_add_group(store, child);
    action->result->id = child->origin->id;
    action->result->reshaping_id = ++store->header.last_reshaping_id;
    mark(action, parent, ROLE(SPLITTING), child);
    parent->shard->range_end = split->at;
    parent->shard->oversized = false;
    parent->plan->holds_voters = true;
    catalog_issue_plan(action, parent);
    return true;
}

static bool finish_split(struct catalog_action *action, Group *parent)
{
    const Group *child = catalog_store_get_group(action->store, parent->reshaping->other_group_id);
    if (action->command->end_reshaping->aborted) {
        return status_fail(action->status, REASON_INVALID_ARGUMENT, "a split cannot be aborted");
    }
    if (child->committed->index == 0) {
        return refuse(action, child, "has not reported yet that it has its keys");
    }
    parent->reshaping = NULL;
    parent->plan->holds_voters = false;
    catalog_issue_plan(action, parent);
    return true;
}

/* ---- Merges ---- */

static bool is_just_below(const Group *lower, const Group *upper)
{
    return lower->keyspace_id == upper->keyspace_id && lower->shard->range_end.len > 0 &&
           are_bounds_equal(lower->shard->range_end, upper->shard->range_start);
}

/* A child must outlast its split, whose end depends on its record. */
static bool is_still_being_split_off(struct catalog_store *store, const Group *group)
{
    const Group *parent = catalog_store_get_group(store, group->origin->parent_group_id);
    return parent != NULL && parent->reshaping != NULL &&
           parent->reshaping->role == ROLE(SPLITTING) &&
           parent->reshaping->other_group_id == group->origin->id;
}

bool catalog_begin_merge(struct catalog_action *action)
{
    const Flotilla__Disk__V1__CatalogCommand__BeginMerge *merge = action->command->begin_merge;
    struct catalog_store *store = action->store;
    Group *donor = require_shard(action, merge->donor_group_id, NULL);
    Group *keeper = donor == NULL ? NULL : require_shard(action, merge->keeper_group_id, NULL);
    if (keeper == NULL) {
        return false;
    }
    const Group *upper = is_just_below(donor, keeper) ? keeper : donor;
    if (upper == donor && !is_just_below(keeper, donor)) {
        return refuse(action, keeper, "is not next to the donor");
    }
    if (upper->shard->start_fixed) {
        return refuse(action, upper, "starts at a fixed boundary");
    }
    if (is_still_being_split_off(store, donor)) {
        return refuse(action, donor, "is still being split off");
    }
    if (catalog_count_planned_voters(keeper) < catalog_count_planned_voters(donor)) {
        return refuse(action, keeper, "has fewer voters than the donor");
    }
    if (!check_at_rest(action, donor) || !check_at_rest(action, keeper)) {
        return false;
    }

    action->result->id = keeper->origin->id;
    action->result->reshaping_id = ++store->header.last_reshaping_id;
    mark(action, keeper, ROLE(KEEPING), donor);
    mark(action, donor, ROLE(DONATING), keeper);
    catalog_store_update_group(store, keeper);
    catalog_store_update_group(store, donor);
    return true;
}

/* The donor changes no more, so by then even its last change is beyond the retention. */
static void retire_donor(struct catalog_store *store, Group *donor, const Group *keeper)
{
    const Flotilla__Disk__V1__Retention *history =
        catalog_store_get_keyspace(store, donor->keyspace_id)->spec->history;
    donor->shard = NULL;
    donor->merged = message_create(&flotilla__disk__v1__merged_shard__descriptor, store->arena);
    donor->merged->keeper_group_id = keeper->origin->id;
    donor->merged->removal_ms =
        store->clock_ms +
        (history->max_age_ms != 0 ? history->max_age_ms : CATALOG_MERGED_SHARD_MS);
    catalog_store_update_group(store, donor);
}

static void end_merge(struct catalog_store *store, Group *donor, bool aborted)
{
    Group *keeper = catalog_store_get_group(store, donor->reshaping->other_group_id);
    keeper->reshaping = NULL;
    donor->reshaping = NULL;
    if (aborted) {
        catalog_store_update_group(store, keeper);
        catalog_store_update_group(store, donor);
        return;
    }
    if (is_just_below(donor, keeper)) {
        keeper->shard->range_start = donor->shard->range_start;
        keeper->shard->start_fixed = donor->shard->start_fixed;
    } else {
        keeper->shard->range_end = donor->shard->range_end;
    }
    catalog_store_update_group(store, keeper);
    retire_donor(store, donor, keeper);
}

bool catalog_end_reshaping(struct catalog_action *action)
{
    const Flotilla__Disk__V1__CatalogCommand__EndReshaping *end = action->command->end_reshaping;
    action->result->id = end->group_id;
    Group *group = catalog_store_get_group(action->store, end->group_id);
    if (group == NULL || group->reshaping == NULL || group->reshaping->id != end->reshaping_id ||
        group->doubt != FLOTILLA__DISK__V1__DOUBT__DOUBT_UNSPECIFIED) {
        return true;
    }
    if (group->reshaping->role == ROLE(FITTING)) {
        group->reshaping = NULL;
        catalog_store_update_group(action->store, group);
        return true;
    }
    if (group->reshaping->role == ROLE(SPLITTING)) {
        return finish_split(action, group);
    }
    if (group->reshaping->role == ROLE(DONATING)) {
        end_merge(action->store, group, end->aborted);
    }
    return true;
}

/* ---- A shard's marks ---- */

bool catalog_set_oversized(struct catalog_action *action)
{
    const Flotilla__Disk__V1__CatalogCommand__SetOversized *change = action->command->set_oversized;
    action->result->id = change->group_id;
    Group *group = catalog_store_get_group(action->store, change->group_id);
    if (group != NULL && group->shard != NULL && !group->shard->oversized != !change->oversized) {
        group->shard->oversized = change->oversized;
        catalog_store_update_group(action->store, group);
    }
    return true;
}

static bool is_start_merging_away(struct catalog_store *store, const Group *group)
{
    return group->reshaping != NULL &&
           is_just_below(catalog_store_get_group(store, group->reshaping->other_group_id), group);
}

bool catalog_set_boundary(struct catalog_action *action)
{
    const Flotilla__Disk__V1__CatalogCommand__SetBoundary *change = action->command->set_boundary;
    Group *group = require_shard(action, change->group_id, change->precondition);
    if (group == NULL) {
        return false;
    }
    action->result->id = change->group_id;
    if (change->range_start.len == 0) {
        return status_fail(action->status, REASON_INVALID_ARGUMENT,
                           "the start of a keyspace is no boundary; name a later shard");
    }
    if (!are_bounds_equal(group->shard->range_start, change->range_start)) {
        return refuse(action, group, "has another range by now; try again");
    }
    if (!group->shard->start_fixed == !change->fixed) {
        return true;
    }
    if (is_start_merging_away(action->store, group)) {
        return refuse(action, group, "is merging across that boundary; try again when it has");
    }
    group->shard->start_fixed = change->fixed;
    catalog_store_update_group(action->store, group);
    return true;
}
