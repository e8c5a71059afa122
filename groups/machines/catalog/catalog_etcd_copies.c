/* How restores and mirrors bring a tenant's users and roles, so that neither opens it. */
#include "groups/machines/catalog/catalog_etcd_actions.h"

bool catalog_check_etcd_key(const EtcdAccounts *accounts, struct status *status)
{
    return (accounts != NULL && accounts->token_key.len == ETCD_TOKEN_KEY_BYTES) ||
           status_fail(status, REASON_INVALID_ARGUMENT,
                       "pass the tenant's users and roles, with a key for their tokens");
}

bool catalog_copy_etcd_auth(struct realm_store *rows, const EtcdAccounts *accounts,
                            struct status *status)
{
    if (!catalog_check_etcd_key(accounts, status) || !etcd_check_accounts(accounts, status)) {
        return false;
    }
    /* As in etcd, enabling leaves the revision as it is. */
    uint64_t version = 2 * accounts->revision + (accounts->enabled ? 1 : 0);
    bool opens = rows->realm.closed && !accounts->closed;
    if (version > rows->realm.copied_version || (opens && version == rows->realm.copied_version)) {
        rows->realm.copied_version = version;
        realm_store_fill(rows, accounts);
    }
    return true;
}

void catalog_close_etcd_mirror(struct catalog_store *store,
                               const Flotilla__Disk__V1__CatalogKeyspace *keyspace)
{
    if (keyspace->spec->etcd && keyspace->source->mirror) {
        struct realm_store rows = realm_store_open(store, keyspace->id);
        rows.realm.closed = true;
        realm_store_save(&rows);
    }
}

void catalog_stage_etcd_auth(struct catalog_store *store, uint64_t keyspace_id,
                             const EtcdAccounts *accounts)
{
    if (accounts != NULL) {
        struct realm_store rows = realm_store_open(store, keyspace_id);
        realm_store_fill(&rows, accounts);
    }
}

void catalog_keep_etcd_protection(struct catalog_store *store, uint64_t replaced_id,
                                  const Flotilla__Disk__V1__CatalogKeyspace *restored)
{
    struct realm_store replaced = realm_store_open(store, replaced_id);
    struct realm_store rows = realm_store_open(store, restored->id);
    if (restored->spec->etcd && replaced.realm.enabled && !rows.realm.enabled) {
        realm_store_fill(&rows, realm_store_read_all(&replaced));
    }
}
