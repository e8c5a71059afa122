/* Adds and removes the witnesses whose receipts a recovery needs. */
#include "groups/machines/catalog/catalog_actions.h"

#include "base/ed25519.h"
#include "base/message.h"

typedef Flotilla__Disk__V1__CatalogWitness CatalogWitness;

bool catalog_check_witness(const CatalogWitness *witness, struct status *status)
{
    return catalog_check_name("witness", witness->name, status) &&
           (witness->public_key.len == ED25519_KEY_BYTES ||
            status_fail(status, REASON_INVALID_ARGUMENT,
                        "an Ed25519 public key has %d bytes, not %zu", ED25519_KEY_BYTES,
                        witness->public_key.len));
}

bool catalog_add_witness(struct catalog_action *action)
{
    const CatalogWitness *asked = action->command->add_witness;
    if (!catalog_check_witness(asked, action->status)) {
        return false;
    }
    Flotilla__Disk__V1__CatalogWitnesses *all = catalog_store_get_witnesses(action->store);
    CatalogWitness *witnesses[CATALOG_MAX_WITNESSES];
    for (size_t i = 0; i < all->n_witnesses; i++) {
        witnesses[i] = all->witnesses[i];
        bool has_name = strcmp(witnesses[i]->name, asked->name) == 0;
        bool has_key = slice_equal(slice_from_field(witnesses[i]->public_key),
                                   slice_from_field(asked->public_key));
        if (has_name || has_key) {
            action->result->already_existed = true;
            return has_name == has_key ||
                   status_fail(action->status, REASON_ALREADY_EXISTS, "witness '%s' has %s",
                               witnesses[i]->name,
                               has_key ? "that key already" : "another key; remove it first");
        }
    }
    if (all->n_witnesses == CATALOG_MAX_WITNESSES) {
        return status_fail(action->status, REASON_PRECONDITION_FAILED,
                           "a cluster has at most %d witnesses; remove one first",
                           CATALOG_MAX_WITNESSES);
    }
    CatalogWitness added = FLOTILLA__DISK__V1__CATALOG_WITNESS__INIT;
    added.name = asked->name;
    added.public_key = asked->public_key;
    witnesses[all->n_witnesses++] = &added;
    all->witnesses = witnesses;
    catalog_store_update_witnesses(action->store, all);
    return true;
}

/* A group's log may be anywhere between what it last reported and its plan. */
static bool check_group_needs_no_recovery(void *context, Flotilla__Disk__V1__CatalogGroup *group)
{
    const struct catalog_action *action = context;
    const struct roster *roster = &action->roster;
    return (roster_has_committed_quorum(roster, group, 0) &&
            roster_has_planned_quorum(roster, group, 0) &&
            roster_has_midway_quorum(roster, group, 0)) ||
           status_fail(action->status, REASON_PRECONDITION_FAILED,
                       "group '%s' has no live quorum; recover or delete it before a witness goes",
                       group->name);
}

bool catalog_remove_witness(struct catalog_action *action)
{
    Flotilla__Disk__V1__CatalogWitnesses *all = catalog_store_get_witnesses(action->store);
    size_t kept_count = 0;
    for (size_t i = 0; i < all->n_witnesses; i++) {
        if (strcmp(all->witnesses[i]->name, action->command->remove_witness) != 0) {
            all->witnesses[kept_count++] = all->witnesses[i];
        }
    }
    if (kept_count == all->n_witnesses) {
        return true;
    }
    if (!catalog_store_walk_groups(action->store, check_group_needs_no_recovery, action)) {
        return false;
    }
    action->result->already_existed = true;
    all->n_witnesses = kept_count;
    catalog_store_update_witnesses(action->store, all);
    return true;
}
