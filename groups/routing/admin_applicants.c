/* ListApplicants, ApproveApplicant and RejectApplicant. A decision is for one name and one key. */
#include "groups/routing/admin_routes.h"

#include <strings.h>

#include "groups/machines/catalog/catalog.h"
#include "groups/routing/admin_lookups.h"
#include "groups/routing/admin_survey.h"
#include "groups/routing/admin_views.h"
#include "groups/routing/catalog_call.h"

#define STATE(name) FLOTILLA__V1__APPLICANT_STATE__APPLICANT_STATE_##name

/* Borrows nothing. */
static Flotilla__V1__Applicant *
view_applicant(struct route_call *call, const Flotilla__Disk__V1__CatalogApplicant *applicant)
{
    Flotilla__V1__Applicant *view =
        message_create(&flotilla__v1__applicant__descriptor, call->arena);
    view->name = arena_string(call->arena, applicant->name);
    view->pin = admin_view_hex(call, applicant->pin);
    view->state = applicant->approved ? STATE(APPROVED) : STATE(WAITING);
    view->peer_address = arena_string(call->arena, applicant->peer_address);
    return view;
}

void route_admin_list_applicants(struct route_call *call)
{
    if (!survey_prefer_current_catalog(call)) {
        return;
    }
    const Flotilla__Disk__V1__CatalogApplicants *all =
        directory_get_applicants(route_get_directory(call));
    Flotilla__V1__ListApplicantsResponse response = FLOTILLA__V1__LIST_APPLICANTS_RESPONSE__INIT;
    response.n_applicants = all->n_applicants;
    response.applicants = ARENA_ARRAY(call->arena, Flotilla__V1__Applicant *, all->n_applicants);
    for (size_t i = 0; i < all->n_applicants; i++) {
        response.applicants[i] = view_applicant(call, all->applicants[i]);
    }
    response.stale = call->catalog_stale;
    route_succeed(call, &response.base);
}

/* NULL means that the call was taken over. */
static const Flotilla__Disk__V1__CatalogApplicant *find_applicant(struct route_call *call,
                                                                  const char *name, const char *pin)
{
    struct status status;
    if (!catalog_check_name("node", name, &status)) {
        route_fail(call, &status);
        return NULL;
    }
    if (!route_require_current_catalog(call)) {
        return NULL;
    }
    const Flotilla__Disk__V1__CatalogApplicants *all =
        directory_get_applicants(route_get_directory(call));
    const Flotilla__Disk__V1__CatalogApplicant *named = NULL;
    size_t named_count = 0;
    for (size_t i = 0; i < all->n_applicants; i++) {
        if (strcmp(all->applicants[i]->name, name) == 0) {
            named = all->applicants[i];
            named_count++;
            if (strcasecmp(admin_view_hex(call, named->pin), pin) == 0) {
                return named;
            }
        }
    }
    if (named_count == 1 && pin[0] == '\0') {
        return named;
    }
    if (named_count == 0) {
        route_refuse(call, REASON_NOT_FOUND, "there is no applicant '%s'; list the applicants",
                     name);
    } else {
        route_refuse(call, REASON_PRECONDITION_FAILED, "%s; list the applicants to see their pins",
                     pin[0] == '\0' ? "several applicants have that name, so give the pin of one"
                                    : "no applicant of that name has that pin");
    }
    return NULL;
}

struct decision {
    struct route_call *call;
    Flotilla__V1__Applicant *applicant;
};

static void answer(void *context, const Flotilla__Disk__V1__CatalogResult *result,
                   struct position position)
{
    (void)result;
    (void)position;
    const struct decision *decision = context;
    if (decision->applicant->state == STATE(APPROVED)) {
        Flotilla__V1__ApproveApplicantResponse response =
            FLOTILLA__V1__APPROVE_APPLICANT_RESPONSE__INIT;
        response.applicant = decision->applicant;
        route_succeed(decision->call, &response.base);
    } else {
        Flotilla__V1__RejectApplicantResponse response =
            FLOTILLA__V1__REJECT_APPLICANT_RESPONSE__INIT;
        response.applicant = decision->applicant;
        route_succeed(decision->call, &response.base);
    }
}

static void decide(struct route_call *call, const char *name, const char *pin,
                   Flotilla__V1__ApplicantState state)
{
    const Flotilla__Disk__V1__CatalogApplicant *applicant = find_applicant(call, name, pin);
    if (applicant == NULL) {
        return;
    }
    struct decision *decision = ARENA_NEW(call->arena, struct decision);
    *decision = (struct decision){call, view_applicant(call, applicant)};
    decision->applicant->state = state;
    Flotilla__Disk__V1__CatalogCommand__DecideApplicant decided =
        FLOTILLA__DISK__V1__CATALOG_COMMAND__DECIDE_APPLICANT__INIT;
    decided.name = applicant->name;
    decided.pin = applicant->pin;
    decided.approve = state == STATE(APPROVED);
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_DECIDE_APPLICANT;
    command.decide_applicant = &decided;
    catalog_call_submit(call, &command, answer, decision);
}

void route_admin_approve_applicant(struct route_call *call)
{
    const Flotilla__V1__ApproveApplicantRequest *request = (const void *)call->request;
    if (admin_check_cluster(call, request->expected_cluster_id)) {
        decide(call, request->name, request->expected_pin, STATE(APPROVED));
    }
}

void route_admin_reject_applicant(struct route_call *call)
{
    const Flotilla__V1__RejectApplicantRequest *request = (const void *)call->request;
    if (admin_check_cluster(call, request->expected_cluster_id)) {
        decide(call, request->name, request->expected_pin, STATE(REJECTED));
    }
}
