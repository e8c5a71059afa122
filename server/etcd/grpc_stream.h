/* Joins a gRPC call to a stream of etcd's API. */
#pragma once

#include "groups/routing/etcd/methods.h"
#include "rpc/server.h"
#include "server/runtime/driver.h"

/* Takes over a call that has passed the gate, and is paused if it streams its requests. */
void etcd_grpc_open_stream(struct rpc_call *call, const struct etcd_method *method,
                           struct etcd_visitor visitor, struct driver *driver);

/* With etcd's code and text. Our reason is in its usual trailer. */
void etcd_grpc_fail(struct rpc_call *call, const struct status *status);
