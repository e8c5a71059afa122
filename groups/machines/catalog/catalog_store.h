/* The catalog's records in its view. Whatever is changed here is also announced.
 *
 *   1            -> CatalogHeader        6 | name -> id of a group
 *   2 | id       -> CatalogNode          7 | name -> id of a keyspace
 *   3 | node id  -> CatalogLoad          8 | name -> id of the last node that had it
 *   4 | id       -> CatalogGroup         9 | pin  -> nothing: it was once pinned, or rejected
 *   5 | id       -> CatalogKeyspace     10        -> CatalogApplicants
 *                                       11 | keyspace id | id of one of its shards -> nothing
 *                                       12 | removal time | id of a merged shard  -> nothing
 *                                       20        -> CatalogWitnesses
 *                                       21        -> CatalogTenants
 *                                       22 | a selector's key -> id of its keyspace
 *  70 | name     -> CatalogUser         72 | kind | a token's hash or a certificate's name
 *  71 | name     -> CatalogRole                   -> its user's name
 *
 * Ids are 64 bits, big-endian. What a look-up returns is in the store's arena. */
#pragma once

#include "groups/machines/catalog/catalog.h"
#include "groups/machines/catalog/catalog_access.h"
#include "groups/machines/catalog/catalog_selectors.h"
#include "groups/machines/machine.h"

struct catalog_store {
    const struct machine_context *context;
    struct arena *arena; /* The machine's scratch, except during a walk. */
    Flotilla__Disk__V1__CatalogHeader header;
    Flotilla__Disk__V1__Timing timing; /* The header points to it. */
    uint64_t clock_ms;                 /* Of the entry being applied. */
    uint64_t wall_ms;                  /* Of the command being applied. */
    struct buffer notice;              /* Changes that are not announced yet. */
};

/* Announces all that is stored. False if the view is empty: the store then has a fresh header. */
bool catalog_store_open(struct catalog_store *store, const struct machine_context *context);

/* These two are also for catalog_etcd_store.h, which has the tables 73 to 76. A record that cannot
 * be read stops the process. */
void catalog_store_announce(struct catalog_store *store, Flotilla__Disk__V1__CatalogChange *change);
void *catalog_store_unpack(const ProtobufCMessageDescriptor *type, struct slice value,
                           struct arena *arena);

/* Announces that the opening is complete. */
void catalog_store_announce_loaded(struct catalog_store *store);

/* After a change to the cluster's version, timing, pause or authentication. */
void catalog_store_announce_header(struct catalog_store *store);

/* Copies the timing into the header. */
void catalog_store_set_timing(struct catalog_store *store,
                              const Flotilla__Disk__V1__Timing *timing);

/* Ends a run of changes: stores the header, and announces what is left. */
void catalog_store_finish_changes(struct catalog_store *store);

/* NULL if there is none. A slot gives the last node that had the name, even a retired one. */
Flotilla__Disk__V1__CatalogNode *catalog_store_get_node(struct catalog_store *store, uint64_t id);
Flotilla__Disk__V1__CatalogNode *catalog_store_find_slot(struct catalog_store *store,
                                                         const char *name);
Flotilla__Disk__V1__CatalogGroup *catalog_store_get_group(struct catalog_store *store, uint64_t id);
Flotilla__Disk__V1__CatalogGroup *catalog_store_find_group(struct catalog_store *store,
                                                           const char *name);
Flotilla__Disk__V1__CatalogKeyspace *catalog_store_get_keyspace(struct catalog_store *store,
                                                                uint64_t id);
Flotilla__Disk__V1__CatalogKeyspace *catalog_store_find_keyspace(struct catalog_store *store,
                                                                 const char *name);

/* The id of the keyspace that has it, or zero. */
uint64_t catalog_store_find_selector_owner(struct catalog_store *store, struct selector selector);

/* Never NULL. */
Flotilla__Disk__V1__CatalogLoad *catalog_store_get_load(struct catalog_store *store,
                                                        uint64_t node_id);
Flotilla__Disk__V1__CatalogApplicants *catalog_store_get_applicants(struct catalog_store *store);
Flotilla__Disk__V1__CatalogWitnesses *catalog_store_get_witnesses(struct catalog_store *store);
Flotilla__Disk__V1__CatalogTenants *catalog_store_get_tenants(struct catalog_store *store);

/* A spent pin is given to no node that does not have it. Storing a node spends its pins. */
bool catalog_store_is_pin_spent(struct catalog_store *store, struct slice pin);
void catalog_store_spend_pin(struct catalog_store *store, struct slice pin);

/* Visits every group, until a visit returns false, and returns whether none did. A visit may update
 * its group. What it takes from the store's arena is released when it returns. */
typedef bool catalog_group_visitor(void *context, Flotilla__Disk__V1__CatalogGroup *group);
bool catalog_store_walk_groups(struct catalog_store *store, catalog_group_visitor *visit,
                               void *context);
/* Likewise for a keyspace's shards, in order of id. A visit may also remove its group. */
bool catalog_store_walk_shards(struct catalog_store *store, uint64_t keyspace_id,
                               catalog_group_visitor *visit, void *context);

/* The merged shard whose removal is due first, or zero. */
uint64_t catalog_store_find_first_merged(struct catalog_store *store);

/* Each new record carries the header's next id of its kind. These keep the header and the loads. */
void catalog_store_add_node(struct catalog_store *store, Flotilla__Disk__V1__CatalogNode *node);
void catalog_store_add_group(struct catalog_store *store, Flotilla__Disk__V1__CatalogGroup *group);
void catalog_store_add_keyspace(struct catalog_store *store,
                                Flotilla__Disk__V1__CatalogKeyspace *keyspace);
/* Raises its revision. */
void catalog_store_update_node(struct catalog_store *store, Flotilla__Disk__V1__CatalogNode *node);
void catalog_store_update_group(struct catalog_store *store,
                                Flotilla__Disk__V1__CatalogGroup *group);
void catalog_store_update_keyspace(struct catalog_store *store,
                                   Flotilla__Disk__V1__CatalogKeyspace *keyspace);
void catalog_store_update_applicants(struct catalog_store *store,
                                     Flotilla__Disk__V1__CatalogApplicants *applicants);
void catalog_store_update_witnesses(struct catalog_store *store,
                                    Flotilla__Disk__V1__CatalogWitnesses *witnesses);
/* Like an update. The name is free. */
void catalog_store_rename_group(struct catalog_store *store,
                                Flotilla__Disk__V1__CatalogGroup *group, char *name);
void catalog_store_rename_keyspace(struct catalog_store *store,
                                   Flotilla__Disk__V1__CatalogKeyspace *keyspace, char *name);
void catalog_store_update_tenants(struct catalog_store *store,
                                  Flotilla__Disk__V1__CatalogTenants *tenants);
void catalog_store_remove_group(struct catalog_store *store,
                                const Flotilla__Disk__V1__CatalogGroup *group);
void catalog_store_remove_keyspace(struct catalog_store *store,
                                   const Flotilla__Disk__V1__CatalogKeyspace *keyspace);

/* NULL if there is none, and as the owner of any password. */
StoredUser *catalog_store_find_user(struct catalog_store *store, const char *name);
StoredRole *catalog_store_find_role(struct catalog_store *store, const char *name);
const char *catalog_store_find_credential_owner(struct catalog_store *store,
                                                const StoredCredential *credential);

/* The name of the first user that matches, or NULL. */
const char *catalog_store_search_users(struct catalog_store *store,
                                       bool (*matches)(const StoredUser *user, const char *text),
                                       const char *text);

/* `old` is NULL for a new one, and its successor for one that is removed. */
void catalog_store_replace_user(struct catalog_store *store, const StoredUser *old,
                                StoredUser *user);
void catalog_store_replace_role(struct catalog_store *store, const StoredRole *old,
                                StoredRole *role);
