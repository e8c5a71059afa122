/* How a call ends: a gRPC code, a stable reason for programs and a message for people. */
#pragma once

#include <stdbool.h>

enum rpc_code {
    RPC_OK = 0,
    RPC_CANCELLED = 1,
    RPC_UNKNOWN = 2,
    RPC_INVALID_ARGUMENT = 3,
    RPC_DEADLINE_EXCEEDED = 4,
    RPC_NOT_FOUND = 5,
    RPC_ALREADY_EXISTS = 6,
    RPC_PERMISSION_DENIED = 7,
    RPC_RESOURCE_EXHAUSTED = 8,
    RPC_FAILED_PRECONDITION = 9,
    RPC_ABORTED = 10,
    RPC_OUT_OF_RANGE = 11,
    RPC_UNIMPLEMENTED = 12,
    RPC_INTERNAL = 13,
    RPC_UNAVAILABLE = 14,
    RPC_DATA_LOSS = 15,
    RPC_UNAUTHENTICATED = 16,
    RPC_CODE_COUNT
};

/* The reasons of the errors that a server makes without a handler. */
#define RPC_REASON_CLOSED "CLOSED"
#define RPC_REASON_INVALID_ARGUMENT "INVALID_ARGUMENT"
#define RPC_REASON_NOT_FOUND "NOT_FOUND"
#define RPC_REASON_OUTCOME_UNKNOWN "OUTCOME_UNKNOWN"
#define RPC_REASON_OVERLOADED "OVERLOADED"
#define RPC_REASON_TOO_LARGE "TOO_LARGE"
#define RPC_REASON_UNIMPLEMENTED "UNIMPLEMENTED"

/* Longer texts are cut when sent. */
enum { RPC_MAX_REASON_BYTES = 63, RPC_MAX_STATUS_MESSAGE_BYTES = 512, RPC_MAX_HINT_BYTES = 512 };

/* The texts are borrowed. Either may be NULL in a status given to rpc, never in one from it. */
struct rpc_status {
    enum rpc_code code;
    const char *reason; /* Capitals, digits and underscores. */
    const char *message;
};

/* Such as "NOT_FOUND". */
const char *rpc_code_get_name(enum rpc_code code);
