/* Admits nodes, keeps the list of applicants, and updates what a node says of itself.
 *
 * A joiner asks again after NO_QUORUM and OVERLOADED. Other refusals here are final. */
#include "groups/machines/catalog/catalog_actions.h"

#include "base/message.h"
#include "groups/machines/catalog/catalog_advice.h"

/* ---- What a node says of itself ---- */

/* `owner` is the node's present record, or NULL. */
static bool check_pins(struct catalog_action *action, const Flotilla__Disk__V1__CatalogNode *asked,
                       const Flotilla__Disk__V1__CatalogNode *owner)
{
    for (size_t i = 0; i < asked->n_pins; i++) {
        if ((owner != NULL && catalog_has_pin(owner, slice_from_field(asked->pins[i]))) ||
            !catalog_store_is_pin_spent(action->store, slice_from_field(asked->pins[i]))) {
            continue;
        }
        for (size_t j = 0; j < action->roster.count; j++) {
            const Flotilla__Disk__V1__CatalogNode *other = action->roster.nodes[j].record;
            if (!other->denied && catalog_has_pin(other, slice_from_field(asked->pins[i]))) {
                return status_fail(action->status, REASON_PERMISSION_DENIED,
                                   "this key is pinned for another data directory, that of node "
                                   "'%s'; use a new key",
                                   other->name);
            }
        }
        return status_fail(action->status, REASON_PERMISSION_DENIED,
                           "this key was retired, denied or rejected, and is never admitted again; "
                           "use a new key");
    }
    return true;
}

static bool check_version(struct catalog_action *action,
                          const Flotilla__Disk__V1__CatalogNode *asked)
{
    uint32_t version = action->store->header.cluster_version;
    return asked->abilities->payload_version >= version ||
           status_fail(action->status, REASON_VERSION_UNSUPPORTED,
                       "the cluster is at version %u, and this build follows versions up to %u; "
                       "upgrade it",
                       version, asked->abilities->payload_version);
}

bool catalog_update_node(struct catalog_action *action)
{
    const Flotilla__Disk__V1__CatalogNode *asked = action->command->update_node->node;
    if (!catalog_check_node_details(asked, action->status)) {
        return false;
    }
    const struct roster_node *node = catalog_require_node(action, asked->id);
    if (node == NULL) {
        return false;
    }
    action->result->id = asked->id;
    if (node->record->denied) {
        return status_fail(action->status, REASON_PERMISSION_DENIED, "node '%s' is denied",
                           node->record->name);
    }
    if (catalog_are_node_details_equal(node->record, asked)) {
        return true;
    }
    if (asked->revision != node->record->revision) {
        return status_fail(action->status, REASON_PRECONDITION_FAILED,
                           "the record of node '%s' has changed meanwhile", node->record->name);
    }
    if (!check_version(action, asked) || !check_pins(action, asked, node->record)) {
        return false;
    }
    catalog_copy_node_details(node->record, asked, action->store->arena);
    catalog_store_update_node(action->store, node->record);
    return true;
}

/* ---- Applicants ---- */

static void strike_applicant(struct catalog_store *store,
                             Flotilla__Disk__V1__CatalogApplicants *list,
                             const Flotilla__Disk__V1__CatalogApplicant *applicant)
{
    size_t count = 0;
    for (size_t i = 0; i < list->n_applicants; i++) {
        if (list->applicants[i] != applicant) {
            list->applicants[count++] = list->applicants[i];
        }
    }
    list->n_applicants = count;
    catalog_store_update_applicants(store, list);
}

static bool add_applicant(struct catalog_action *action,
                          Flotilla__Disk__V1__CatalogApplicants *list,
                          const Flotilla__Disk__V1__CatalogNode *asked)
{
    if (!catalog_check_applicant_room(list, action->status)) {
        return false;
    }
    struct arena *arena = action->store->arena;
    Flotilla__Disk__V1__CatalogApplicant *applicant =
        message_create(&flotilla__disk__v1__catalog_applicant__descriptor, arena);
    applicant->name = asked->name;
    applicant->pin = asked->pins[0];
    applicant->peer_address = asked->peer_address;
    Flotilla__Disk__V1__CatalogApplicant **applicants =
        ARENA_ARRAY(arena, Flotilla__Disk__V1__CatalogApplicant *, list->n_applicants + 1);
    for (size_t i = 0; i < list->n_applicants; i++) {
        applicants[i] = list->applicants[i];
    }
    applicants[list->n_applicants++] = applicant;
    list->applicants = applicants;
    catalog_store_update_applicants(action->store, list);
    return true;
}

/* Whether the decision was made before, and the applicant has left the list since. */
static bool is_decided(struct catalog_store *store,
                       const Flotilla__Disk__V1__CatalogCommand__DecideApplicant *decision)
{
    const Flotilla__Disk__V1__CatalogNode *node = catalog_store_find_slot(store, decision->name);
    bool admitted = node != NULL && catalog_has_pin(node, slice_from_field(decision->pin)) &&
                    !node->denied &&
                    node->state != FLOTILLA__DISK__V1__NODE_STATE__NODE_STATE_RETIRED;
    return decision->approve
               ? admitted
               : !admitted && catalog_store_is_pin_spent(store, slice_from_field(decision->pin));
}

bool catalog_decide_applicant(struct catalog_action *action)
{
    const Flotilla__Disk__V1__CatalogCommand__DecideApplicant *decision =
        action->command->decide_applicant;
    struct catalog_store *store = action->store;
    if (!catalog_check_name("node", decision->name, action->status)) {
        return false;
    }
    Flotilla__Disk__V1__CatalogApplicants *list = catalog_store_get_applicants(store);
    Flotilla__Disk__V1__CatalogApplicant *applicant =
        catalog_find_applicant(list, decision->name, slice_from_field(decision->pin));
    if (applicant == NULL) {
        return is_decided(store, decision) ||
               status_fail(action->status, REASON_NOT_FOUND,
                           "no node '%s' with that pin is waiting; list the applicants",
                           decision->name);
    }
    if (!decision->approve) {
        catalog_store_spend_pin(store, slice_from_field(decision->pin));
        strike_applicant(store, list, applicant);
    } else if (!applicant->approved) {
        applicant->approved = true;
        catalog_store_update_applicants(store, list);
    }
    return true;
}

/* ---- Admission ---- */

struct succession {
    struct catalog_action *action;
    uint64_t old_node_id;
    uint64_t new_node_id;
};

static bool pass_replica_on(void *context, Flotilla__Disk__V1__CatalogGroup *group)
{
    const struct succession *succession = context;
    if (group->origin->id != CATALOG_GROUP_ID &&
        catalog_find_planned_member(group, succession->old_node_id) != NULL) {
        catalog_replace_member(group, succession->old_node_id, succession->new_node_id,
                               succession->action->store->arena);
        catalog_issue_plan(succession->action, group);
    }
    return true;
}

/* `holder` is the node whose name and replicas the new one takes, or NULL. */
static void add_node(struct catalog_action *action, const Flotilla__Disk__V1__CatalogNode *asked,
                     const struct roster_node *holder)
{
    struct catalog_store *store = action->store;
    Flotilla__Disk__V1__CatalogNode node = FLOTILLA__DISK__V1__CATALOG_NODE__INIT;
    node.id = store->header.next_node_id;
    node.name = asked->name;
    node.incarnation = asked->incarnation;
    node.revision = 1;
    node.state = FLOTILLA__DISK__V1__NODE_STATE__NODE_STATE_ACTIVE;
    catalog_copy_node_details(&node, asked, store->arena);

    Flotilla__Disk__V1__CatalogGroup *catalog = catalog_store_get_group(store, CATALOG_GROUP_ID);
    bool inherits_vote = false;
    if (holder != NULL) {
        node.draining = holder->record->draining;
        holder->record->state = FLOTILLA__DISK__V1__NODE_STATE__NODE_STATE_RETIRED;
        catalog_store_update_node(store, holder->record);
        inherits_vote = catalog_find_planned_member(catalog, holder->record->id)->voter;
        catalog_drop_member(catalog, holder->record->id, store->arena);
    }
    catalog_store_add_node(store, &node);
    bool voter = inherits_vote || catalog_count_planned_voters(catalog) < catalog->plan->replicas;
    catalog_plan_member(catalog, node.id, voter, store->arena);
    catalog_issue_plan(action, catalog);
    if (holder != NULL) {
        catalog_store_walk_groups(store, pass_replica_on,
                                  &(struct succession){action, holder->record->id, node.id});
    }
    action->result->id = node.id;
}

/* `slot` is the last node that had the name, or NULL, and `holder` the same unless it is retired.
 */
static bool check_newcomer(struct catalog_action *action,
                           const Flotilla__Disk__V1__CatalogNode *asked,
                           const Flotilla__Disk__V1__CatalogNode *slot,
                           const struct roster_node *holder)
{
    if (slot != NULL && slot->denied && !slot->slot_reopened) {
        return status_fail(action->status, REASON_PERMISSION_DENIED,
                           "node '%s' was denied, and its slot is closed until an operator reopens "
                           "it",
                           asked->name);
    }
    if (holder != NULL && holder->live) {
        return status_fail(action->status, REASON_ALREADY_EXISTS,
                           "a live node has the name '%s'; stop it, or pick another name",
                           asked->name);
    }
    if (holder == NULL && action->roster.count >= LIMIT_NODES) {
        return status_fail(action->status, REASON_NO_SPACE,
                           "a cluster has at most %d nodes; remove one first", LIMIT_NODES);
    }
    return check_pins(action, asked, NULL);
}

bool catalog_admit_node(struct catalog_action *action)
{
    const Flotilla__Disk__V1__CatalogCommand__AdmitNode *admit = action->command->admit_node;
    const Flotilla__Disk__V1__CatalogNode *asked = admit->node;
    struct catalog_store *store = action->store;
    if (!catalog_check_node_details(asked, action->status) ||
        !catalog_check_name("node", asked->name, action->status) || !check_version(action, asked)) {
        return false;
    }
    const Flotilla__Disk__V1__CatalogNode *slot = catalog_store_find_slot(store, asked->name);
    const struct roster_node *holder = slot == NULL ? NULL : roster_find(&action->roster, slot->id);
    if (holder != NULL && !slot->denied && slot->incarnation == asked->incarnation &&
        catalog_has_pin(slot, slice_from_field(asked->pins[0]))) {
        action->result->id = slot->id;
        action->result->already_existed = true;
        return true;
    }
    if (!check_newcomer(action, asked, slot, holder)) {
        return false;
    }

    Flotilla__Disk__V1__CatalogApplicants *list = catalog_store_get_applicants(store);
    const Flotilla__Disk__V1__CatalogApplicant *applicant =
        catalog_find_applicant(list, asked->name, slice_from_field(asked->pins[0]));
    if (admit->needs_approval && (applicant == NULL || !applicant->approved)) {
        action->result->awaits_approval = true;
        return applicant != NULL || add_applicant(action, list, asked);
    }
    if (holder != NULL &&
        !catalog_check_dispensable(action, slot->id, REASON_NO_QUORUM, ADVICE_FOR_WIPED_NODE)) {
        return false;
    }
    if (applicant != NULL) {
        strike_applicant(store, list, applicant);
    }
    add_node(action, asked, holder);
    return true;
}

bool catalog_check_applicant_room(const Flotilla__Disk__V1__CatalogApplicants *list,
                                  struct status *status)
{
    return list->n_applicants < CATALOG_MAX_APPLICANTS ||
           status_fail(status, REASON_OVERLOADED,
                       "%d nodes are waiting for approval already; an operator must approve or "
                       "reject some",
                       CATALOG_MAX_APPLICANTS);
}
