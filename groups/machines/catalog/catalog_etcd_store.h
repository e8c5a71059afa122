/* One etcd tenant's users and roles in the catalog's view. Whatever is changed is also announced.
 *
 *   73 | keyspace id        -> EtcdRealm
 *   74 | keyspace id | name -> EtcdRole
 *   75 | keyspace id | name -> EtcdUser
 *   76 | keyspace id | role | 0 | user -> nothing: the user has the role
 *
 * What a look-up returns is in the store's arena. */
#pragma once

#include "groups/machines/catalog/catalog_etcd_auth.h"
#include "groups/machines/catalog/catalog_store.h"

struct realm_store {
    struct catalog_store *store;
    uint64_t keyspace_id;
    EtcdRealm realm; /* Changes keep its counts, and realm_store_save() stores it. */
};

struct realm_store realm_store_open(struct catalog_store *store, uint64_t keyspace_id);
void realm_store_save(struct realm_store *rows);

/* NULL if there is none. */
EtcdUser *realm_store_find_user(const struct realm_store *rows, const char *name);
EtcdRole *realm_store_find_role(const struct realm_store *rows, const char *name);

/* A user who has the role and whose name is after `name`, or NULL. */
EtcdUser *realm_store_next_holder(const struct realm_store *rows, const char *role,
                                  const char *name);

/* `old` is NULL for a new one, and its successor for one that is removed. A record or a password
 * without an id gets one. */
void realm_store_replace_user(struct realm_store *rows, const EtcdUser *old, EtcdUser *user);
void realm_store_replace_role(struct realm_store *rows, const EtcdRole *old, EtcdRole *role);

/* Replaces all that the tenant has by accounts that have been checked, and saves. */
void realm_store_fill(struct realm_store *rows, const EtcdAccounts *accounts);
EtcdAccounts *realm_store_read_all(const struct realm_store *rows);

/* After the removal of any keyspace. */
void realm_store_remove(struct catalog_store *store, uint64_t keyspace_id);

/* While the catalog is opened. */
void realm_store_announce_all(struct catalog_store *store);
