/* How our statuses look on the wire. */
#pragma once

#include "groups/common/status.h"
#include "rpc/server.h"

#define CALL_REASON_TRAILER "flotilla-error"
#define CALL_ERROR_DOMAIN "flotilla"

static inline void call_fail(struct rpc_call *call, const struct status *status)
{
    rpc_call_fail(call, &(struct rpc_status){(enum rpc_code)reason_get_grpc_code(status->reason),
                                             reason_get_name(status->reason), status->message});
}
