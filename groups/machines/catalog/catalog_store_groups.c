/* The stored groups, their indexes, and the load that they put on each node. */
#include <endian.h>

#include "base/assert.h"
#include "base/message.h"
#include "base/reader.h"
#include "base/vector.h"
#include "groups/machines/catalog/catalog_members.h"
#include "groups/machines/catalog/catalog_rows.h"
#include "groups/raft/config.h"

static struct slice make_shard_key(struct catalog_store *store, uint64_t keyspace_id,
                                   uint64_t group_id)
{
    uint64_t big_endian[] = {htobe64(keyspace_id), htobe64(group_id)};
    return catalog_row_make_key(store, TABLE_SHARDS, slice_make(big_endian, sizeof(big_endian)));
}

static struct slice make_removal_key(struct catalog_store *store,
                                     const Flotilla__Disk__V1__CatalogGroup *group)
{
    uint64_t big_endian[] = {htobe64(group->merged->removal_ms), htobe64(group->origin->id)};
    return catalog_row_make_key(store, TABLE_REMOVALS, slice_make(big_endian, sizeof(big_endian)));
}

/* ---- Loads ---- */

Flotilla__Disk__V1__CatalogLoad *catalog_store_get_load(struct catalog_store *store,
                                                        uint64_t node_id)
{
    const ProtobufCMessageDescriptor *type = &flotilla__disk__v1__catalog_load__descriptor;
    Flotilla__Disk__V1__CatalogLoad *load =
        catalog_row_get(store, catalog_row_make_id_key(store, TABLE_LOADS, node_id), type);
    return load != NULL ? load : message_create(type, store->arena);
}

static void change_load(struct catalog_store *store, const Flotilla__Disk__V1__CatalogGroup *group,
                        uint64_t node_id, int step)
{
    Flotilla__Disk__V1__CatalogLoad *load = catalog_store_get_load(store, node_id);
    if (catalog_find_planned_member(group, node_id) != NULL) {
        load->replica_count += (uint64_t)step;
    }
    if (group->origin->members[0]->node_id == node_id) {
        load->leader_count += (uint64_t)step;
    }
    if (group->origin->id != CATALOG_GROUP_ID) {
        load->tie_count += (uint64_t)step;
    }
    catalog_row_put(store, catalog_row_make_id_key(store, TABLE_LOADS, node_id), &load->base);
}

/* Once for each node that the group is tied to. `step` is 1 for a record that is being stored, and
 * -1 for one that is being replaced or removed. */
static void change_loads(struct catalog_store *store, const Flotilla__Disk__V1__CatalogGroup *group,
                         int step)
{
    for (size_t i = 0; i < group->plan->n_members; i++) {
        change_load(store, group, group->plan->members[i]->node_id, step);
    }
    for (size_t i = 0; i < group->n_dropped_node_ids; i++) {
        change_load(store, group, group->dropped_node_ids[i], step);
    }
    for (size_t i = 0; i < group->committed->n_members; i++) {
        uint64_t node_id = group->committed->members[i]->node_id;
        if (catalog_find_planned_member(group, node_id) == NULL &&
            !catalog_has_dropped_node(group, node_id)) {
            change_load(store, group, node_id, step);
        }
    }
}

/* ---- Groups ---- */

Flotilla__Disk__V1__CatalogGroup *catalog_store_get_group(struct catalog_store *store, uint64_t id)
{
    return catalog_row_get(store, catalog_row_make_id_key(store, TABLE_GROUPS, id),
                           &flotilla__disk__v1__catalog_group__descriptor);
}

Flotilla__Disk__V1__CatalogGroup *catalog_store_find_group(struct catalog_store *store,
                                                           const char *name)
{
    uint64_t id = catalog_row_find_name(store, TABLE_GROUP_NAMES, name);
    return id == 0 ? NULL : catalog_store_get_group(store, id);
}

bool catalog_store_walk_groups(struct catalog_store *store, catalog_group_visitor *visit,
                               void *context)
{
    struct state_cursor *cursor = catalog_rows_open(store, TABLE_GROUPS);
    struct arena *outer_arena = store->arena;
    struct arena arena = {0};
    store->arena = &arena;
    bool going = true;
    struct slice key;
    struct slice value;
    while (going && state_cursor_next(cursor, &key, &value)) {
        going = visit(context, catalog_store_unpack(&flotilla__disk__v1__catalog_group__descriptor,
                                                    value, &arena));
        arena_reset(&arena);
    }
    store->arena = outer_arena;
    arena_free(&arena);
    state_cursor_close(cursor);
    return going;
}

bool catalog_store_walk_shards(struct catalog_store *store, uint64_t keyspace_id,
                               catalog_group_visitor *visit, void *context)
{
    VECTOR(uint64_t) ids = {0};
    struct state_cursor *cursor =
        state_cursor_open(store->context->state, make_shard_key(store, keyspace_id, 0),
                          make_shard_key(store, keyspace_id, UINT64_MAX), false);
    struct slice key;
    struct slice value;
    while (state_cursor_next(cursor, &key, &value)) {
        struct reader reader =
            reader_make(slice_make(key.data + key.size - sizeof(uint64_t), sizeof(uint64_t)));
        VECTOR_PUSH(&ids, reader_take_u64(&reader));
    }
    state_cursor_close(cursor);

    struct arena *outer_arena = store->arena;
    struct arena arena = {0};
    store->arena = &arena;
    bool going = true;
    for (size_t i = 0; going && i < ids.count; i++) {
        going = visit(context, catalog_store_get_group(store, ids.items[i]));
        arena_reset(&arena);
    }
    store->arena = outer_arena;
    arena_free(&arena);
    VECTOR_FREE(&ids);
    return going;
}

/* Also brings the header's note of its time up to date. */
uint64_t catalog_store_find_first_merged(struct catalog_store *store)
{
    struct state_cursor *cursor = state_cursor_open(
        store->context->state,
        catalog_row_make_id_key(store, TABLE_REMOVALS, store->header.first_removal_ms),
        catalog_row_make_id_key(store, TABLE_REMOVALS, UINT64_MAX), false);
    struct slice key;
    struct slice value;
    struct reader reader =
        reader_make(state_cursor_next(cursor, &key, &value) ? slice_skip(key, 1) : SLICE_EMPTY);
    store->header.first_removal_ms = reader_take_u64(&reader);
    uint64_t id = reader_take_u64(&reader);
    state_cursor_close(cursor);
    return id;
}

static void schedule_removal(struct catalog_store *store,
                             const Flotilla__Disk__V1__CatalogGroup *group)
{
    uint64_t *first_ms = &store->header.first_removal_ms;
    if (*first_ms == 0 || group->merged->removal_ms < *first_ms) {
        *first_ms = group->merged->removal_ms;
    }
    state_put(store->context->state, make_removal_key(store, group), SLICE_EMPTY);
}

static void cancel_removal(struct catalog_store *store,
                           const Flotilla__Disk__V1__CatalogGroup *group)
{
    state_delete(store->context->state, make_removal_key(store, group));
    (void)catalog_store_find_first_merged(store);
}

void catalog_store_add_group(struct catalog_store *store, Flotilla__Disk__V1__CatalogGroup *group)
{
    uint64_t id = group->origin->id;
    ASSERT(id == store->header.next_group_id);
    store->header.next_group_id++;
    store->header.group_count++;
    catalog_row_put(store, catalog_row_make_id_key(store, TABLE_GROUPS, id), &group->base);
    catalog_row_put_name(store, TABLE_GROUP_NAMES, group->name, id);
    if (group->keyspace_id != 0) {
        state_put(store->context->state, make_shard_key(store, group->keyspace_id, id),
                  SLICE_EMPTY);
    }
    change_loads(store, group, 1);
    catalog_row_announce(store, TABLE_GROUPS, group);
}

void catalog_store_update_group(struct catalog_store *store,
                                Flotilla__Disk__V1__CatalogGroup *group)
{
    uint64_t id = group->origin->id;
    const Flotilla__Disk__V1__CatalogGroup *stored = catalog_store_get_group(store, id);
    change_loads(store, stored, -1);
    change_loads(store, group, 1);
    if (group->merged != NULL) {
        schedule_removal(store, group);
    } else if (stored->merged != NULL) {
        cancel_removal(store, stored);
    }
    catalog_row_put(store, catalog_row_make_id_key(store, TABLE_GROUPS, id), &group->base);
    catalog_row_announce(store, TABLE_GROUPS, group);
}

void catalog_store_rename_group(struct catalog_store *store,
                                Flotilla__Disk__V1__CatalogGroup *group, char *name)
{
    catalog_row_move_name(store, TABLE_GROUP_NAMES, &group->name, name, group->origin->id);
    catalog_store_update_group(store, group);
}

void catalog_store_remove_group(struct catalog_store *store,
                                const Flotilla__Disk__V1__CatalogGroup *group)
{
    struct state_view *state = store->context->state;
    store->header.group_count--;
    state_delete(state, catalog_row_make_id_key(store, TABLE_GROUPS, group->origin->id));
    state_delete(state,
                 catalog_row_make_key(store, TABLE_GROUP_NAMES, slice_from_text(group->name)));
    if (group->keyspace_id != 0) {
        state_delete(state, make_shard_key(store, group->keyspace_id, group->origin->id));
    }
    if (group->merged != NULL) {
        cancel_removal(store, group);
    }
    change_loads(store, group, -1);

    Flotilla__Disk__V1__CatalogChange change = FLOTILLA__DISK__V1__CATALOG_CHANGE__INIT;
    change.what_case = FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_REMOVED_GROUP_ID;
    change.removed_group_id = group->origin->id;
    catalog_store_announce(store, &change);
}
