/* Keeps the alarm that a scrub raises on a group. */
#include "groups/machines/catalog/catalog_actions.h"

#include "groups/raft/config.h"

#define REPAIR(name) FLOTILLA__DISK__V1__REPAIR__REPAIR_##name

typedef Flotilla__Disk__V1__CatalogDamage catalog_damage;

static bool names_node(const catalog_damage *damage, uint64_t node_id)
{
    for (size_t i = 0; i < damage->n_node_ids; i++) {
        if (damage->node_ids[i] == node_id) {
            return true;
        }
    }
    return false;
}

static size_t count_shared_nodes(const catalog_damage *one, const catalog_damage *other)
{
    size_t count = 0;
    for (size_t i = 0; i < one->n_node_ids; i++) {
        count += names_node(other, one->node_ids[i]);
    }
    return count;
}

static bool is_sound(const struct catalog_store *store, const catalog_damage *damage)
{
    bool sound = damage != NULL && damage->alarm_id != 0 && damage->repair >= REPAIR(REBUILDING) &&
                 damage->repair <= REPAIR(MENDED) && damage->n_node_ids <= RAFT_MAX_MEMBERS &&
                 (damage->n_node_ids > 0 || damage->repair == REPAIR(MENDED));
    for (size_t i = 0; sound && i < damage->n_node_ids; i++) {
        sound = damage->node_ids[i] != 0 && damage->node_ids[i] < store->header.next_node_id;
    }
    return sound;
}

/* Returns whether that changed the record. */
static bool merge(Flotilla__Disk__V1__CatalogGroup *group, const catalog_damage *found,
                  struct arena *arena)
{
    catalog_damage *known = group->damage;
    bool is_open = known != NULL && known->repair != REPAIR(MENDED);
    if (found->repair == REPAIR(MENDED)) {
        bool mends = is_open && count_shared_nodes(found, known) == 0;
        if (mends) {
            known->repair = REPAIR(MENDED);
        }
        return mends;
    }
    if (is_open && known->repair == found->repair &&
        count_shared_nodes(found, known) == found->n_node_ids) {
        return false;
    }
    /* Field by field, so that nothing unknown is stored. */
    group->damage = ARENA_NEW(arena, catalog_damage);
    flotilla__disk__v1__catalog_damage__init(group->damage);
    group->damage->alarm_id = is_open ? known->alarm_id : found->alarm_id;
    group->damage->repair = found->repair;
    group->damage->node_ids = found->node_ids;
    group->damage->n_node_ids = found->n_node_ids;
    return true;
}

bool catalog_record_damage(struct catalog_action *action)
{
    const Flotilla__Disk__V1__CatalogCommand__RecordDamage *record = action->command->record_damage;
    if (!is_sound(action->store, record->damage)) {
        return status_fail(action->status, REASON_INVALID_ARGUMENT,
                           "the record of damage is unsound");
    }
    action->result->id = record->group_id;
    Flotilla__Disk__V1__CatalogGroup *group =
        catalog_store_get_group(action->store, record->group_id);
    if (group != NULL && merge(group, record->damage, action->store->arena)) {
        catalog_store_update_group(action->store, group);
    }
    return true;
}
