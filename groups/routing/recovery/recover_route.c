/* RecoverGroups: examines, checks the plan and the attestations, freezes, examines again, decides,
 * and waits for the new leaders.
 *
 * The catalog decides for every other group, by one command that names the old lineage and the
 * attempt. For the catalog itself the chosen survivor decides, by appending its entry. */
#include "groups/routing/recovery/recovery_routes.h"

#include <inttypes.h>

#include "groups/machines/catalog/catalog_recovery.h"
#include "groups/routing/admin_views.h"
#include "groups/routing/attestation.h"
#include "groups/routing/catalog_call.h"
#include "groups/routing/recovery/examination.h"

#define ORDER(name) FLOTILLA__PEER__V1__SURVIVOR_ORDER__ACTION_##name

/* One Succession. */
struct errand {
    const Flotilla__V1__Succession *asked;
    struct subject *subject; /* NULL if there is no such group. */
    enum { ERRAND_OPEN, ERRAND_CALLED_OFF, ERRAND_DECIDED, ERRAND_FAILED } state;
    struct verdict attested; /* Before the freeze. */
    struct status status;
    bool has_leader;
};

struct recovering {
    struct route_call *call;
    struct examination *examination;
    struct errand *errands;
    size_t count;
};

static void fail_as_outdated(struct errand *errand, const char *why)
{
    errand->state = ERRAND_FAILED;
    status_fail(&errand->status, REASON_PRECONDITION_FAILED, "%s; make a new plan", why);
}

static bool calls_off(const struct errand *errand)
{
    return errand->asked->new_epoch == errand->asked->epoch;
}

/* ---- The end ---- */

static bool begins_lineage(const struct errand *errand)
{
    return errand->state == ERRAND_DECIDED && !calls_off(errand) &&
           errand->subject->verdict.kind != VERDICT_NO_SURVIVOR;
}

static void respond(void *context)
{
    const struct recovering *recovering = context;
    struct route_call *call = recovering->call;
    Flotilla__V1__RecoverGroupsResponse response = FLOTILLA__V1__RECOVER_GROUPS_RESPONSE__INIT;
    response.outcomes =
        ARENA_ARRAY(call->arena, Flotilla__V1__SuccessionOutcome *, recovering->count);
    for (; response.n_outcomes < recovering->count; response.n_outcomes++) {
        struct errand *errand = &recovering->errands[response.n_outcomes];
        if (begins_lineage(errand) && !errand->has_leader) {
            status_fail(&errand->status, REASON_NO_QUORUM,
                        "it has its new lineage, but no leader yet; repeat the call, or make a new "
                        "plan if a survivor has stopped");
        }
        Flotilla__V1__SuccessionOutcome *outcome =
            message_create(&flotilla__v1__succession_outcome__descriptor, call->arena);
        outcome->group_id = errand->asked->group_id;
        if (!status_is_ok(&errand->status)) {
            outcome->error = route_make_error(call, &errand->status);
        }
        response.outcomes[response.n_outcomes] = outcome;
    }
    route_succeed(call, &response.base);
}

static void await_leaders(struct recovering *recovering)
{
    struct inquiry *inquiry = inquiry_begin(recovering->call);
    for (size_t i = 0; i < recovering->count; i++) {
        struct errand *errand = &recovering->errands[i];
        if (begins_lineage(errand)) {
            inquiry_add(inquiry, (struct question){.kind = HOST_READ,
                                                   .group_id = errand->asked->group_id,
                                                   .max_wait_ms = LIMIT_MAX_TIMEOUT_MS,
                                                   .answered = &errand->has_leader});
        }
    }
    inquiry_run(inquiry, respond, recovering);
}

/* ---- Deciding for other groups ---- */

static void take_result(void *context, const Flotilla__Disk__V1__CatalogResult *result,
                        struct position position)
{
    (void)position;
    struct recovering *recovering = context;
    for (size_t i = 0; i < recovering->count; i++) {
        struct errand *errand = &recovering->errands[i];
        errand->state = errand->state == ERRAND_OPEN ? ERRAND_DECIDED : errand->state;
        for (size_t j = 0; j < result->n_refused_group_ids; j++) {
            if (result->refused_group_ids[j] == errand->asked->group_id) {
                fail_as_outdated(errand, result->refusal);
            }
        }
    }
    await_leaders(recovering);
}

static void ask_catalog(struct recovering *recovering)
{
    struct arena *arena = recovering->call->arena;
    Flotilla__Disk__V1__CatalogCommand__RecoverGroups groups =
        FLOTILLA__DISK__V1__CATALOG_COMMAND__RECOVER_GROUPS__INIT;
    groups.successions =
        ARENA_ARRAY(arena, Flotilla__Disk__V1__CatalogCommand__Succession *, recovering->count);
    for (size_t i = 0; i < recovering->count; i++) {
        const struct errand *errand = &recovering->errands[i];
        if (errand->state == ERRAND_OPEN || errand->state == ERRAND_CALLED_OFF) {
            groups.successions[groups.n_successions++] =
                examination_make_succession(errand->subject, arena);
        }
    }
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_RECOVER_GROUPS;
    command.recover_groups = &groups;
    if (groups.n_successions > 0) {
        catalog_call_submit(recovering->call, &command, take_result, recovering);
    } else {
        await_leaders(recovering);
    }
}

/* ---- Deciding for the catalog ---- */

static bool has_new_catalog(void *context)
{
    const struct recovering *recovering = context;
    const struct directory *directory = route_get_directory(recovering->call);
    return directory_get_group(directory, CATALOG_GROUP_ID)->lineage.epoch ==
           recovering->errands[0].asked->new_epoch;
}

static void end_wait(void *context, bool met)
{
    struct recovering *recovering = context;
    if (met) {
        await_leaders(recovering);
    } else {
        respond(recovering);
    }
}

static void await_catalog(void *context)
{
    struct recovering *recovering = context;
    if (recovering->errands[0].state == ERRAND_DECIDED) {
        catalog_call_await(recovering->call,
                           route_limit_wait(recovering->call, LIMIT_MAX_TIMEOUT_MS),
                           has_new_catalog, end_wait, recovering);
    } else {
        respond(recovering);
    }
}

static void order_catalog(struct recovering *recovering,
                          const Flotilla__Disk__V1__GroupOrigin *origin, inquiry_handler *on_end)
{
    struct subject *catalog = &recovering->examination->subjects[0];
    Flotilla__Peer__V1__SurvivorOrder *order =
        message_create(&flotilla__peer__v1__survivor_order__descriptor, recovering->call->arena);
    if (origin != NULL) {
        order->action_case = ORDER(FOLLOW);
        order->follow = (Flotilla__Disk__V1__GroupOrigin *)origin;
    } else {
        order->action_case = ORDER(THAW);
        order->thaw = catalog->verdict.epoch;
    }
    catalog->order = order;
    catalog->is_due = true;
    examination_run(recovering->examination, on_end, recovering);
}

/* Whoever is still frozen in the latest lineage was frozen by an attempt that has no reason left.
 */
static void thaw_catalog(void *context)
{
    struct recovering *recovering = context;
    if (recovering->examination->subjects[0].verdict.kind == VERDICT_FROZEN) {
        order_catalog(recovering, NULL, await_catalog);
    } else {
        await_catalog(recovering);
    }
}

static void pass_lineage_on(struct recovering *recovering)
{
    order_catalog(recovering, recovering->examination->subjects[0].verdict.origin, thaw_catalog);
}

static void take_chosen_report(void *context)
{
    struct recovering *recovering = context;
    struct errand *errand = &recovering->errands[0];
    const SurvivorReport *report = errand->attested.survivors[0].report;
    if (report == NULL) {
        route_refuse(recovering->call, REASON_OUTCOME_UNKNOWN,
                     "the chosen survivor did not answer; repeat the call");
    } else if (report->epoch != errand->asked->new_epoch || report->origin == NULL) {
        fail_as_outdated(errand, "another recovery came first");
        respond(recovering);
    } else {
        /* Its own record counts: a rival may have sent it other learners. */
        errand->state = ERRAND_DECIDED;
        order_catalog(recovering, report->origin, await_catalog);
    }
}

static void ask_chosen(struct recovering *recovering)
{
    struct arena *arena = recovering->call->arena;
    struct errand *errand = &recovering->errands[0];
    const struct verdict *verdict = &errand->subject->verdict;
    Flotilla__Disk__V1__Recovery *recovery = verdict_make_recovery(verdict, arena);
    recovery->configuration->next_replica_id += CATALOG_MEMBER_ID_JUMP;
    recovery->configuration->plan_generation += CATALOG_NUMBER_JUMP;
    Flotilla__Peer__V1__SurvivorOrder *order =
        message_create(&flotilla__peer__v1__survivor_order__descriptor, arena);
    order->action_case = ORDER(FOLLOW);
    order->follow = ARENA_NEW(arena, Flotilla__Disk__V1__GroupOrigin);
    *order->follow = *verdict->origin;
    catalog_continue_origin(order->follow, recovery, verdict->new_epoch, arena);

    struct testimony *chosen = &errand->attested.survivors[0];
    chosen->report = NULL;
    struct inquiry *inquiry = inquiry_begin(recovering->call);
    inquiry_add(inquiry,
                (struct question){.kind = HOST_SURVIVOR,
                                  .group_id = CATALOG_GROUP_ID,
                                  .node_id = chosen->node_id,
                                  .message = &order->base,
                                  .answer_type = &flotilla__peer__v1__survivor_report__descriptor,
                                  .answer = &chosen->report});
    inquiry_run(inquiry, take_chosen_report, recovering);
}

static void decide(struct recovering *recovering)
{
    struct errand *first = &recovering->errands[0];
    if (first->asked->group_id != CATALOG_GROUP_ID) {
        ask_catalog(recovering);
    } else if (first->state == ERRAND_FAILED) {
        respond(recovering);
    } else if (first->state == ERRAND_OPEN && !calls_off(first)) {
        ask_chosen(recovering);
    } else {
        first->state = first->state == ERRAND_OPEN ? ERRAND_DECIDED : first->state;
        pass_lineage_on(recovering);
    }
}

/* ---- Checking and freezing ---- */

/* Leaves the errand open only if the verdict is what it asks for. */
static void compare_with_plan(const struct recovering *recovering, struct errand *errand)
{
    const struct verdict *verdict = &errand->subject->verdict;
    bool has_quorum = verdict->kind == VERDICT_SOUND || verdict->kind == VERDICT_FROZEN;
    bool is_done = verdict->epoch == errand->asked->new_epoch &&
                   (!calls_off(errand) || verdict->kind == VERDICT_SOUND);
    if (is_done) {
        errand->state = ERRAND_DECIDED;
    } else if (verdict->epoch != errand->asked->epoch) {
        fail_as_outdated(errand, "the group has another lineage");
    } else if (!examination_check(recovering->examination, errand->subject, &errand->status)) {
        errand->state = ERRAND_FAILED;
    } else if (has_quorum && !calls_off(errand)) {
        fail_as_outdated(errand, "the group has a quorum");
        errand->state = verdict->kind == VERDICT_FROZEN ? ERRAND_CALLED_OFF : ERRAND_FAILED;
    } else if (verdict->new_epoch != errand->asked->new_epoch) {
        fail_as_outdated(errand, "the group's survivors or their logs have changed");
    }
}

static bool is_as_attested(const struct errand *errand)
{
    const struct verdict *verdict = &errand->subject->verdict;
    size_t attested = 0;
    for (size_t i = 0; i < verdict->lost_count; i++) {
        while (attested < errand->attested.lost_count &&
               errand->attested.lost_node_ids[attested] != verdict->lost_node_ids[i]) {
            attested++;
        }
    }
    return verdict_is_all_frozen(verdict) &&
           (verdict->lost_count == 0 || attested < errand->attested.lost_count);
}

static void take_frozen_verdicts(void *context)
{
    struct recovering *recovering = context;
    for (size_t i = 0; i < recovering->count; i++) {
        struct errand *errand = &recovering->errands[i];
        if (errand->state != ERRAND_OPEN || calls_off(errand)) {
            continue;
        }
        compare_with_plan(recovering, errand);
        if (errand->state == ERRAND_OPEN && !is_as_attested(errand)) {
            fail_as_outdated(errand, "a survivor has stopped, or was not frozen");
        }
    }
    decide(recovering);
}

static bool check_attestations(struct route_call *call, const struct errand *errand,
                               struct status *status)
{
    const struct verdict *verdict = &errand->subject->verdict;
    uint64_t cluster_id = route_get_cluster_id(call);
    for (size_t i = 0; i < verdict->lost_count; i++) {
        struct fence_claim claim = {.group_id = errand->asked->group_id,
                                    .from = {cluster_id, verdict->epoch},
                                    .to = {cluster_id, verdict->new_epoch},
                                    .node_id = verdict->lost_node_ids[i],
                                    .node_name = admin_name_node(call, verdict->lost_node_ids[i])};
        if (!attestation_check(route_get_directory(call), &claim, errand->asked->attestations,
                               errand->asked->n_attestations, status)) {
            return false;
        }
    }
    return true;
}

static void take_first_verdicts(void *context)
{
    struct recovering *recovering = context;
    for (size_t i = 0; i < recovering->count; i++) {
        struct errand *errand = &recovering->errands[i];
        if (errand->state == ERRAND_OPEN) {
            compare_with_plan(recovering, errand);
        }
        if (errand->state != ERRAND_OPEN || calls_off(errand)) {
            continue;
        }
        struct status status;
        if (!check_attestations(recovering->call, errand, &status)) {
            route_fail(recovering->call, &status);
            return;
        }
        errand->attested = errand->subject->verdict;
        examination_freeze(recovering->examination, errand->subject);
    }
    examination_run(recovering->examination, take_frozen_verdicts, recovering);
}

static bool check_request(const Flotilla__V1__RecoverGroupsRequest *request, struct status *status)
{
    if (request->n_successions == 0 || request->n_successions > CATALOG_MAX_SUCCESSIONS) {
        return status_fail(status, REASON_INVALID_ARGUMENT, "name 1 to %d groups in one call",
                           CATALOG_MAX_SUCCESSIONS);
    }
    for (size_t i = 0; i < request->n_successions; i++) {
        uint64_t group_id = request->successions[i]->group_id;
        if (group_id == CATALOG_GROUP_ID && request->n_successions > 1) {
            return status_fail(status, REASON_INVALID_ARGUMENT,
                               "recover the catalog first, in a call of its own");
        }
        for (size_t j = 0; j < i; j++) {
            if (request->successions[j]->group_id == group_id) {
                return status_fail(status, REASON_INVALID_ARGUMENT,
                                   "group %" PRIu64 " is named twice", group_id);
            }
        }
    }
    return true;
}

void route_admin_recover_groups(struct route_call *call)
{
    const Flotilla__V1__RecoverGroupsRequest *request = (const void *)call->request;
    struct status status;
    if (!check_request(request, &status)) {
        route_fail(call, &status);
        return;
    }
    bool is_catalog = request->successions[0]->group_id == CATALOG_GROUP_ID;
    if (!is_catalog && !route_require_current_catalog(call)) {
        return;
    }
    struct recovering *recovering = ARENA_NEW(call->arena, struct recovering);
    *recovering = (struct recovering){
        call, examination_begin(call, request->n_successions),
        ARENA_ARRAY(call->arena, struct errand, request->n_successions), request->n_successions};
    for (size_t i = 0; i < recovering->count; i++) {
        struct errand *errand = &recovering->errands[i];
        errand->asked = request->successions[i];
        const struct directory_group *group =
            directory_get_group(route_get_directory(call), errand->asked->group_id);
        if (group == NULL) {
            fail_as_outdated(errand, "there is no such group");
        } else {
            errand->subject = is_catalog ? &recovering->examination->subjects[0]
                                         : examination_add(recovering->examination, group);
        }
    }
    examination_run(recovering->examination, take_first_verdicts, recovering);
}
