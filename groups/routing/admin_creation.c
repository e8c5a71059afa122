/* CreateGroup and CreateKeyspace:
 *
 *   1. Read the catalog, so that without a quorum the answer is a plain NO_QUORUM.
 *   2. Propose the creation.
 *   3. Wait until the live nodes have applied it, and so have made their replicas.
 *   4. Read each new group, which shows that it has a leader and a quorum.
 *
 * The command is built field by field, so nothing unknown from a client enters the log. */
#include "groups/routing/admin_routes.h"

#include "groups/machines/catalog/catalog.h"
#include "groups/routing/admin_group_views.h"
#include "groups/routing/admin_lookups.h"
#include "groups/routing/admin_survey.h"
#include "groups/routing/catalog_call.h"
#include "groups/routing/tenants/selector_routes.h"

struct creation {
    struct route_call *call;
    survey_handler *on_applied;
    const Flotilla__Disk__V1__CatalogResult *result;
    bool ready;
};

static Flotilla__Disk__V1__Policy translate_policy(Flotilla__V1__Policy policy)
{
    switch (policy) {
    case FLOTILLA__V1__POLICY__POLICY_UNSPECIFIED:
    case FLOTILLA__V1__POLICY__POLICY_DURABLE:
        return FLOTILLA__DISK__V1__POLICY__POLICY_DURABLE;
    case FLOTILLA__V1__POLICY__POLICY_REPLICATED:
        return FLOTILLA__DISK__V1__POLICY__POLICY_REPLICATED;
    default:
        return FLOTILLA__DISK__V1__POLICY__POLICY_UNSPECIFIED;
    }
}

static Flotilla__Disk__V1__Retention translate_retention(const Flotilla__V1__Retention *asked,
                                                         struct directory_retention otherwise)
{
    Flotilla__Disk__V1__Retention retention = FLOTILLA__DISK__V1__RETENTION__INIT;
    retention.max_age_ms = asked != NULL ? asked->max_age_ms : otherwise.max_age_ms;
    retention.max_bytes = asked != NULL ? asked->max_bytes : otherwise.max_bytes;
    return retention;
}

static void refuse_unseen(struct route_call *call)
{
    route_refuse(
        call, REASON_OUTCOME_UNKNOWN,
        "it was created, but this node lags or it has been deleted again; repeat the call");
}

static void take_commit(void *context, const Flotilla__Disk__V1__CatalogResult *result,
                        struct position position)
{
    struct creation *creation = context;
    creation->result = result;
    survey_await_catalog(creation->call, position, creation->on_applied, creation);
}

static void propose(struct route_call *call, Flotilla__Disk__V1__CatalogCommand *command,
                    survey_handler *on_applied)
{
    struct creation *creation = ARENA_NEW(call->arena, struct creation);
    *creation = (struct creation){.call = call, .on_applied = on_applied};
    catalog_call_submit(call, command, take_commit, creation);
}

/* ---- A log group ---- */

/* NULL means that the call was refused. */
static const struct directory_group *get_new_group(const struct creation *creation)
{
    const struct directory_group *group =
        directory_get_group(route_get_directory(creation->call), creation->result->id);
    if (group == NULL) {
        refuse_unseen(creation->call);
    }
    return group;
}

static void answer_group(const struct survey *description)
{
    const struct creation *creation = description->context;
    const struct directory_group *group = get_new_group(creation);
    if (group == NULL) {
        return;
    }
    Flotilla__V1__CreateGroupResponse response = FLOTILLA__V1__CREATE_GROUP_RESPONSE__INIT;
    response.group = admin_view_group(creation->call, group, description->answers[0].replica);
    response.already_existed = creation->result->already_existed;
    response.ready = creation->ready;
    route_succeed(creation->call, &response.base);
}

static void describe_group(const struct survey *read)
{
    struct creation *creation = read->context;
    creation->ready = survey_is_all_ok(read);
    const struct directory_group *group = get_new_group(creation);
    if (group == NULL) {
        return;
    }
    struct survey *survey = survey_begin(creation->call, 1, SURVEY_BRIEF_WAIT_MS);
    survey_describe(survey, group->id, survey_pick_node(creation->call, group));
    survey_end(survey, answer_group, creation);
}

static void read_group(const struct survey *applied)
{
    struct creation *creation = applied->context;
    struct survey *survey = survey_begin(creation->call, 1, LIMIT_MAX_TIMEOUT_MS);
    survey_read(survey, creation->result->id, 0);
    survey_end(survey, describe_group, creation);
}

void route_admin_create_group(struct route_call *call)
{
    const Flotilla__V1__CreateGroupRequest *request = (const void *)call->request;
    Flotilla__Disk__V1__Retention retention =
        translate_retention(request->retention, (struct directory_retention){0});
    Flotilla__Disk__V1__GroupSpec spec = FLOTILLA__DISK__V1__GROUP_SPEC__INIT;
    spec.replicas = request->replicas;
    spec.n_voter_node_ids = request->n_voters;
    spec.n_learner_node_ids = request->n_learners;
    spec.policy = translate_policy(request->policy);
    spec.retention = &retention;
    spec.quota_bytes = request->quota_bytes;

    if (!admin_check_cluster(call, request->expected_cluster_id) ||
        !admin_find_node_ids(call, "voters", request->voters, request->n_voters,
                             &spec.voter_node_ids) ||
        !admin_find_node_ids(call, "learners", request->learners, request->n_learners,
                             &spec.learner_node_ids)) {
        return;
    }
    struct status status;
    if (!catalog_check_name("group", request->name, &status) ||
        !catalog_check_group_spec(&spec, &status)) {
        route_fail(call, &status);
        return;
    }
    if (!route_require_current_catalog(call)) {
        return;
    }
    Flotilla__Disk__V1__CatalogCommand__CreateGroup create =
        FLOTILLA__DISK__V1__CATALOG_COMMAND__CREATE_GROUP__INIT;
    create.name = request->name;
    create.spec = &spec;
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_CREATE_GROUP;
    command.create_group = &create;
    propose(call, &command, read_group);
}

/* ---- A keyspace ---- */

/* NULL means that the call was refused. */
static const struct directory_keyspace *get_new_keyspace(const struct creation *creation)
{
    const struct directory_keyspace *keyspace =
        directory_get_keyspace(route_get_directory(creation->call), creation->result->id);
    if (keyspace == NULL) {
        refuse_unseen(creation->call);
    }
    return keyspace;
}

static void answer_keyspace(const struct survey *reads)
{
    const struct creation *creation = reads->context;
    const struct directory_keyspace *keyspace = get_new_keyspace(creation);
    if (keyspace == NULL) {
        return;
    }
    Flotilla__V1__CreateKeyspaceResponse response = FLOTILLA__V1__CREATE_KEYSPACE_RESPONSE__INIT;
    response.keyspace = admin_view_keyspace(creation->call, keyspace);
    response.already_existed = creation->result->already_existed;
    response.ready = survey_is_all_ok(reads);
    route_succeed(creation->call, &response.base);
}

static void read_shards(const struct survey *applied)
{
    struct creation *creation = applied->context;
    const struct directory_keyspace *keyspace = get_new_keyspace(creation);
    if (keyspace == NULL) {
        return;
    }
    struct survey *survey =
        survey_begin(creation->call, keyspace->shard_count, LIMIT_MAX_TIMEOUT_MS);
    for (size_t i = 0; i < keyspace->shard_count; i++) {
        survey_read(survey, keyspace->shards[i].group->id, 0);
    }
    survey_end(survey, answer_keyspace, creation);
}

void route_admin_create_keyspace(struct route_call *call)
{
    const Flotilla__V1__CreateKeyspaceRequest *request = (const void *)call->request;
    Flotilla__Disk__V1__KeyLayout layout = FLOTILLA__DISK__V1__KEY_LAYOUT__INIT;
    layout.hashed = request->hashed;
    layout.no_split = request->no_split || request->etcd;
    layout.unit_depth = request->unit_depth;
    struct directory_retention usual = {CATALOG_DEFAULT_HISTORY_MS, CATALOG_DEFAULT_HISTORY_BYTES};
    Flotilla__Disk__V1__Retention history = translate_retention(
        request->history, request->etcd ? (struct directory_retention){0} : usual);
    Flotilla__Disk__V1__KeyspaceSpec spec = FLOTILLA__DISK__V1__KEYSPACE_SPEC__INIT;
    spec.layout = &layout;
    spec.hashed_shards = request->hashed ? MAX(request->shards, 1) : request->shards;
    spec.split_at = request->split_at;
    spec.n_split_at = request->n_split_at;
    spec.replicas = request->replicas;
    spec.policy = translate_policy(request->policy);
    spec.history = &history;
    spec.quota_bytes = request->quota_bytes;
    spec.etcd = request->etcd;

    struct status status;
    if (!catalog_check_name("keyspace", request->name, &status) ||
        !catalog_check_keyspace_spec(&spec, &status)) {
        route_fail(call, &status);
        return;
    }
    Flotilla__Disk__V1__CatalogCommand__CreateKeyspace create =
        FLOTILLA__DISK__V1__CATALOG_COMMAND__CREATE_KEYSPACE__INIT;
    if (!selectors_translate(call, request->selectors, &create.selectors) ||
        !admin_check_cluster(call, request->expected_cluster_id) ||
        !route_require_current_catalog(call) || !selectors_check_users(call, create.selectors)) {
        return;
    }
    create.name = request->name;
    create.spec = &spec;
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_CREATE_KEYSPACE;
    command.create_keyspace = &create;
    propose(call, &command, read_shards);
}
