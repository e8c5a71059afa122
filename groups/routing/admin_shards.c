/* SplitShard and UnsplitShard. A split on command only begins here:
 *
 *   1. Wait until the shard is at rest, since the catalog splits no other.
 *   2. Unless a key is given, find the shard's middle.
 *   3. Ask who leads the shard, who is to lead the child too.
 *   4. Propose BeginSplit, or fix the boundary if there is one.
 *   5. Wait until the reshaper on the shard's leader has ended the split. */
#include "groups/routing/admin_routes.h"

#include "groups/machines/catalog/catalog.h"
#include "groups/routing/admin_group_views.h"
#include "groups/routing/admin_lookups.h"
#include "groups/routing/admin_survey.h"
#include "groups/routing/catalog_call.h"
#include "groups/routing/reshape_key.h"
#include "groups/routing/reshaper.h"
#include "groups/routing/router_parts.h"

/* ---- The place that a request names ---- */

struct place_request {
    const char *keyspace;
    const ProtobufCBinaryData *key; /* One of these two is NULL, */
    const char *group;              /* or both in a bad request. */
    struct group_expectation expected_group;
    uint64_t expected_keyspace_id;
    uint64_t expected_cluster_id;
};

#define PLACE_REQUEST(request, NAME)                                                            \
    ((struct place_request){                                                                    \
        (request)->keyspace,                                                                    \
        (request)->place_case == FLOTILLA__V1__##NAME##__PLACE_KEY ? &(request)->key : NULL,    \
        (request)->place_case == FLOTILLA__V1__##NAME##__PLACE_GROUP ? (request)->group : NULL, \
        GROUP_EXPECTATION(request), (request)->expected_keyspace_id,                            \
        (request)->expected_cluster_id})

struct place {
    struct route_call *call;
    uint64_t keyspace_id;
    uint64_t group_id; /* Zero if a key was named. */
    struct slice at;   /* A sort key in the call's arena. Empty until it is known. */
    Flotilla__Disk__V1__GroupPrecondition *precondition;
};

static bool find_named_shard(const struct place_request *request, struct place *place)
{
    struct route_call *call = place->call;
    const struct directory_group *group =
        admin_find_group(call, request->group, request->expected_group);
    if (group == NULL) {
        return false;
    }
    const struct directory_keyspace *keyspace =
        directory_get_keyspace(route_get_directory(call), group->keyspace_id);
    if (keyspace == NULL ||
        (request->keyspace[0] != '\0' && strcmp(request->keyspace, keyspace->name) != 0)) {
        route_refuse(call, REASON_INVALID_ARGUMENT, "group '%s' is not a shard of that keyspace",
                     group->name);
        return false;
    }
    place->keyspace_id = keyspace->id;
    place->group_id = group->id;
    place->precondition = admin_make_precondition(call, request->expected_group);
    return admin_find_keyspace(call, keyspace->name, request->expected_keyspace_id) != NULL;
}

static bool find_named_key(const struct place_request *request, struct place *place)
{
    struct route_call *call = place->call;
    const struct directory_keyspace *keyspace =
        admin_find_keyspace(call, request->keyspace, request->expected_keyspace_id);
    if (keyspace == NULL) {
        return false;
    }
    struct unit_hash hash;
    struct slice at =
        key_layout_get_locator(&keyspace->layout, slice_from_field(*request->key), &hash);
    struct status status;
    if (!catalog_check_split_key(&keyspace->layout, at, &status)) {
        route_fail(call, &status);
        return false;
    }
    place->keyspace_id = keyspace->id;
    place->at = arena_copy(call->arena, at);
    return true;
}

/* False means that the call was taken over. */
static bool find_place(struct route_call *call, struct place_request request, struct place *place)
{
    *place = (struct place){.call = call};
    if (!admin_check_cluster(call, request.expected_cluster_id)) {
        return false;
    }
    if (request.group != NULL) {
        return find_named_shard(&request, place);
    }
    if (request.key == NULL || request.expected_group.lineage != NULL ||
        request.expected_group.generation != 0) {
        route_refuse(call, REASON_INVALID_ARGUMENT,
                     "name a key or a shard, and a lineage or a generation only with a shard");
        return false;
    }
    return find_named_key(&request, place);
}

/* NULL if it is gone. */
static const struct directory_shard *get_shard(const struct place *place)
{
    const struct directory *directory = route_get_directory(place->call);
    if (place->group_id != 0) {
        return directory_get_shard(directory, place->group_id);
    }
    const struct directory_keyspace *keyspace =
        directory_get_keyspace(directory, place->keyspace_id);
    return keyspace != NULL ? directory_find_shard(keyspace, place->at) : NULL;
}

/* NULL means that the call was refused. */
static const struct directory_shard *require_shard(const struct place *place)
{
    const struct directory_shard *shard = get_shard(place);
    if (shard == NULL) {
        route_refuse(place->call, REASON_NOT_FOUND, "the shard has been merged or deleted");
    }
    return shard;
}

static void propose_boundary(const struct place *place, const struct directory_shard *shard,
                             bool fixed, catalog_call_handler *handler, void *context)
{
    Flotilla__Disk__V1__CatalogCommand__SetBoundary set =
        FLOTILLA__DISK__V1__CATALOG_COMMAND__SET_BOUNDARY__INIT;
    set.group_id = shard->group->id;
    set.range_start = slice_to_field(shard->range_start);
    set.fixed = fixed;
    set.precondition = place->precondition;
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_SET_BOUNDARY;
    command.set_boundary = &set;
    catalog_call_submit(place->call, &command, handler, context);
}

/* ---- Splitting ---- */

/* For sending the answer before the caller gives up. */
enum { MAX_RESERVE_MS = 200 };

struct split {
    struct place place;
    bool no_wait;
    bool changed;
};

static bool is_boundary(const struct directory_shard *shard, struct slice at)
{
    return at.size > 0 && slice_equal(shard->range_start, at);
}

static bool is_over(void *context)
{
    const struct split *split = context;
    const struct directory_shard *upper = get_shard(&split->place);
    return upper == NULL || !is_boundary(upper, split->place.at) ||
           upper[-1].group->reshaping.role != DIRECTORY_SPLITTING;
}

static void answer_split(void *context, bool over)
{
    const struct split *split = context;
    struct route_call *call = split->place.call;
    const struct directory_shard *upper = get_shard(&split->place);
    if (upper == NULL || !is_boundary(upper, split->place.at)) {
        route_refuse(call, REASON_NOT_FOUND, "the new shard has just been merged or deleted");
        return;
    }
    Flotilla__V1__SplitShardResponse response = FLOTILLA__V1__SPLIT_SHARD_RESPONSE__INIT;
    response.lower = admin_view_shard(call, upper - 1, NULL);
    response.upper = admin_view_shard(call, upper, NULL);
    response.changed = split->changed;
    response.reached = over;
    route_succeed(call, &response.base);
}

static void await_end(void *context, const Flotilla__Disk__V1__CatalogResult *result,
                      struct position position)
{
    (void)position;
    struct split *split = context;
    struct route_call *call = split->place.call;
    split->changed = result->reshaping_id != 0;
    split->place.group_id = 0; /* From here on the place is the boundary. */
    uint64_t deadline_ms = MAX(route_limit_wait(call, UINT32_MAX),
                               call->deadline_ms - MIN(call->deadline_ms, MAX_RESERVE_MS));
    catalog_call_await(call, split->no_wait ? 0 : deadline_ms, is_over, answer_split, split);
}

static void propose_split(const struct survey *description)
{
    struct split *split = description->context;
    const struct directory_shard *shard = require_shard(&split->place);
    if (shard == NULL) {
        return;
    }
    if (is_boundary(shard, split->place.at)) {
        propose_boundary(&split->place, shard, true, await_end, split);
        return;
    }
    struct status refusal;
    if (!reshaper_check_disk_space(split->place.call->router, shard->group, &refusal)) {
        route_fail(split->place.call, &refusal);
        return;
    }
    const Flotilla__Peer__V1__ReplicaStatus *status = description->answers[0].replica;
    Flotilla__Disk__V1__CatalogCommand__BeginSplit begin =
        FLOTILLA__DISK__V1__CATALOG_COMMAND__BEGIN_SPLIT__INIT;
    begin.group_id = shard->group->id;
    begin.at = slice_to_field(split->place.at);
    begin.range_start = slice_to_field(shard->range_start);
    begin.range_end = slice_to_field(shard->range_end);
    begin.fixed = true;
    begin.leader_node_id = status != NULL ? status->leader_node_id : 0;
    begin.precondition = split->place.precondition;
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_BEGIN_SPLIT;
    command.begin_split = &begin;
    catalog_call_submit(split->place.call, &command, await_end, split);
}

static void find_leader(struct split *split, const struct directory_group *group)
{
    struct route_call *call = split->place.call;
    struct survey *survey = survey_begin(call, 1, SURVEY_BRIEF_WAIT_MS);
    survey_describe(survey, group->id, survey_pick_node(call, group));
    survey_end(survey, propose_split, split);
}

static void take_middle(void *context, const struct status *status, const struct split_key *key)
{
    struct split *split = context;
    struct route_call *call = split->place.call;
    if (!status_is_ok(status)) {
        route_fail_or_restart(call, status);
        return;
    }
    const struct directory_shard *shard = require_shard(&split->place);
    if (shard == NULL) {
        return;
    }
    if (key->at.size == 0) {
        route_refuse(call, REASON_PRECONDITION_FAILED,
                     "shard '%s' has no middle: it holds fewer than two units, or their keys are "
                     "alike for too long; name a key to split at",
                     shard->group->name);
        return;
    }
    split->place.at = arena_copy(call->arena, key->at);
    find_leader(split, shard->group);
}

static bool can_begin(void *context)
{
    const struct split *split = context;
    const struct directory_shard *shard = get_shard(&split->place);
    if (shard == NULL) {
        return true;
    }
    const struct directory_group *group = shard->group;
    if (is_boundary(shard, split->place.at)) {
        return group->reshaping.role == DIRECTORY_AT_REST ||
               group->reshaping.role == DIRECTORY_SPLITTING;
    }
    return group->reshaping.role == DIRECTORY_AT_REST && group->plan_reached;
}

/* If the shard is still not at rest, the catalog will say why. */
static void begin_split(void *context, bool at_rest)
{
    (void)at_rest;
    struct split *split = context;
    struct route_call *call = split->place.call;
    const struct directory_shard *shard = require_shard(&split->place);
    if (shard == NULL) {
        return;
    }
    if (split->place.at.size > 0) {
        find_leader(split, shard->group);
        return;
    }
    const struct directory_keyspace *keyspace =
        directory_get_keyspace(route_get_directory(call), split->place.keyspace_id);
    reshape_key_find(call->router, shard->group->id, keyspace->layout.hashed,
                     (struct search_bounds){call->deadline_ms, UINT64_MAX}, take_middle, split);
}

void route_admin_split_shard(struct route_call *call)
{
    const Flotilla__V1__SplitShardRequest *request = (const void *)call->request;
    struct split *split = ARENA_NEW(call->arena, struct split);
    split->no_wait = request->no_wait;
    if (find_place(call, PLACE_REQUEST(request, SPLIT_SHARD_REQUEST), &split->place)) {
        catalog_call_await(call, route_limit_wait(call, UINT32_MAX), can_begin, begin_split, split);
    }
}

/* ---- Letting a boundary go ---- */

static void answer_unsplit(struct route_call *call, bool changed)
{
    Flotilla__V1__UnsplitShardResponse response = FLOTILLA__V1__UNSPLIT_SHARD_RESPONSE__INIT;
    response.changed = changed;
    route_succeed(call, &response.base);
}

static void take_release(void *context, const Flotilla__Disk__V1__CatalogResult *result,
                         struct position position)
{
    (void)result;
    (void)position;
    answer_unsplit(context, true);
}

void route_admin_unsplit_shard(struct route_call *call)
{
    const Flotilla__V1__UnsplitShardRequest *request = (const void *)call->request;
    struct place place;
    if (!find_place(call, PLACE_REQUEST(request, UNSPLIT_SHARD_REQUEST), &place)) {
        return;
    }
    const struct directory_shard *shard = require_shard(&place);
    if (shard == NULL) {
        return;
    }
    if (!is_boundary(shard, place.group_id != 0 ? shard->range_start : place.at)) {
        route_refuse(call, REASON_NOT_FOUND,
                     "there is no boundary there; look at the keyspace's shards");
    } else if (shard->start_fixed) {
        propose_boundary(&place, shard, false, take_release, call);
    } else {
        answer_unsplit(call, false);
    }
}
