/* etcd's API over gRPC, and through the same handlers in JSON. */
#pragma once

#include "server/services/gateway.h"

void etcd_grpc_add(struct gateway *gateway);
