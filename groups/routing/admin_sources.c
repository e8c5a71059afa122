/* LabelSource and SealSource. Both wait until the live nodes have the change, so that a subscriber
 * that comes next is told of it by any of them. */
#include "groups/routing/admin_routes.h"

#include <inttypes.h>

#include "groups/machines/catalog/catalog.h"
#include "groups/routing/admin_group_views.h"
#include "groups/routing/admin_lookups.h"
#include "groups/routing/admin_survey.h"
#include "groups/routing/catalog_call.h"
#include "groups/routing/log_proposal.h"
#include "groups/routing/source_seal.h"

/* What a request names. Each is NULL unless it is the target. */
struct target {
    const char *group;
    const char *keyspace;
    uint64_t expected_id;
    uint64_t expected_cluster_id;
};

struct source_change {
    struct route_call *call;
    struct source_id source;
};

static bool find_log(struct route_call *call, const struct target *target, struct source_id *id)
{
    const struct directory_group *group = log_find_unmetered(call, target->group);
    if (group == NULL || !route_require_current_catalog(call)) {
        return false;
    }
    if (target->expected_id != 0 && target->expected_id != group->id) {
        route_refuse(call, REASON_PRECONDITION_FAILED,
                     "the group's id is %" PRIu64 ", not %" PRIu64 "; look at it again", group->id,
                     target->expected_id);
        return false;
    }
    id->group_id = group->id;
    return true;
}

static bool find_keyspace(struct route_call *call, const struct target *target,
                          struct source_id *id)
{
    const struct directory_keyspace *keyspace =
        admin_find_keyspace(call, target->keyspace, target->expected_id);
    id->keyspace_id = keyspace != NULL ? keyspace->id : 0;
    return keyspace != NULL;
}

/* NULL means that the call was taken over. */
static struct source_change *begin(struct route_call *call, const struct target *target)
{
    if (target->group == NULL && target->keyspace == NULL) {
        route_refuse(call, REASON_INVALID_ARGUMENT, "name a log group or a keyspace");
        return NULL;
    }
    struct source_id id = {0};
    if (!admin_check_cluster(call, target->expected_cluster_id) ||
        !(target->group != NULL ? find_log : find_keyspace)(call, target, &id)) {
        return NULL;
    }
    struct source_change *change = ARENA_NEW(call->arena, struct source_change);
    *change = (struct source_change){call, id};
    return change;
}

/* NULL means that the call was refused. */
static Flotilla__V1__Source *view_source(const struct source_change *change)
{
    Flotilla__V1__Source *view = admin_view_source(
        change->call, source_find(route_get_directory(change->call), change->source));
    if (view == NULL) {
        route_refuse(change->call, REASON_NOT_FOUND, "it has just been deleted");
    }
    return view;
}

/* ---- Labels ---- */

static void answer_label(const struct survey *applied)
{
    Flotilla__V1__LabelSourceResponse response = FLOTILLA__V1__LABEL_SOURCE_RESPONSE__INIT;
    response.source = view_source(applied->context);
    if (response.source != NULL) {
        route_succeed(applied->call, &response.base);
    }
}

static void take_commit(void *context, const Flotilla__Disk__V1__CatalogResult *result,
                        struct position position)
{
    (void)result;
    struct source_change *change = context;
    survey_await_catalog(change->call, position, answer_label, change);
}

static Flotilla__Disk__V1__CatalogCommand__ChangeSource
translate_labels(const Flotilla__V1__LabelSourceRequest *request, struct arena *arena)
{
    Flotilla__Disk__V1__CatalogCommand__ChangeSource edit =
        FLOTILLA__DISK__V1__CATALOG_COMMAND__CHANGE_SOURCE__INIT;
    edit.removed_labels = request->remove_labels;
    edit.n_removed_labels = request->n_remove_labels;
    edit.sets_metadata = request->metadata_change_case ==
                         FLOTILLA__V1__LABEL_SOURCE_REQUEST__METADATA_CHANGE_METADATA;
    if (edit.sets_metadata) {
        edit.metadata = request->metadata;
    }
    /* One too many is enough to be refused. */
    edit.n_labels = MIN(request->n_labels, LIMIT_LABELS + 1);
    edit.labels = ARENA_ARRAY(arena, Flotilla__Disk__V1__SourceLabel *, edit.n_labels);
    for (size_t i = 0; i < edit.n_labels; i++) {
        edit.labels[i] = message_create(&flotilla__disk__v1__source_label__descriptor, arena);
        edit.labels[i]->name = request->labels[i]->name;
        edit.labels[i]->value = request->labels[i]->value;
    }
    return edit;
}

void route_admin_label_source(struct route_call *call)
{
    const Flotilla__V1__LabelSourceRequest *request = (const void *)call->request;
    Flotilla__Disk__V1__CatalogCommand__ChangeSource edit = translate_labels(request, call->arena);
    struct status status;
    if (!catalog_check_source_change(&edit, &status)) {
        route_fail(call, &status);
        return;
    }
    struct target target = {.expected_id = request->expected_id,
                            .expected_cluster_id = request->expected_cluster_id};
    if (request->target_case == FLOTILLA__V1__LABEL_SOURCE_REQUEST__TARGET_GROUP) {
        target.group = request->group;
    } else if (request->target_case == FLOTILLA__V1__LABEL_SOURCE_REQUEST__TARGET_KEYSPACE) {
        target.keyspace = request->keyspace;
    }
    struct source_change *change = begin(call, &target);
    if (change == NULL) {
        return;
    }
    edit.group_id = change->source.group_id;
    edit.keyspace_id = change->source.keyspace_id;
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_CHANGE_SOURCE;
    command.change_source = &edit;
    catalog_call_submit(call, &command, take_commit, change);
}

/* ---- The seal ---- */

static void answer_seal(const struct survey *applied)
{
    Flotilla__V1__SealSourceResponse response = FLOTILLA__V1__SEAL_SOURCE_RESPONSE__INIT;
    response.source = view_source(applied->context);
    if (response.source != NULL) {
        route_succeed(applied->call, &response.base);
    }
}

static void spread_seal(const struct survey *read)
{
    survey_await_catalog(read->call, read->answers[0].position, answer_seal, read->context);
}

static void take_seal(void *context, const struct status *status)
{
    struct source_change *change = context;
    if (!status_is_ok(status)) {
        route_fail(change->call, status);
        return;
    }
    /* Another may have completed it, so its entry is not known here. */
    struct survey *survey = survey_begin(change->call, 1, SURVEY_BRIEF_WAIT_MS);
    survey_read(survey, CATALOG_GROUP_ID, 0);
    survey_end(survey, spread_seal, change);
}

void route_admin_seal_source(struct route_call *call)
{
    const Flotilla__V1__SealSourceRequest *request = (const void *)call->request;
    struct target target = {.expected_id = request->expected_id,
                            .expected_cluster_id = request->expected_cluster_id};
    if (request->target_case == FLOTILLA__V1__SEAL_SOURCE_REQUEST__TARGET_GROUP) {
        target.group = request->group;
    } else if (request->target_case == FLOTILLA__V1__SEAL_SOURCE_REQUEST__TARGET_KEYSPACE) {
        target.keyspace = request->keyspace;
    }
    struct source_change *change = begin(call, &target);
    if (change != NULL) {
        source_seal(call->router, &(struct seal_order){.source = change->source,
                                                       .arena = call->arena,
                                                       .deadline_ms = call->deadline_ms,
                                                       .on_end = take_seal,
                                                       .context = change});
    }
}
