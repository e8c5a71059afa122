/* The one table of public error reasons. */
#include "groups/common/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/assert.h"

enum grpc_code {
    OK = 0,
    UNKNOWN = 2,
    INVALID_ARGUMENT = 3,
    NOT_FOUND = 5,
    ALREADY_EXISTS = 6,
    PERMISSION_DENIED = 7,
    RESOURCE_EXHAUSTED = 8,
    FAILED_PRECONDITION = 9,
    OUT_OF_RANGE = 11,
    UNAVAILABLE = 14,
    UNAUTHENTICATED = 16,
};

#define ROW(name, code) [REASON_##name] = {#name, code}

static const struct {
    const char *name;
    enum grpc_code code;
} reasons[REASON_COUNT] = {
    ROW(OK, OK),
    ROW(NOT_LEADER, UNAVAILABLE),
    ROW(NO_QUORUM, UNAVAILABLE),
    ROW(CLOSED, UNAVAILABLE),
    /* Never UNAVAILABLE, which client libraries retry by themselves. */
    ROW(OUTCOME_UNKNOWN, UNKNOWN),
    ROW(STORAGE_FAILED, UNKNOWN),
    ROW(OVERLOADED, RESOURCE_EXHAUSTED),
    ROW(NO_SPACE, RESOURCE_EXHAUSTED),
    ROW(TOO_LARGE, RESOURCE_EXHAUSTED),
    ROW(COMPACTED, OUT_OF_RANGE),
    ROW(LINEAGE_MISMATCH, FAILED_PRECONDITION),
    ROW(ENTRY_SUPERSEDED, FAILED_PRECONDITION),
    ROW(PRECONDITION_FAILED, FAILED_PRECONDITION),
    ROW(CROSS_SHARD, FAILED_PRECONDITION),
    ROW(VERSION_UNSUPPORTED, FAILED_PRECONDITION),
    ROW(NOT_FOUND, NOT_FOUND),
    ROW(ALREADY_EXISTS, ALREADY_EXISTS),
    ROW(INVALID_ARGUMENT, INVALID_ARGUMENT),
    ROW(UNAUTHENTICATED, UNAUTHENTICATED),
    ROW(PERMISSION_DENIED, PERMISSION_DENIED),
    [REASON_STALE_ROUTE] = {"NOT_LEADER", UNAVAILABLE},
};

bool status_fail(struct status *status, enum reason reason, const char *format, ...)
{
    ASSERT(reason != REASON_OK && reason < REASON_COUNT);
    status->reason = reason;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(status->message, sizeof status->message, format, arguments);
    va_end(arguments);
    return false;
}

bool status_fail_unconfirmed(struct status *status)
{
    return status_fail(status, REASON_OUTCOME_UNKNOWN,
                       "an attempt at the write was not confirmed, and may still take effect; read "
                       "to find out, or send it again if it has a request id");
}

const char *reason_get_name(enum reason reason)
{
    ASSERT(reason < REASON_COUNT);
    return reasons[reason].name;
}

int32_t reason_get_grpc_code(enum reason reason)
{
    ASSERT(reason < REASON_COUNT);
    return (int32_t)reasons[reason].code;
}

enum reason reason_find(const char *name)
{
    for (enum reason reason = REASON_OK + 1; name != NULL && reason < REASON_COUNT; reason++) {
        if (strcmp(name, reason_get_name(reason)) == 0) {
            return reason;
        }
    }
    return REASON_OK;
}
