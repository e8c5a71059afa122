/* etcd's JSON gateway. */
#pragma once

#include "groups/routing/etcd/methods.h"
#include "server/services/gateway.h"

/* Serves a method at its JSON paths, with the handler that `served` has for gRPC. */
void etcd_json_add(struct gateway *gateway, const struct etcd_method *method,
                   const struct rpc_method *served);
