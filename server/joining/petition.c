/* Sorts each answer by who gave it and why. */
#include "server/joining/petition.h"

#include "base/alloc.h"
#include "flotilla/peer/v1/admission.pb-c.h"
#include "groups/routing/admission.h"
#include "server/joining/admission_check.h"

struct petition {
    const Flotilla__Disk__V1__CatalogNode *self;
    bool *rebuffed; /* For each address: its latest answer was a refusal of its own. */
    size_t address_count;
    uint64_t name_deadline_ms; /* Zero until the name is found to be taken. */
};

struct petition *petition_create(const Flotilla__Disk__V1__CatalogNode *self, size_t address_count)
{
    struct petition *petition = ALLOC(struct petition);
    petition->self = self;
    petition->rebuffed = alloc_zeroed(address_count, sizeof(bool));
    petition->address_count = address_count;
    return petition;
}

void petition_destroy(struct petition *petition)
{
    free(petition->rebuffed);
    free(petition);
}

static struct petition_verdict go_on(enum petition_step step, const char *cause)
{
    struct petition_verdict verdict = {.step = step};
    refuse(&verdict.cause, EXIT_CODE_CLEAN, "%s", cause);
    return verdict;
}

static struct petition_verdict give_up(enum reason reason, const char *cause)
{
    struct petition_verdict verdict = go_on(PETITION_REFUSED, cause);
    verdict.cause.exit_code =
        reason == REASON_VERSION_UNSUPPORTED ? EXIT_CODE_VERSION : EXIT_CODE_CONFIGURATION;
    return verdict;
}

static struct petition_verdict take_rebuff(struct petition *petition, size_t index,
                                           enum reason reason, const char *cause)
{
    petition->rebuffed[index] = true;
    for (size_t i = 0; i < petition->address_count; i++) {
        if (!petition->rebuffed[i]) {
            return go_on(PETITION_UNHEARD, cause);
        }
    }
    return give_up(reason, cause);
}

static struct petition_verdict judge_admission(struct petition *petition, size_t index,
                                               const struct peer_answer *answer)
{
    const Flotilla__Disk__V1__CatalogNode *self = petition->self;
    const Flotilla__Peer__V1__JoinResponse *response = answer->message;
    const Flotilla__Disk__V1__Admission *admission = response->admission;
    if (!admission_is_for(admission, self->name, self->incarnation) ||
        !admission_lists(admission, self->name, slice_from_field(self->pins[0]))) {
        return take_rebuff(petition, index, REASON_UNAUTHENTICATED,
                           "its answer is not an admission of this node");
    }
    if (!admission_lists(admission, answer->peer->slot, pin_slice(&answer->peer->pin))) {
        return take_rebuff(petition, index, REASON_UNAUTHENTICATED,
                           "its answer does not list it under the key that it showed");
    }
    if (admission->cluster_version > self->abilities->payload_version) {
        return give_up(REASON_VERSION_UNSUPPORTED,
                       "the cluster's version is later than this build's; run a later one");
    }
    return (struct petition_verdict){.step = PETITION_ADMITTED};
}

static struct petition_verdict judge_refusal(struct petition *petition, enum reason reason,
                                             const char *cause, uint64_t now_ms)
{
    if (reason == REASON_ALREADY_EXISTS) {
        if (petition->name_deadline_ms == 0) {
            petition->name_deadline_ms = now_ms + PETITION_NAME_PATIENCE_MS;
        }
        if (now_ms < petition->name_deadline_ms) {
            return go_on(PETITION_WAIT, cause);
        }
    }
    if (admission_is_refusal_final(reason)) {
        return give_up(reason, cause);
    }
    return go_on(reason == REASON_PRECONDITION_FAILED ? PETITION_APPROVAL : PETITION_WAIT, cause);
}

struct petition_verdict petition_hear(struct petition *petition, size_t index,
                                      const struct peer_answer *answer, uint64_t now_ms)
{
    petition->rebuffed[index] = false;
    if (answer->message != NULL) {
        return judge_admission(petition, index, answer);
    }
    enum reason reason = reason_find(answer->status.reason);
    const char *cause = answer->status.message;
    if (reason == REASON_UNAUTHENTICATED ||
        (reason == REASON_VERSION_UNSUPPORTED && answer->peer == NULL)) {
        return take_rebuff(petition, index, reason, cause);
    }
    if (answer->peer == NULL || reason == REASON_OK || reason == REASON_CLOSED) {
        return go_on(PETITION_UNHEARD, cause);
    }
    return judge_refusal(petition, reason, cause, now_ms);
}
