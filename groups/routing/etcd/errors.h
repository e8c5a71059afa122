/* etcd's errors. Clients match their whole text, so a status is one of them if it has that text. */
#pragma once

#include "groups/common/status.h"

enum etcd_error {
    ETCD_EMPTY_KEY,
    ETCD_KEY_NOT_FOUND,
    ETCD_VALUE_PROVIDED,
    ETCD_LEASE_PROVIDED,
    ETCD_TOO_MANY_OPERATIONS,
    ETCD_DUPLICATE_KEY,
    ETCD_INVALID_SORT_OPTION,
    ETCD_REQUEST_TOO_LARGE,
    ETCD_COMPACTED,
    ETCD_FUTURE_REVISION,
    ETCD_NO_SPACE,
    ETCD_TOO_MANY_REQUESTS,

    ETCD_LEASE_NOT_FOUND,
    ETCD_LEASE_EXISTS,
    ETCD_LEASE_TTL_TOO_LARGE,

    ETCD_USER_EMPTY,
    ETCD_ROLE_EMPTY,
    ETCD_AUTHENTICATION_FAILED,
    ETCD_PERMISSION_NOT_GIVEN,
    ETCD_INVALID_AUTH_MANAGEMENT,
    ETCD_PERMISSION_DENIED,
    ETCD_AUTH_NOT_ENABLED,
    ETCD_USER_EXISTS,
    ETCD_USER_NOT_FOUND,
    ETCD_ROLE_EXISTS,
    ETCD_ROLE_NOT_FOUND,
    ETCD_ROLE_NOT_GRANTED,
    ETCD_PERMISSION_NOT_GRANTED,
    ETCD_NO_ROOT_USER,
    ETCD_NO_ROOT_ROLE,
    ETCD_INVALID_TOKEN,

    ETCD_MEMBER_NOT_FOUND,
    ETCD_NOT_LEADER,
    ETCD_BAD_TRANSFEREE,
    ETCD_NO_LEADER,
    ETCD_STOPPED,
    ETCD_TIMED_OUT,
    ETCD_ERROR_COUNT
};

/* Returns false, as status_fail() does. */
bool etcd_fail(struct status *status, enum etcd_error error);

/* A failure as an etcd client sees it. */
struct etcd_failure {
    int32_t grpc_code;
    const char *text; /* May be the status's own. */
};

/* A status of ours becomes etcd's error for the same thing, where clients act on one. Any other
 * keeps its text and its code, but VERSION_UNSUPPORTED stands for UNIMPLEMENTED. */
struct etcd_failure etcd_explain(const struct status *status);

/* Whether etcd_explain() makes this error of it. */
bool etcd_means(const struct status *status, enum etcd_error error);
