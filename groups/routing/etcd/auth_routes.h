/* What the native API does with the users and roles inside an etcd tenant. */
#pragma once

#include "flotilla/v1/etcd_auth.pb-c.h"
#include "groups/routing/catalog_call.h"

route_handler route_etcd_disable_auth;

/* With their hashes, for a backup. It borrows from this loop's copy of the catalog. */
Flotilla__V1__EtcdAuth *etcd_auth_view(struct route_call *call, uint64_t keyspace_id);

/* Gives them to a mirror, unless it has them or later ones. Otherwise like catalog_call_submit().
 */
void etcd_auth_copy(struct route_call *call, uint64_t keyspace_id,
                    const Flotilla__V1__EtcdAuth *given, catalog_call_handler *handler,
                    void *context);

/* Like catalog_call_submit(). */
void etcd_auth_submit(struct route_call *call, Flotilla__Disk__V1__EtcdAuthCommand *command,
                      catalog_call_handler *handler, void *context);
