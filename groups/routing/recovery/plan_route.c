/* PlanRecovery: examines a page of groups, and forecasts the gaps of the keyspaces that end in it.
 */
#include "groups/routing/recovery/recovery_routes.h"

#include "groups/machines/catalog/catalog.h"
#include "groups/routing/admin_pages.h"
#include "groups/routing/admin_survey.h"
#include "groups/routing/admin_views.h"
#include "groups/routing/recovery/claims.h"

#define ACTION(name) FLOTILLA__V1__RECOVERY_ACTION__RECOVERY_ACTION_##name

enum { DEFAULT_PAGE_GROUPS = 1024, MAX_PAGE_GROUPS = 4096, MAX_NAMES = 1024 };

/* Subjects that are all the groups of one keyspace. */
struct stretch {
    uint64_t keyspace_id;
    size_t first;
    size_t count;
    bool needs_settling;
};

struct planning {
    struct route_call *call;
    const Flotilla__V1__PlanRecoveryRequest *request;
    uint64_t *group_ids; /* Both are empty for the whole cluster. */
    size_t group_count;
    uint64_t *keyspace_ids;
    size_t keyspace_count;

    struct examination *examination;
    size_t first_shown; /* The subjects before it, but for the catalog, were on earlier pages. */
    struct stretch *stretches;
    size_t stretch_count;
    Flotilla__V1__PlanRecoveryResponse response;
};

/* ---- Which groups ---- */

/* False if the call was taken over. */
static bool find_selection(struct planning *planning)
{
    struct route_call *call = planning->call;
    const Flotilla__V1__PlanRecoveryRequest *request = planning->request;
    if (request->n_groups > MAX_NAMES || request->n_keyspaces > MAX_NAMES) {
        route_refuse(call, REASON_INVALID_ARGUMENT,
                     "name at most %d groups and as many keyspaces, or none for all", MAX_NAMES);
        return false;
    }
    planning->group_ids = ARENA_ARRAY(call->arena, uint64_t, request->n_groups);
    planning->keyspace_ids =
        ARENA_ARRAY(call->arena, uint64_t, request->n_groups + request->n_keyspaces);
    for (size_t i = 0; i < request->n_groups; i++) {
        const struct directory_group *group = route_find_group(call, request->groups[i]);
        if (group == NULL) {
            return false;
        }
        if (group->keyspace_id != 0) {
            planning->keyspace_ids[planning->keyspace_count++] = group->keyspace_id;
        } else {
            planning->group_ids[planning->group_count++] = group->id;
        }
    }
    for (size_t i = 0; i < request->n_keyspaces; i++) {
        const struct directory_keyspace *keyspace =
            route_find_keyspace(call, request->keyspaces[i]);
        if (keyspace == NULL) {
            return false;
        }
        planning->keyspace_ids[planning->keyspace_count++] = keyspace->id;
    }
    return true;
}

static bool is_selected(const struct planning *planning, const struct directory_group *group)
{
    bool is_shard = group->keyspace_id != 0;
    const uint64_t *ids = is_shard ? planning->keyspace_ids : planning->group_ids;
    bool selected = planning->group_count + planning->keyspace_count == 0;
    for (size_t i = 0; i < (is_shard ? planning->keyspace_count : planning->group_count); i++) {
        selected = selected || ids[i] == (is_shard ? group->keyspace_id : group->id);
    }
    return selected && group->id != CATALOG_GROUP_ID;
}

static const struct directory_group *find_next(const struct planning *planning, const char *name)
{
    const struct directory *directory = route_get_directory(planning->call);
    const struct directory_group *group = directory_next_group(directory, name);
    while (group != NULL && !is_selected(planning, group)) {
        group = directory_next_group(directory, group->name);
    }
    return group;
}

static void add_subject(struct planning *planning, const struct directory_group *group)
{
    size_t position = planning->examination->count;
    examination_add(planning->examination, group);
    if (group->keyspace_id == 0) {
        return;
    }
    size_t count = planning->stretch_count;
    if (count == 0 || planning->stretches[count - 1].keyspace_id != group->keyspace_id) {
        planning->stretches[planning->stretch_count++] =
            (struct stretch){.keyspace_id = group->keyspace_id, .first = position};
    }
    planning->stretches[planning->stretch_count - 1].count++;
}

/* A keyspace that ends on this page is examined from its start. */
static void list_subjects(struct planning *planning, const char *last_name)
{
    struct route_call *call = planning->call;
    const struct directory *directory = route_get_directory(call);
    uint32_t page_size = planning->request->page_size;
    size_t limit = page_size == 0 ? DEFAULT_PAGE_GROUPS : MIN(page_size, MAX_PAGE_GROUPS);
    const struct directory_group *first = find_next(planning, last_name);
    const struct directory_group *end = first;
    size_t count = 0;
    for (; end != NULL && count < limit; count++) {
        planning->response.next_page_token = page_make_token(call, end->name);
        end = find_next(planning, end->name);
    }
    const struct directory_group *start = first;
    if (first != NULL && first->keyspace_id != 0 &&
        (end == NULL || end->keyspace_id != first->keyspace_id)) {
        start =
            claims_first_group(directory, directory_get_keyspace(directory, first->keyspace_id));
    }
    size_t earlier_count = 0;
    for (const struct directory_group *group = start; group != first; earlier_count++) {
        group = claims_next_group(directory, group);
    }

    planning->examination = examination_begin(call, earlier_count + count);
    planning->first_shown = 1 + earlier_count;
    planning->stretches = ARENA_ARRAY(call->arena, struct stretch, count);
    for (const struct directory_group *group = start; group != end;
         group = find_next(planning, group->name)) {
        add_subject(planning, group);
    }
    if (end == NULL) {
        planning->response.next_page_token = "";
    } else if (planning->stretch_count > 0 &&
               planning->stretches[planning->stretch_count - 1].keyspace_id == end->keyspace_id) {
        planning->stretch_count--;
    }
}

/* ---- The response ---- */

static Flotilla__V1__Survivor *view_survivor(struct route_call *call, struct testimony survivor)
{
    const SurvivorReport *report = survivor.report;
    Flotilla__V1__Survivor *view = message_create(&flotilla__v1__survivor__descriptor, call->arena);
    view->node = admin_name_node(call, survivor.node_id);
    for (size_t i = 0; i < report->configuration->n_members; i++) {
        const Flotilla__Disk__V1__Member *member = report->configuration->members[i];
        view->voter |= member->replica_id == report->replica_id && member->voter;
    }
    view->last_term = report->last_term;
    view->last_index = report->last_index;
    view->commit_index = report->commit_index;
    view->empty = !verdict_has_state(report);
    view->suspended = report->suspended;
    view->frozen = report->frozen;
    return view;
}

static Flotilla__V1__GroupRecovery *view_group(struct route_call *call,
                                               const struct directory_group *group,
                                               const struct verdict *verdict)
{
    Flotilla__V1__GroupRecovery *view =
        message_create(&flotilla__v1__group_recovery__descriptor, call->arena);
    view->group_id = group->id;
    view->group = (char *)group->name;
    if (group->keyspace_id != 0) {
        view->keyspace =
            (char *)directory_get_keyspace(route_get_directory(call), group->keyspace_id)->name;
    }
    view->action = verdict->kind == VERDICT_FROZEN ? ACTION(RESUME) : ACTION(GIVE_UP);
    view->epoch = verdict->epoch;
    view->new_epoch = verdict->new_epoch;
    if (verdict->kind == VERDICT_LOST_QUORUM) {
        view->action = ACTION(RECOVER);
        view->kept_index = verdict->survivors[0].report->last_index;
        view->kept_term = verdict->survivors[0].report->last_term;
        view->committed_index = verdict->committed_index;
    }
    view->survivors = ARENA_ARRAY(call->arena, Flotilla__V1__Survivor *, verdict->survivor_count);
    for (; view->n_survivors < verdict->survivor_count; view->n_survivors++) {
        view->survivors[view->n_survivors] =
            view_survivor(call, verdict->survivors[view->n_survivors]);
    }
    view->lost_voters = ARENA_ARRAY(call->arena, Flotilla__V1__LostVoter *, verdict->lost_count);
    for (; view->n_lost_voters < verdict->lost_count; view->n_lost_voters++) {
        Flotilla__V1__LostVoter *lost =
            message_create(&flotilla__v1__lost_voter__descriptor, call->arena);
        lost->node_id = verdict->lost_node_ids[view->n_lost_voters];
        lost->node = admin_name_node(call, lost->node_id);
        view->lost_voters[view->n_lost_voters] = lost;
    }
    return view;
}

static bool is_catalog_lost(const struct planning *planning)
{
    return planning->examination->subjects[0].verdict.kind != VERDICT_SOUND;
}

static bool view_groups(struct planning *planning, struct status *status)
{
    struct route_call *call = planning->call;
    const struct examination *examination = planning->examination;
    Flotilla__V1__PlanRecoveryResponse *response = &planning->response;
    response->groups = ARENA_ARRAY(call->arena, Flotilla__V1__GroupRecovery *, examination->count);
    for (size_t i = 0; i < examination->count; i++) {
        const struct subject *subject = &examination->subjects[i];
        const struct directory_group *group =
            directory_get_group(route_get_directory(call), subject->group_id);
        bool is_shown =
            i == 0 ? planning->request->page_token[0] == '\0' : i >= planning->first_shown;
        /* Without the catalog, a node that is behind cannot catch up. */
        bool must_wait =
            i > 0 && subject->verdict.kind == VERDICT_TOO_EARLY && is_catalog_lost(planning);
        if (!is_shown || must_wait || group == NULL || subject->verdict.kind == VERDICT_SOUND) {
            continue;
        }
        if (!examination_check(examination, subject, status)) {
            return false;
        }
        response->groups[response->n_groups++] = view_group(call, group, &subject->verdict);
    }
    return true;
}

static Flotilla__V1__KeyspaceRecovery *view_keyspace(const struct planning *planning,
                                                     const struct directory_keyspace *keyspace,
                                                     const struct stretch *stretch)
{
    struct route_call *call = planning->call;
    struct claim *claims =
        claims_gather(call, keyspace, planning->examination->subjects + stretch->first,
                      stretch->count, (struct claims_outlook){true, is_catalog_lost(planning)});
    struct gaps gaps = tiling_settle(claims, stretch->count, call->arena);

    Flotilla__V1__KeyspaceRecovery *view =
        message_create(&flotilla__v1__keyspace_recovery__descriptor, call->arena);
    view->keyspace = (char *)keyspace->name;
    view->gaps = ARENA_ARRAY(call->arena, Flotilla__V1__RangeGap *, gaps.count + stretch->count);
    for (size_t i = 0; i < gaps.count; i++) {
        claims_add_gap(call, view->gaps, &view->n_gaps, gaps.items[i]);
    }
    for (size_t i = 0; i < stretch->count; i++) {
        const struct directory_group *group =
            directory_get_group(route_get_directory(call), claims[i].group_id);
        if (claims[i].wins && group != NULL && group->gap) {
            claims_add_gap(call, view->gaps, &view->n_gaps, claims[i].range);
        }
    }
    claims_sort_gaps(view->gaps, view->n_gaps);
    return view;
}

static void respond(void *context)
{
    struct planning *planning = context;
    struct route_call *call = planning->call;
    Flotilla__V1__PlanRecoveryResponse *response = &planning->response;
    struct status status;
    if (!view_groups(planning, &status)) {
        route_fail(call, &status);
        return;
    }
    response->cluster_id = route_get_cluster_id(call);
    response->keyspaces =
        ARENA_ARRAY(call->arena, Flotilla__V1__KeyspaceRecovery *, planning->stretch_count);
    for (size_t i = 0; i < planning->stretch_count; i++) {
        const struct stretch *stretch = &planning->stretches[i];
        const struct directory_keyspace *keyspace =
            directory_get_keyspace(route_get_directory(call), stretch->keyspace_id);
        if (keyspace != NULL && stretch->needs_settling) {
            response->keyspaces[response->n_keyspaces++] =
                view_keyspace(planning, keyspace, stretch);
        }
    }
    size_t used_bytes = 0;
    if (page_has_room(&response->base, &used_bytes)) {
        route_succeed(call, &response->base);
    } else {
        route_refuse(call, REASON_TOO_LARGE, "the page is too large; ask for fewer groups a page");
    }
}

/* ---- Asking ---- */

static bool needs_settling(const struct planning *planning, const struct stretch *stretch)
{
    const struct directory *directory = route_get_directory(planning->call);
    const struct directory_keyspace *keyspace =
        directory_get_keyspace(directory, stretch->keyspace_id);
    bool needs = is_catalog_lost(planning) || (keyspace != NULL && keyspace->unsettled_id != 0);
    for (size_t i = 0; i < stretch->count; i++) {
        const struct subject *subject = &planning->examination->subjects[stretch->first + i];
        const struct directory_group *group = directory_get_group(directory, subject->group_id);
        needs = needs || subject->verdict.kind == VERDICT_LOST_QUORUM ||
                subject->verdict.kind == VERDICT_NO_SURVIVOR || (group != NULL && group->gap);
    }
    return needs;
}

/* A fenced group answers no read. Its range is then taken to be the catalog's. */
static bool can_describe_itself(const struct verdict *verdict)
{
    for (size_t i = 0; verdict->kind == VERDICT_LOST_QUORUM && i < verdict->survivor_count; i++) {
        if (verdict->survivors[i].report->suspended) {
            return false;
        }
    }
    return verdict->survivor_count > 0 && verdict_has_state(verdict->survivors[0].report);
}

static void ask_shapes(void *context)
{
    struct planning *planning = context;
    struct inquiry *inquiry = inquiry_begin(planning->call);
    for (size_t i = 0; i < planning->stretch_count; i++) {
        struct stretch *stretch = &planning->stretches[i];
        stretch->needs_settling = needs_settling(planning, stretch);
        for (size_t j = 0; stretch->needs_settling && j < stretch->count; j++) {
            struct subject *subject = &planning->examination->subjects[stretch->first + j];
            const struct verdict *verdict = &subject->verdict;
            if (can_describe_itself(verdict)) {
                claims_ask_shape(planning->call, inquiry, subject, HOST_STALE_READ, 0);
            }
        }
    }
    inquiry_run(inquiry, respond, planning);
}

void route_admin_plan_recovery(struct route_call *call)
{
    struct planning *planning = ARENA_NEW(call->arena, struct planning);
    *planning =
        (struct planning){.call = call,
                          .request = (const Flotilla__V1__PlanRecoveryRequest *)call->request,
                          .response = FLOTILLA__V1__PLAN_RECOVERY_RESPONSE__INIT};
    /* Only the first page waits for a catalog that may have no quorum. */
    const char *last_name = NULL;
    if (page_read_name_token(call, planning->request->page_token, &last_name) &&
        (last_name[0] != '\0' || survey_prefer_current_catalog(call)) && find_selection(planning)) {
        list_subjects(planning, last_name);
        examination_run(planning->examination, ask_shapes, planning);
    }
}
