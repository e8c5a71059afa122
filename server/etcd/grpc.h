/* etcd's API over gRPC. */
#pragma once

#include "server/services/gateway.h"

void etcd_grpc_add(struct gateway *gateway);
