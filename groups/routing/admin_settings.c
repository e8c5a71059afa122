/* SetTiming, SetQuota and SetPlacement: one command changes the plans of all the groups concerned,
 * and the call then waits until each has committed a configuration that follows its plan. */
#include "groups/routing/admin_routes.h"

#include "groups/routing/admin_lookups.h"
#include "groups/routing/admin_progress.h"
#include "groups/routing/admin_views.h"
#include "groups/routing/catalog_call.h"

/* At most one of the first three is set. */
struct target {
    const char *group;
    const char *keyspace;
    bool is_cluster;
    const char *choices; /* For the error if none is. */
    struct group_expectation expected_group;
    uint64_t expected_keyspace_id;
    uint64_t expected_cluster_id;
};

/* The three requests have these fields in common, and their responses those of ANSWER. */
#define HAS_TARGET(request, CALL, KIND) \
    ((request)->target_case == FLOTILLA__V1__##CALL##_REQUEST__TARGET_##KIND)
#define READ_TARGET(request, CALL)                                                                 \
    ((struct target){.group = HAS_TARGET(request, CALL, GROUP) ? (request)->group : NULL,          \
                     .keyspace = HAS_TARGET(request, CALL, KEYSPACE) ? (request)->keyspace : NULL, \
                     .choices = "group or keyspace",                                               \
                     .expected_group = GROUP_EXPECTATION(request),                                 \
                     .expected_keyspace_id = (request)->expected_keyspace_id,                      \
                     .expected_cluster_id = (request)->expected_cluster_id})

#define ANSWER(progress, response)                                   \
    do {                                                             \
        (response)->reached = (progress)->pending_count == 0;        \
        (response)->group_count = (progress)->group_count;           \
        (response)->pending_group_count = (progress)->pending_count; \
        route_succeed((progress)->call, &(response)->base);          \
    } while (0)

/* A precondition that does not fit the target would guard nothing. */
static bool check_preconditions_fit(struct route_call *call, const struct target *target)
{
    bool expects_group =
        target->expected_group.lineage != NULL || target->expected_group.generation != 0;
    if (expects_group && target->group == NULL) {
        route_refuse(call, REASON_INVALID_ARGUMENT,
                     "a group's lineage or generation is expected, but the target is no group");
        return false;
    }
    if (target->expected_keyspace_id != 0 && target->keyspace == NULL) {
        route_refuse(call, REASON_INVALID_ARGUMENT,
                     "a keyspace's id is expected, but the target is no keyspace");
        return false;
    }
    return true;
}

/* NULL means that the call was taken over. */
static Flotilla__Disk__V1__GroupSelection *select_groups(struct route_call *call,
                                                         const struct target *target)
{
    if (target->group == NULL && target->keyspace == NULL && !target->is_cluster) {
        route_refuse(call, REASON_INVALID_ARGUMENT, "there is no target; set %s", target->choices);
        return NULL;
    }
    if (!admin_check_cluster(call, target->expected_cluster_id) ||
        !check_preconditions_fit(call, target)) {
        return NULL;
    }
    Flotilla__Disk__V1__GroupSelection *selection =
        message_create(&flotilla__disk__v1__group_selection__descriptor, call->arena);
    if (target->group != NULL) {
        const struct directory_group *group =
            admin_find_group(call, target->group, target->expected_group);
        if (group == NULL) {
            return NULL;
        }
        selection->group_ids = ARENA_NEW(call->arena, uint64_t);
        selection->group_ids[selection->n_group_ids++] = group->id;
        selection->precondition = admin_make_precondition(call, target->expected_group);
    } else if (target->keyspace != NULL) {
        const struct directory_keyspace *keyspace =
            admin_find_keyspace(call, target->keyspace, target->expected_keyspace_id);
        if (keyspace == NULL) {
            return NULL;
        }
        selection->keyspace_id = keyspace->id;
    } else {
        selection->cluster = true;
    }
    return route_require_current_catalog(call) ? selection : NULL;
}

/* Its members may still be changing. */
static bool follows_plan(const struct progress *progress, const struct directory_group *group)
{
    (void)progress;
    return group->followed_plan_generation == group->plan.generation &&
           group->timing.generation == group->plan.timing.generation;
}

static void take_commit(void *context, const Flotilla__Disk__V1__CatalogResult *result,
                        struct position position)
{
    (void)result;
    (void)position;
    progress_await(context);
}

static struct progress *make_progress(struct route_call *call,
                                      const Flotilla__Disk__V1__GroupSelection *selection,
                                      bool no_wait, void (*on_end)(struct progress *progress))
{
    struct progress *progress = ARENA_NEW(call->arena, struct progress);
    *progress =
        (struct progress){.call = call,
                          .group_id = selection->n_group_ids > 0 ? selection->group_ids[0] : 0,
                          .keyspace_id = selection->keyspace_id,
                          .no_wait = no_wait,
                          .is_there = follows_plan,
                          .on_end = on_end};
    return progress;
}

static bool check_target_remains(const struct progress *progress)
{
    if (progress->group_count == 0) {
        route_refuse(progress->call, REASON_NOT_FOUND, "the target has just been deleted");
    }
    return progress->group_count > 0;
}

/* ---- Timing ---- */

static struct raft_timing get_planned_timing(const struct progress *progress)
{
    const struct directory *directory = route_get_directory(progress->call);
    if (progress->group_id != 0) {
        return directory_get_group(directory, progress->group_id)->plan.timing;
    }
    const struct directory_keyspace *keyspace =
        directory_get_keyspace(directory, progress->keyspace_id);
    return keyspace != NULL ? keyspace->shards[0].group->plan.timing
                            : directory_get_timing(directory);
}

static void answer_timing(struct progress *progress)
{
    if (!check_target_remains(progress)) {
        return;
    }
    Flotilla__V1__SetTimingResponse response = FLOTILLA__V1__SET_TIMING_RESPONSE__INIT;
    response.timing = admin_view_timing(progress->call, get_planned_timing(progress));
    ANSWER(progress, &response);
}

void route_admin_set_timing(struct route_call *call)
{
    const Flotilla__V1__SetTimingRequest *request = (const void *)call->request;
    Flotilla__Disk__V1__CatalogCommand__SetTiming set =
        FLOTILLA__DISK__V1__CATALOG_COMMAND__SET_TIMING__INIT;
    struct target target = READ_TARGET(request, SET_TIMING);
    target.choices = "group, keyspace or cluster";
    target.is_cluster = HAS_TARGET(request, SET_TIMING, CLUSTER) && request->cluster;
    if (target.is_cluster) {
        target.expected_group.generation = 0; /* It is that of the cluster's timing. */
    }
    set.groups = select_groups(call, &target);
    if (set.groups == NULL) {
        return;
    }
    set.sets_drift = request->drift_case == FLOTILLA__V1__SET_TIMING_REQUEST__DRIFT_MAX_DRIFT_PPM;
    struct raft_timing timing = {.heartbeat_ms = request->heartbeat_ms,
                                 .election_min_ms = request->election_min_ms,
                                 .election_max_ms = request->election_max_ms,
                                 .max_drift_ppm = set.sets_drift ? request->max_drift_ppm : 0};
    set.timing = raft_timing_to_message(&timing, call->arena);
    set.expected_generation = set.groups->cluster ? request->expected_generation : 0;
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_SET_TIMING;
    command.set_timing = &set;
    catalog_call_submit(call, &command, take_commit,
                        make_progress(call, set.groups, request->no_wait, answer_timing));
}

/* ---- Quotas ---- */

static void answer_quota(struct progress *progress)
{
    Flotilla__V1__SetQuotaResponse response = FLOTILLA__V1__SET_QUOTA_RESPONSE__INIT;
    if (check_target_remains(progress)) {
        ANSWER(progress, &response);
    }
}

void route_admin_set_quota(struct route_call *call)
{
    const Flotilla__V1__SetQuotaRequest *request = (const void *)call->request;
    struct target target = READ_TARGET(request, SET_QUOTA);
    Flotilla__Disk__V1__CatalogCommand__SetQuota set =
        FLOTILLA__DISK__V1__CATALOG_COMMAND__SET_QUOTA__INIT;
    set.groups = select_groups(call, &target);
    if (set.groups == NULL) {
        return;
    }
    set.quota_bytes = request->quota_bytes;
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_SET_QUOTA;
    command.set_quota = &set;
    catalog_call_submit(call, &command, take_commit,
                        make_progress(call, set.groups, request->no_wait, answer_quota));
}

/* ---- Placement ---- */

static bool has_its_replicas(const struct progress *progress, const struct directory_group *group)
{
    (void)progress;
    size_t voter_count = 0;
    for (size_t i = 0; i < group->member_count; i++) {
        voter_count += group->members[i].voter;
    }
    return group->plan_reached && voter_count == group->plan.replicas;
}

static void answer_placement(struct progress *progress)
{
    Flotilla__V1__SetPlacementResponse response = FLOTILLA__V1__SET_PLACEMENT_RESPONSE__INIT;
    if (check_target_remains(progress)) {
        ANSWER(progress, &response);
    }
}

void route_admin_set_placement(struct route_call *call)
{
    const Flotilla__V1__SetPlacementRequest *request = (const void *)call->request;
    struct target target = READ_TARGET(request, SET_PLACEMENT);
    Flotilla__Disk__V1__CatalogCommand__SetPlacement set =
        FLOTILLA__DISK__V1__CATALOG_COMMAND__SET_PLACEMENT__INIT;
    set.groups = select_groups(call, &target);
    if (set.groups == NULL) {
        return;
    }
    set.replicas = request->replicas;
    if (request->zone_case == FLOTILLA__V1__SET_PLACEMENT_REQUEST__ZONE_LEADER_ZONE) {
        set.sets_leader_zone = true;
        set.leader_zone = request->leader_zone;
    }
    if (request->control_case == FLOTILLA__V1__SET_PLACEMENT_REQUEST__CONTROL_MANUAL) {
        set.sets_manual = true;
        set.manual = request->manual;
    }
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_SET_PLACEMENT;
    command.set_placement = &set;
    struct progress *progress = make_progress(call, set.groups, request->no_wait, answer_placement);
    progress->is_there = set.replicas != 0 ? has_its_replicas : follows_plan;
    catalog_call_submit(call, &command, take_commit, progress);
}
