/* What a caller may do, by this loop's copy of the catalog. Nothing here waits, or needs a quorum.
 * While authentication is off, anyone may do anything. */
#pragma once

#include "groups/machines/catalog/catalog_access.h"
#include "groups/machines/kv/key_span.h"
#include "groups/routing/router.h"

/* What a right is needed on. */
struct resource {
    enum resource_kind {
        RESOURCE_CLUSTER,
        RESOURCE_ANYTHING, /* The right on any one thing will do. */
        RESOURCE_KEYSPACE, /* The whole of it. */
        RESOURCE_SOME_KEYS,
        RESOURCE_KEY,
        RESOURCE_SPAN,
        RESOURCE_LOG,
        RESOURCE_SOME_LOGS, /* Any of those whose names start with `name`. */
    } kind;
    struct slice name;    /* Of the keyspace or the log group. */
    struct key_span keys; /* One key is its start. */
};

#define ACCESS_CLUSTER ((struct resource){.kind = RESOURCE_CLUSTER})

/* An empty name means `default`. */
struct resource access_to_keyspace(enum resource_kind kind, const char *name);

/* For a group of any kind: a shard stands for its keyspace, and the catalog for the cluster. */
struct resource access_to_group(const char *name);

bool access_is_enforced(const struct router *router);

bool access_may(const struct router *router, struct caller caller, enum right right,
                struct resource resource);

/* The same, but fails with UNAUTHENTICATED or PERMISSION_DENIED. */
bool access_check(const struct router *router, struct caller caller, enum right right,
                  struct resource resource, struct status *status);

/* Fails with UNAUTHENTICATED if the caller showed nothing, or what has been withdrawn since. */
bool access_check_caller(const struct router *router, struct caller caller, struct status *status);

/* NULL unless the caller is a user still. Like the name, it lasts until the next announcement. */
const StoredUser *access_get_user(const struct router *router, struct caller caller);

/* For logs: the user's name, or a word in brackets. */
const char *access_name_caller(const struct router *router, struct caller caller);

/* For lists: whether the caller may know of a group. */
static inline bool access_may_see_group(const struct route_call *call, const char *name)
{
    return access_may(call->router, call->caller, RIGHT_MONITOR, access_to_group(name));
}

/* For a lease in this keyspace: see KvRequest.lease_holder. */
uint64_t access_get_lease_holder(const struct route_call *call, enum right right,
                                 const char *keyspace);
