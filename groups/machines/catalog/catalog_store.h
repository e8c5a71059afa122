/* The catalog's records in its view. Whatever is added or removed here is also announced.
 *
 *   1            -> CatalogHeader        5 | id   -> CatalogKeyspace
 *   2 | id       -> CatalogNode          6 | name -> id of a group
 *   3 | node id  -> CatalogLoad          7 | name -> id of a keyspace
 *   4 | id       -> CatalogGroup
 *
 * Ids are 64 bits, big-endian. What a look-up returns is in the machine's scratch arena. */
#pragma once

#include "groups/machines/catalog/catalog.h"
#include "groups/machines/machine.h"
#include "groups/placement/placement.h"

struct catalog_store {
    const struct machine_context *context;
    Flotilla__Disk__V1__CatalogHeader header;
    struct buffer notice; /* Changes that are not announced yet. */
};

/* Announces all that is stored. False if the view is empty: the store then has a fresh header. */
bool catalog_store_open(struct catalog_store *store, const struct machine_context *context);

/* Announces that the opening is complete. */
void catalog_store_announce_loaded(struct catalog_store *store);

/* Ends a run of changes: stores the header, and announces what is left. */
void catalog_store_finish_changes(struct catalog_store *store);

/* NULL if there is none. */
Flotilla__Disk__V1__CatalogGroup *catalog_store_get_group(struct catalog_store *store, uint64_t id);
Flotilla__Disk__V1__CatalogGroup *catalog_store_find_group(struct catalog_store *store,
                                                           const char *name);
Flotilla__Disk__V1__CatalogKeyspace *catalog_store_get_keyspace(struct catalog_store *store,
                                                                uint64_t id);
Flotilla__Disk__V1__CatalogKeyspace *catalog_store_find_keyspace(struct catalog_store *store,
                                                                 const char *name);

/* Every node with its load, in order of id, and all marked live. */
struct placement_node *catalog_store_list_nodes(struct catalog_store *store, size_t *count);

/* Each new record carries the header's next id of its kind. These keep the header and the loads. */
void catalog_store_add_node(struct catalog_store *store, Flotilla__Disk__V1__CatalogNode *node);
void catalog_store_add_group(struct catalog_store *store, Flotilla__Disk__V1__CatalogGroup *group);
void catalog_store_add_keyspace(struct catalog_store *store,
                                Flotilla__Disk__V1__CatalogKeyspace *keyspace);
void catalog_store_remove_group(struct catalog_store *store,
                                const Flotilla__Disk__V1__CatalogGroup *group);
void catalog_store_remove_keyspace(struct catalog_store *store,
                                   const Flotilla__Disk__V1__CatalogKeyspace *keyspace);
