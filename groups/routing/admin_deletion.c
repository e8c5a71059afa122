/* DeleteGroup and DeleteKeyspace:
 *
 *   1. Turn the name into an id, on a current catalog. All that follows is about that id, so a
 *      namesake made meanwhile is safe.
 *   2. Unless confirmed: read each group linearizably on one replica, and then ask that same
 *      replica how much it holds. A write that is acknowledged after this check is not seen. If a
 *      keyspace has other shards by then, keys may have moved out of sight, and the check fails.
 *   3. Propose the removal.
 *   4. Wait until the live nodes have applied it, so that none goes on taking writes. */
#include "groups/routing/admin_routes.h"

#include <inttypes.h>

#include "groups/machines/catalog/catalog.h"
#include "groups/routing/admin_lookups.h"
#include "groups/routing/admin_survey.h"
#include "groups/routing/catalog_call.h"
#include "groups/routing/router_parts.h"

enum { CHECK_WAIT_MS = 5000 };

struct deletion {
    struct route_call *call;
    bool of_keyspace;
    bool of_records;
    uint64_t id;
    struct group_expectation expected; /* Of a group. */
};

static const char *name_kind(const struct deletion *deletion)
{
    return deletion->of_keyspace ? "keyspace" : "group";
}

static void answer(const struct survey *applied)
{
    const struct deletion *deletion = applied->context;
    if (deletion->of_keyspace) {
        Flotilla__V1__DeleteKeyspaceResponse response =
            FLOTILLA__V1__DELETE_KEYSPACE_RESPONSE__INIT;
        response.id = deletion->id;
        route_succeed(deletion->call, &response.base);
    } else {
        Flotilla__V1__DeleteGroupResponse response = FLOTILLA__V1__DELETE_GROUP_RESPONSE__INIT;
        response.id = deletion->id;
        route_succeed(deletion->call, &response.base);
    }
}

static void take_commit(void *context, const Flotilla__Disk__V1__CatalogResult *result,
                        struct position position)
{
    (void)result;
    struct deletion *deletion = context;
    survey_await_catalog(deletion->call, position, answer, deletion);
}

static void propose(struct deletion *deletion)
{
    struct route_call *call = deletion->call;
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    if (deletion->of_keyspace) {
        command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_REMOVE_KEYSPACE_ID;
        command.remove_keyspace_id = deletion->id;
    } else {
        command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_REMOVE_GROUP_ID;
        command.remove_group_id = deletion->id;
        command.removal_precondition = admin_make_precondition(call, deletion->expected);
    }
    catalog_call_submit(call, &command, take_commit, deletion);
}

static void refuse_unchecked(const struct deletion *deletion)
{
    route_refuse(deletion->call, REASON_PRECONDITION_FAILED,
                 "the %s did not answer, so it may hold data; try again, or set confirm to delete "
                 "it whatever it holds",
                 name_kind(deletion));
}

/* The survey's context is the survey of reads that came before it. So is that of the next one. */
static void judge_shards(const struct survey *catalog_read)
{
    const struct survey *reads = catalog_read->context;
    struct deletion *deletion = reads->context;
    const struct directory_keyspace *keyspace =
        directory_get_keyspace(route_get_directory(deletion->call), deletion->id);
    bool unchanged = survey_is_all_ok(catalog_read) &&
                     (keyspace == NULL || keyspace->shard_count == reads->count);
    for (size_t i = 0; unchanged && keyspace != NULL && i < reads->count; i++) {
        unchanged = keyspace->shards[i].group->id == reads->answers[i].group_id;
    }
    if (unchanged) {
        propose(deletion);
    } else {
        route_refuse(deletion->call, REASON_PRECONDITION_FAILED,
                     "the keyspace may have split or merged while it was checked, so it may hold "
                     "data; try again, or set confirm to delete it whatever it holds");
    }
}

static void judge_contents(const struct survey *descriptions)
{
    const struct survey *reads = descriptions->context;
    struct deletion *deletion = reads->context;
    uint64_t item_count = 0;
    for (size_t i = 0; i < descriptions->count; i++) {
        const Flotilla__Peer__V1__ReplicaStatus *replica = descriptions->answers[i].replica;
        /* A replica that has restarted since the read may be behind it again. */
        if (replica == NULL || replica->applied_index < reads->answers[i].position.index) {
            refuse_unchecked(deletion);
            return;
        }
        item_count += replica->item_count;
    }
    if (item_count > 0) {
        route_refuse(deletion->call, REASON_PRECONDITION_FAILED,
                     "the %s holds %" PRIu64 " %s%s; set confirm to delete it with its data",
                     name_kind(deletion), item_count, deletion->of_records ? "record" : "key",
                     item_count == 1 ? "" : "s");
        return;
    }
    if (!deletion->of_keyspace) {
        propose(deletion);
        return;
    }
    struct survey *survey = survey_begin(deletion->call, 1, CHECK_WAIT_MS);
    survey_read(survey, CATALOG_GROUP_ID, deletion->call->router->node_id);
    survey_end(survey, judge_shards, (void *)reads);
}

static void count_contents(const struct survey *reads)
{
    if (!survey_is_all_ok(reads)) {
        refuse_unchecked(reads->context);
        return;
    }
    struct survey *survey = survey_begin(reads->call, reads->count, CHECK_WAIT_MS);
    for (size_t i = 0; i < reads->count; i++) {
        survey_describe(survey, reads->answers[i].group_id, reads->answers[i].node_id);
    }
    survey_end(survey, judge_contents, (void *)reads);
}

/* NULL means that the call was refused. */
static struct deletion *begin(struct deletion target, uint64_t expected_id)
{
    if (expected_id != 0 && expected_id != target.id) {
        route_refuse(target.call, REASON_PRECONDITION_FAILED,
                     "the %s of that name has id %" PRIu64 ", not %" PRIu64 "; look at it again",
                     name_kind(&target), target.id, expected_id);
        return NULL;
    }
    struct deletion *deletion = ARENA_NEW(target.call->arena, struct deletion);
    *deletion = target;
    return deletion;
}

void route_admin_delete_group(struct route_call *call)
{
    const Flotilla__V1__DeleteGroupRequest *request = (const void *)call->request;
    const struct directory_group *group = route_find_group(call, request->name);
    if (group == NULL) {
        return;
    }
    if (group->kind != FLOTILLA__DISK__V1__GROUP_KIND__GROUP_KIND_LOG &&
        group->keeper_group_id == 0) {
        route_refuse(call, REASON_INVALID_ARGUMENT, "%s",
                     group->id == CATALOG_GROUP_ID
                         ? "the catalog cannot be deleted"
                         : "a shard cannot be deleted alone; delete its keyspace");
        return;
    }
    if (!route_require_current_catalog(call) ||
        !admin_check_group(call, group, GROUP_EXPECTATION(request))) {
        return;
    }
    struct deletion *deletion = begin((struct deletion){.call = call,
                                                        .of_records = group->keyspace_id == 0,
                                                        .id = group->id,
                                                        .expected = GROUP_EXPECTATION(request)},
                                      request->expected_id);
    if (deletion == NULL) {
        return;
    }
    if (request->confirm) {
        propose(deletion);
        return;
    }
    struct survey *survey = survey_begin(call, 1, CHECK_WAIT_MS);
    survey_read(survey, group->id, survey_pick_node(call, group));
    survey_end(survey, count_contents, deletion);
}

void route_admin_delete_keyspace(struct route_call *call)
{
    const Flotilla__V1__DeleteKeyspaceRequest *request = (const void *)call->request;
    const struct directory_keyspace *keyspace = route_find_keyspace(call, request->name);
    if (keyspace == NULL) {
        return;
    }
    if (strcmp(keyspace->name, CATALOG_DEFAULT_KEYSPACE_NAME) == 0) {
        route_refuse(call, REASON_INVALID_ARGUMENT,
                     "the default keyspace cannot be deleted; delete its keys instead");
        return;
    }
    if (!admin_check_cluster(call, request->expected_cluster_id) ||
        !route_require_current_catalog(call)) {
        return;
    }
    struct deletion *deletion =
        begin((struct deletion){.call = call, .of_keyspace = true, .id = keyspace->id},
              request->expected_id);
    if (deletion == NULL) {
        return;
    }
    if (request->confirm) {
        propose(deletion);
        return;
    }
    struct survey *survey = survey_begin(call, keyspace->shard_count, CHECK_WAIT_MS);
    for (size_t i = 0; i < keyspace->shard_count; i++) {
        const struct directory_group *group = keyspace->shards[i].group;
        survey_read(survey, group->id, survey_pick_node(call, group));
    }
    survey_end(survey, count_contents, deletion);
}
