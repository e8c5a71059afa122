/* What a call's connection and metadata show to the gate of etcd's API, whatever its protocol. */
#pragma once

#include "groups/routing/etcd/visitor.h"
#include "server/services/gateway.h"

/* It lasts as long as the call. */
struct etcd_origin etcd_read_origin(struct gateway *gateway, struct rpc_call *call);

/* An rpc_tls_check, whose context is the gateway. A node that has authorities of its own takes only
 * their certificates, and those of tenants' issuers. */
const char *etcd_check_client(void *context, const struct rpc_tls_peer *peer);
