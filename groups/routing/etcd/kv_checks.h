/* Whether a request of etcd's KV service is valid, and then whether its caller may make it. Both
 * fail with etcd's errors, in etcd's order. */
#pragma once

#include "groups/routing/etcd/call.h"

enum { ETCD_MAX_WRITE_BYTES = 1536 * KIB, ETCD_MAX_TXN_OPERATIONS = 128 };

#define ETCD_OPERATION(name) ETCDSERVERPB__REQUEST_OP__REQUEST_REQUEST_##name

/* A lone Range, Put or DeleteRange is checked as the operation that holds it. */
bool etcd_check_operation(const struct etcd_call *call, const Etcdserverpb__RequestOp *operation,
                          struct status *status);
