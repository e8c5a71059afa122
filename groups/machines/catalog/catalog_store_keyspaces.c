/* The stored keyspaces, and the indexes of their names and selectors. */
#include "base/assert.h"
#include "groups/machines/catalog/catalog_rows.h"

Flotilla__Disk__V1__CatalogKeyspace *catalog_store_get_keyspace(struct catalog_store *store,
                                                                uint64_t id)
{
    return catalog_row_get(store, catalog_row_make_id_key(store, TABLE_KEYSPACES, id),
                           &flotilla__disk__v1__catalog_keyspace__descriptor);
}

Flotilla__Disk__V1__CatalogKeyspace *catalog_store_find_keyspace(struct catalog_store *store,
                                                                 const char *name)
{
    uint64_t id = catalog_row_find_name(store, TABLE_KEYSPACE_NAMES, name);
    return id == 0 ? NULL : catalog_store_get_keyspace(store, id);
}

static struct slice make_selector_key(struct catalog_store *store, struct selector selector)
{
    struct selector_key key;
    return catalog_row_make_key(store, TABLE_SELECTORS, selector_make_key(selector, &key));
}

uint64_t catalog_store_find_selector_owner(struct catalog_store *store, struct selector selector)
{
    return catalog_row_get_id(store, make_selector_key(store, selector));
}

/* Frees those of the keyspace's stored record, if it has one. */
static void release_selectors(struct catalog_store *store, uint64_t keyspace_id)
{
    const Flotilla__Disk__V1__CatalogKeyspace *old = catalog_store_get_keyspace(store, keyspace_id);
    for (size_t i = 0; old != NULL && i < selectors_count(old->selectors); i++) {
        state_delete(store->context->state,
                     make_selector_key(store, selectors_get(old->selectors, i)));
    }
}

void catalog_store_add_keyspace(struct catalog_store *store,
                                Flotilla__Disk__V1__CatalogKeyspace *keyspace)
{
    ASSERT(keyspace->id == store->header.next_keyspace_id);
    store->header.next_keyspace_id++;
    store->header.keyspace_count++;
    catalog_row_put_name(store, TABLE_KEYSPACE_NAMES, keyspace->name, keyspace->id);
    catalog_store_update_keyspace(store, keyspace);
}

void catalog_store_update_keyspace(struct catalog_store *store,
                                   Flotilla__Disk__V1__CatalogKeyspace *keyspace)
{
    release_selectors(store, keyspace->id);
    for (size_t i = 0; i < selectors_count(keyspace->selectors); i++) {
        catalog_row_put_id(store, make_selector_key(store, selectors_get(keyspace->selectors, i)),
                           keyspace->id);
    }
    catalog_row_put(store, catalog_row_make_id_key(store, TABLE_KEYSPACES, keyspace->id),
                    &keyspace->base);
    catalog_row_announce(store, TABLE_KEYSPACES, keyspace);
}

void catalog_store_rename_keyspace(struct catalog_store *store,
                                   Flotilla__Disk__V1__CatalogKeyspace *keyspace, char *name)
{
    catalog_row_move_name(store, TABLE_KEYSPACE_NAMES, &keyspace->name, name, keyspace->id);
    catalog_store_update_keyspace(store, keyspace);
}

void catalog_store_remove_keyspace(struct catalog_store *store,
                                   const Flotilla__Disk__V1__CatalogKeyspace *keyspace)
{
    struct state_view *state = store->context->state;
    store->header.keyspace_count--;
    release_selectors(store, keyspace->id);
    state_delete(state, catalog_row_make_id_key(store, TABLE_KEYSPACES, keyspace->id));
    state_delete(
        state, catalog_row_make_key(store, TABLE_KEYSPACE_NAMES, slice_from_text(keyspace->name)));

    Flotilla__Disk__V1__CatalogChange change = FLOTILLA__DISK__V1__CATALOG_CHANGE__INIT;
    change.what_case = FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_REMOVED_KEYSPACE_ID;
    change.removed_keyspace_id = keyspace->id;
    catalog_store_announce(store, &change);
}
