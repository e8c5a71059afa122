/* The command that edits an etcd tenant's users and roles, and what other commands do to them. */
#pragma once

#include "groups/machines/catalog/catalog_actions.h"
#include "groups/machines/catalog/catalog_etcd_store.h"

bool catalog_edit_etcd_auth(struct catalog_action *action);

/* ---- catalog_etcd_copies.c ---- */

/* Fails with INVALID_ARGUMENT unless they are there, and have their token key. */
bool catalog_check_etcd_key(const EtcdAccounts *accounts, struct status *status);

/* For ETCD_EDIT_COPY. */
bool catalog_copy_etcd_auth(struct realm_store *rows, const EtcdAccounts *accounts,
                            struct status *status);

/* Before a keyspace is added. Its original may be protected, so a mirror of a tenant starts closed.
 */
void catalog_close_etcd_mirror(struct catalog_store *store,
                               const Flotilla__Disk__V1__CatalogKeyspace *keyspace);

/* Gives a keyspace that was just staged what its backup has. `accounts` may be NULL. */
void catalog_stage_etcd_auth(struct catalog_store *store, uint64_t keyspace_id,
                             const EtcdAccounts *accounts);

/* Before a restore replaces a tenant. If only that one is protected, its users and roles stay. */
void catalog_keep_etcd_protection(struct catalog_store *store, uint64_t replaced_id,
                                  const Flotilla__Disk__V1__CatalogKeyspace *restored);
