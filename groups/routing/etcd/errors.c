/* The texts and codes are etcd's. The reason of each is for our metrics and logs. */
#include "groups/routing/etcd/errors.h"

#include <string.h>

enum {
    INVALID_ARGUMENT = 3,
    NOT_FOUND = 5,
    PERMISSION_DENIED = 7,
    RESOURCE_EXHAUSTED = 8,
    FAILED_PRECONDITION = 9,
    OUT_OF_RANGE = 11,
    UNIMPLEMENTED = 12,
    UNAVAILABLE = 14,
    UNAUTHENTICATED = 16,
};

#define ERROR(name, code, reason, text) \
    [ETCD_##name] = {{code, "etcdserver: " text}, REASON_##reason}
#define INVALID(name, text) ERROR(name, INVALID_ARGUMENT, INVALID_ARGUMENT, text)
#define UNMET(name, text) ERROR(name, FAILED_PRECONDITION, PRECONDITION_FAILED, text)

static const struct {
    struct etcd_failure failure;
    enum reason reason;
} errors[ETCD_ERROR_COUNT] = {
    INVALID(EMPTY_KEY, "key is not provided"),
    ERROR(KEY_NOT_FOUND, INVALID_ARGUMENT, NOT_FOUND, "key not found"),
    INVALID(VALUE_PROVIDED, "value is provided"),
    INVALID(LEASE_PROVIDED, "lease is provided"),
    INVALID(TOO_MANY_OPERATIONS, "too many operations in txn request"),
    INVALID(DUPLICATE_KEY, "duplicate key given in txn request"),
    INVALID(INVALID_SORT_OPTION, "invalid sort option"),
    ERROR(REQUEST_TOO_LARGE, INVALID_ARGUMENT, TOO_LARGE, "request is too large"),
    ERROR(COMPACTED, OUT_OF_RANGE, COMPACTED, "mvcc: required revision has been compacted"),
    ERROR(FUTURE_REVISION, OUT_OF_RANGE, PRECONDITION_FAILED,
          "mvcc: required revision is a future revision"),
    ERROR(NO_SPACE, RESOURCE_EXHAUSTED, NO_SPACE, "mvcc: database space exceeded"),
    ERROR(TOO_MANY_REQUESTS, RESOURCE_EXHAUSTED, OVERLOADED, "too many requests"),

    ERROR(LEASE_NOT_FOUND, NOT_FOUND, NOT_FOUND, "requested lease not found"),
    ERROR(LEASE_EXISTS, FAILED_PRECONDITION, ALREADY_EXISTS, "lease already exists"),
    ERROR(LEASE_TTL_TOO_LARGE, OUT_OF_RANGE, INVALID_ARGUMENT, "too large lease TTL"),

    ERROR(USER_EMPTY, INVALID_ARGUMENT, UNAUTHENTICATED, "user name is empty"),
    INVALID(ROLE_EMPTY, "role name is empty"),
    ERROR(AUTHENTICATION_FAILED, INVALID_ARGUMENT, UNAUTHENTICATED,
          "authentication failed, invalid user ID or password"),
    INVALID(PERMISSION_NOT_GIVEN, "permission not given"),
    INVALID(INVALID_AUTH_MANAGEMENT, "invalid auth management"),
    ERROR(PERMISSION_DENIED, PERMISSION_DENIED, PERMISSION_DENIED, "permission denied"),
    UNMET(AUTH_NOT_ENABLED, "authentication is not enabled"),
    UNMET(USER_EXISTS, "user name already exists"),
    UNMET(USER_NOT_FOUND, "user name not found"),
    UNMET(ROLE_EXISTS, "role name already exists"),
    UNMET(ROLE_NOT_FOUND, "role name not found"),
    UNMET(ROLE_NOT_GRANTED, "role is not granted to the user"),
    UNMET(PERMISSION_NOT_GRANTED, "permission is not granted to the role"),
    UNMET(NO_ROOT_USER, "root user does not exist"),
    UNMET(NO_ROOT_ROLE, "root user does not have root role"),
    ERROR(INVALID_TOKEN, UNAUTHENTICATED, UNAUTHENTICATED, "invalid auth token"),

    ERROR(MEMBER_NOT_FOUND, NOT_FOUND, NOT_FOUND, "member not found"),
    UNMET(NOT_LEADER, "not leader"),
    UNMET(BAD_TRANSFEREE, "bad leader transferee"),
    ERROR(NO_LEADER, UNAVAILABLE, NO_QUORUM, "no leader"),
    ERROR(STOPPED, UNAVAILABLE, CLOSED, "server stopped"),
    ERROR(TIMED_OUT, UNAVAILABLE, OUTCOME_UNKNOWN, "request timed out"),
};

bool etcd_fail(struct status *status, enum etcd_error error)
{
    return status_fail(status, errors[error].reason, "%s", errors[error].failure.text);
}

struct etcd_failure etcd_explain(const struct status *status)
{
    for (size_t i = 0; i < ETCD_ERROR_COUNT; i++) {
        if (strcmp(status->message, errors[i].failure.text) == 0) {
            return errors[i].failure;
        }
    }
    switch (status->reason) {
    case REASON_NOT_LEADER:
    case REASON_NO_QUORUM:
    case REASON_STALE_ROUTE:
        return errors[ETCD_NO_LEADER].failure;
    case REASON_CLOSED:
        return errors[ETCD_STOPPED].failure;
    case REASON_OUTCOME_UNKNOWN:
        return errors[ETCD_TIMED_OUT].failure;
    case REASON_OVERLOADED:
        return errors[ETCD_TOO_MANY_REQUESTS].failure;
    case REASON_NO_SPACE:
        return errors[ETCD_NO_SPACE].failure;
    case REASON_COMPACTED:
        return errors[ETCD_COMPACTED].failure;
    case REASON_PERMISSION_DENIED:
        return errors[ETCD_PERMISSION_DENIED].failure;
    case REASON_VERSION_UNSUPPORTED:
        return (struct etcd_failure){UNIMPLEMENTED, status->message};
    default:
        return (struct etcd_failure){reason_get_grpc_code(status->reason), status->message};
    }
}

bool etcd_means(const struct status *status, enum etcd_error error)
{
    return strcmp(etcd_explain(status).text, errors[error].failure.text) == 0;
}
