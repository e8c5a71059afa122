/* An etcd tenant's users and roles, between the catalog's form and the public one. Each result is
 * in `arena`, and borrows names, keys and hashes. */
#pragma once

#include "flotilla/v1/etcd_auth.pb-c.h"
#include "groups/machines/catalog/catalog_etcd_auth.h"

Flotilla__V1__EtcdAuth *etcd_accounts_view(const EtcdAccounts *accounts, struct arena *arena);

/* Safe on any input, which it does not judge. It has no token key. */
EtcdAccounts *etcd_accounts_translate(const Flotilla__V1__EtcdAuth *given, struct arena *arena);
