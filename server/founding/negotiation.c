/* Keeps the latest word of each founder, and derives the next step from all of them. */
#include "server/founding/negotiation.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/assert.h"
#include "server/founding/agreement.h"

#define START_OVER "to start over, empty every founder's data directory"

enum { MAX_CAUSE_BYTES = 200 };

struct party {
    struct arena arena;
    const Flotilla__Peer__V1__GreetResponse *greeting; /* The latest one, if it was acceptable. */
    char cause[MAX_CAUSE_BYTES]; /* Why the latest try brought none; else empty. */
};

struct negotiation {
    const struct founder_list *list;
    const Flotilla__Disk__V1__CatalogNode *self;
    size_t self_index;
    struct first_admin admin;
    struct party *parties; /* In the order of the list. */
    struct buffer agreement;
    bool synced;
    bool met_own_cluster; /* A node has started in the cluster of the synced agreement. */
    bool met_other_cluster;
};

static void set_cause(struct party *party, const char *cause)
{
    (void)snprintf(party->cause, sizeof party->cause, "%s", cause);
}

struct negotiation *negotiation_create(const struct founder_list *list,
                                       const Flotilla__Disk__V1__CatalogNode *self,
                                       const struct first_admin *admin,
                                       struct slice synced_agreement)
{
    struct negotiation *negotiation = ALLOC(struct negotiation);
    negotiation->list = list;
    negotiation->self = self;
    negotiation->admin = *admin;
    negotiation->self_index = founder_list_find(list, self->name);
    ASSERT(negotiation->self_index < list->count);
    negotiation->parties = alloc_zeroed(list->count, sizeof(struct party));
    buffer_append(&negotiation->agreement, synced_agreement);
    negotiation->synced = synced_agreement.size > 0;
    for (size_t i = 0; i < list->count; i++) {
        set_cause(&negotiation->parties[i], "no answer yet");
    }
    return negotiation;
}

void negotiation_destroy(struct negotiation *negotiation)
{
    for (size_t i = 0; i < negotiation->list->count; i++) {
        arena_free(&negotiation->parties[i].arena);
    }
    free(negotiation->parties);
    buffer_free(&negotiation->agreement);
    free(negotiation);
}

/* Returns why the greeting counts for nothing, or NULL. */
static const char *judge_greeting(const struct negotiation *negotiation, size_t index,
                                  const struct peer_facts *sender,
                                  const Flotilla__Peer__V1__GreetResponse *greeting,
                                  struct arena *arena)
{
    const struct founder_list *list = negotiation->list;
    if (strcmp(sender->slot, list->founders[index].name) != 0) {
        return "a node of another name answers at its address";
    }
    const Flotilla__Disk__V1__CatalogNode *founder = greeting->founder;
    if (!agreement_can_hold(founder) || strcmp(founder->name, sender->slot) != 0 ||
        !slice_equal(slice_from_field(founder->pins[0]), pin_slice(&sender->pin))) {
        return "its answer is malformed";
    }
    if (!slice_equal(slice_from_field(greeting->list_digest),
                     slice_make(list->digest, sizeof list->digest))) {
        return "it was started with other --founders";
    }
    if (greeting->agreement.len == 0) {
        return NULL;
    }
    const Flotilla__Disk__V1__CatalogSettings *agreed =
        agreement_decode(slice_from_field(greeting->agreement), arena);
    if (agreed == NULL || agreed->n_founders != list->count) {
        return "its answer is malformed";
    }
    return agreement_find_node_id(agreed, negotiation->self) == negotiation->self_index + 1
               ? NULL
               : "it confirmed founders without this directory; if that lasts, " START_OVER;
}

/* A cluster needs every founder's confirmation, so it has this directory only if that has one. */
static void meet_cluster(struct negotiation *negotiation, uint64_t cluster_id)
{
    if (negotiation->synced &&
        cluster_id == agreement_derive_cluster_id(buffer_slice(&negotiation->agreement))) {
        negotiation->met_own_cluster = true;
    } else {
        negotiation->met_other_cluster = true;
    }
}

void negotiation_hear(struct negotiation *negotiation, size_t index,
                      const struct peer_facts *sender,
                      const Flotilla__Peer__V1__GreetResponse *greeting)
{
    ASSERT(index < negotiation->list->count && index != negotiation->self_index);
    if (greeting->cluster_id != 0) {
        meet_cluster(negotiation, greeting->cluster_id);
        return;
    }
    struct party *party = &negotiation->parties[index];
    arena_reset(&party->arena);
    party->greeting = NULL;
    const char *objection = judge_greeting(negotiation, index, sender, greeting, &party->arena);
    if (objection == NULL) {
        party->greeting =
            message_unpack(&flotilla__peer__v1__greet_response__descriptor,
                           message_pack(&greeting->base, &party->arena), &party->arena);
    }
    set_cause(party, objection != NULL ? objection : "");
}

void negotiation_miss(struct negotiation *negotiation, size_t index, const char *cause)
{
    ASSERT(index < negotiation->list->count && index != negotiation->self_index);
    set_cause(&negotiation->parties[index], cause);
}

static bool is_answering(const struct negotiation *negotiation, size_t index)
{
    return index == negotiation->self_index || negotiation->parties[index].cause[0] == '\0';
}

/* A confirmation is synced, so it still counts when its founder has stopped answering. */
static bool has_confirmed(const struct negotiation *negotiation, size_t index)
{
    const Flotilla__Peer__V1__GreetResponse *greeting = negotiation->parties[index].greeting;
    return negotiation->synced &&
           (index == negotiation->self_index ||
            (greeting != NULL && slice_equal(slice_from_field(greeting->agreement),
                                             buffer_slice(&negotiation->agreement))));
}

static bool is_confirmed_by_all(const struct negotiation *negotiation)
{
    for (size_t i = 0; i < negotiation->list->count; i++) {
        if (!has_confirmed(negotiation, i)) {
            return false;
        }
    }
    return true;
}

static bool adopt_agreement(struct negotiation *negotiation)
{
    for (size_t i = 0; i < negotiation->list->count; i++) {
        const Flotilla__Peer__V1__GreetResponse *greeting = negotiation->parties[i].greeting;
        if (greeting != NULL && greeting->agreement.len > 0) {
            buffer_assign(&negotiation->agreement, slice_from_field(greeting->agreement));
            return true;
        }
    }
    return false;
}

static bool propose_agreement(struct negotiation *negotiation)
{
    if (negotiation->self_index != 0) {
        return false;
    }
    Flotilla__Disk__V1__CatalogNode *founders[LIMIT_NODES] = {(void *)negotiation->self};
    for (size_t i = 1; i < negotiation->list->count; i++) {
        if (!is_answering(negotiation, i)) {
            return false;
        }
        founders[i] = negotiation->parties[i].greeting->founder;
    }
    Flotilla__Peer__V1__Agreement agreement = FLOTILLA__PEER__V1__AGREEMENT__INIT;
    agreement.founders = founders;
    agreement.n_founders = negotiation->list->count;
    agreement.admin_credentials = negotiation->admin.credentials;
    agreement.n_admin_credentials = negotiation->admin.count;
    buffer_clear(&negotiation->agreement);
    message_append(&agreement.base, &negotiation->agreement);
    return true;
}

enum negotiation_step negotiation_decide(struct negotiation *negotiation)
{
    if (negotiation->met_own_cluster || is_confirmed_by_all(negotiation)) {
        return NEGOTIATION_FOUND;
    }
    if (negotiation->met_other_cluster) {
        return NEGOTIATION_JOIN;
    }
    if (!negotiation->synced && (adopt_agreement(negotiation) || propose_agreement(negotiation))) {
        return NEGOTIATION_AGREE;
    }
    return NEGOTIATION_WAIT;
}

struct slice negotiation_get_agreement(const struct negotiation *negotiation)
{
    return buffer_slice(&negotiation->agreement);
}

void negotiation_report_synced(struct negotiation *negotiation)
{
    ASSERT(negotiation->agreement.size > 0);
    negotiation->synced = true;
}

/* NULL if the founder holds nothing up. */
static const char *explain_delay(const struct negotiation *negotiation, size_t index,
                                 bool all_answer)
{
    const struct party *party = &negotiation->parties[index];
    if (index == negotiation->self_index || has_confirmed(negotiation, index)) {
        return NULL;
    }
    if (!is_answering(negotiation, index)) {
        return party->cause;
    }
    if (!negotiation->synced) {
        return all_answer && index == 0 ? "it has not reached all founders yet" : NULL;
    }
    return party->greeting->agreement.len == 0 ? "it has not confirmed yet"
                                               : "it confirmed other founders; " START_OVER;
}

void negotiation_describe_missing(const struct negotiation *negotiation, bool with_causes,
                                  struct buffer *text)
{
    bool all_answer = true;
    for (size_t i = 0; i < negotiation->list->count; i++) {
        all_answer = all_answer && is_answering(negotiation, i);
    }
    const char *separator = "";
    buffer_append_format(text, "%s", separator);
    for (size_t i = 0; i < negotiation->list->count; i++) {
        const char *cause = explain_delay(negotiation, i, all_answer);
        if (cause == NULL) {
            continue;
        }
        const struct listed_founder *founder = &negotiation->list->founders[i];
        buffer_append_format(text, "%s%s", separator, founder->name);
        if (with_causes) {
            buffer_append_format(text, " at %s (%s)", founder->address, cause);
        }
        separator = ", ";
    }
}
