/* The outcome of a request: a stable reason and a message for people. Zero is success. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The numbers are stored with request ids and sent between nodes: add, never renumber. */
enum reason {
    REASON_OK = 0,
    REASON_NOT_LEADER = 1,
    REASON_NO_QUORUM = 2,
    REASON_CLOSED = 3,
    REASON_OUTCOME_UNKNOWN = 4,
    REASON_STORAGE_FAILED = 5,
    REASON_OVERLOADED = 6,
    REASON_NO_SPACE = 7,
    REASON_TOO_LARGE = 8,
    REASON_COMPACTED = 9,
    REASON_LINEAGE_MISMATCH = 10,
    REASON_ENTRY_SUPERSEDED = 11,
    REASON_PRECONDITION_FAILED = 12,
    REASON_CROSS_SHARD = 13,
    REASON_VERSION_UNSUPPORTED = 14,
    REASON_NOT_FOUND = 15,
    REASON_ALREADY_EXISTS = 16,
    REASON_INVALID_ARGUMENT = 17,
    REASON_UNAUTHENTICATED = 18,
    REASON_PERMISSION_DENIED = 19,
    /* The group is gone or does not own the key. Routing looks again; clients see NOT_LEADER. */
    REASON_STALE_ROUTE = 20,
    REASON_COUNT
};

enum { STATUS_MESSAGE_BYTES = 252 };

struct status {
    enum reason reason;
    /* Says what to do. Never holds a key, a value, a record, a credential or a peer's address. */
    char message[STATUS_MESSAGE_BYTES];
};

/* Returns false, so that a check can end in `return status_fail(...)`. */
bool status_fail(struct status *status, enum reason reason, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* OUTCOME_UNKNOWN, for a write of which an attempt was lost. Returns false. */
bool status_fail_unconfirmed(struct status *status);

static inline bool status_is_ok(const struct status *status)
{
    return status->reason == REASON_OK;
}

/* What clients see: the public name and the gRPC code. */
const char *reason_get_name(enum reason reason);
int32_t reason_get_grpc_code(enum reason reason);

/* The reason of that public name. REASON_OK for any other, and for NULL. */
enum reason reason_find(const char *name);
