/* A caller has a right if one grant of one of its roles gives it on all of the resource. */
#include "groups/routing/access/access.h"

#include <stdio.h>

#include "groups/machines/catalog/catalog.h"
#include "groups/routing/access/accounts.h"
#include "groups/routing/router_parts.h"

/* Of a name in a message, so that two of them fit. */
enum { MAX_SHOWN_BYTES = 64 };

struct resource access_to_keyspace(enum resource_kind kind, const char *name)
{
    return (struct resource){
        .kind = kind,
        .name = slice_from_text(name[0] != '\0' ? name : CATALOG_DEFAULT_KEYSPACE_NAME)};
}

struct resource access_to_group(const char *name)
{
    const char *separator = strchr(name, CATALOG_SHARD_SEPARATOR);
    if (separator != NULL) {
        return (struct resource){.kind = RESOURCE_KEYSPACE,
                                 .name = slice_make(name, (size_t)(separator - name))};
    }
    return strcmp(name, CATALOG_GROUP_NAME) == 0
               ? ACCESS_CLUSTER
               : (struct resource){.kind = RESOURCE_LOG, .name = slice_from_text(name)};
}

bool access_is_enforced(const struct router *router)
{
    return router->accounts.authenticates;
}

const StoredUser *access_get_user(const struct router *router, struct caller caller)
{
    const struct account *account =
        caller.kind == CALLER_USER ? accounts_get(&router->accounts, caller.credential_id) : NULL;
    return account != NULL ? account->user : NULL;
}

const char *access_name_caller(const struct router *router, struct caller caller)
{
    static const char *const words[] = {[CALLER_ANONYMOUS] = "(anonymous)",
                                        [CALLER_USER] = "(withdrawn)",
                                        [CALLER_RESCUER] = "(rescue)",
                                        [CALLER_NODE] = "(node)"};
    const StoredUser *user = access_get_user(router, caller);
    return user != NULL ? user->name : words[caller.kind];
}

/* ---- Grants ---- */

/* Whether all the keys below `end`, or all for an empty one, sort before those after `prefix`'s. */
static bool ends_within(struct slice end, struct slice prefix)
{
    size_t size = prefix.size;
    while (size > 0 && prefix.data[size - 1] == UINT8_MAX) {
        size--;
    }
    if (size == 0) {
        return true;
    }
    struct slice stem = slice_make(prefix.data, size - 1);
    bool is_successor = end.size == size && slice_starts_with(end, stem) &&
                        end.data[size - 1] == prefix.data[size - 1] + 1;
    return is_successor || slice_starts_with(end, prefix);
}

static bool covers_keys(struct slice prefix, const struct resource *resource)
{
    switch (resource->kind) {
    case RESOURCE_KEYSPACE:
        return prefix.size == 0;
    case RESOURCE_SOME_KEYS:
        return true;
    case RESOURCE_KEY:
        return slice_starts_with(resource->keys.start, prefix);
    case RESOURCE_SPAN:
        return slice_starts_with(resource->keys.start, prefix) &&
               ends_within(resource->keys.end, prefix);
    default:
        return false;
    }
}

static bool covers(const StoredGrant *grant, const struct resource *resource)
{
    if (grant->scope == ACCESS_SCOPE(CLUSTER) || resource->kind == RESOURCE_ANYTHING) {
        return true;
    }
    struct slice name = slice_from_text(grant->name);
    if (grant->scope == ACCESS_SCOPE(KEYSPACE)) {
        return slice_equal(name, resource->name) &&
               covers_keys(slice_from_field(grant->key_prefix), resource);
    }
    bool is_some = resource->kind == RESOURCE_SOME_LOGS;
    return ((is_some || resource->kind == RESOURCE_LOG) &&
            slice_starts_with(resource->name, name)) ||
           (is_some && slice_starts_with(name, resource->name));
}

static bool role_gives(const StoredRole *role, enum right right, const struct resource *resource)
{
    uint32_t enough = right == RIGHT_MONITOR ? CATALOG_ALL_RIGHTS : right | RIGHT_ADMIN;
    for (size_t i = 0; role != NULL && i < role->n_grants; i++) {
        if ((role->grants[i]->rights & enough) != 0 && covers(role->grants[i], resource)) {
            return true;
        }
    }
    return false;
}

static bool needs_no_rights(const struct router *router, struct caller caller)
{
    return !access_is_enforced(router) || caller.kind == CALLER_NODE ||
           caller.kind == CALLER_RESCUER;
}

bool access_may(const struct router *router, struct caller caller, enum right right,
                struct resource resource)
{
    if (needs_no_rights(router, caller)) {
        return true;
    }
    const struct accounts *accounts = &router->accounts;
    const StoredUser *user = access_get_user(router, caller);
    for (size_t i = 0; user != NULL && i < user->n_roles; i++) {
        if (strcmp(user->roles[i], CATALOG_ADMIN_NAME) == 0 ||
            role_gives(accounts_find_role(accounts, user->roles[i]), right, &resource)) {
            return true;
        }
    }
    return false;
}

uint64_t access_get_lease_holder(const struct route_call *call, enum right right,
                                 const char *keyspace)
{
    if (access_may(call->router, call->caller, right,
                   access_to_keyspace(RESOURCE_KEYSPACE, keyspace))) {
        return 0;
    }
    /* By name, which lasts through a change of credentials and through a backup. */
    return checksum_hash64(slice_from_text(access_name_caller(call->router, call->caller)), 0) | 1;
}

/* ---- Refusals ---- */

bool access_check_caller(const struct router *router, struct caller caller, struct status *status)
{
    if (needs_no_rights(router, caller) || access_get_user(router, caller) != NULL) {
        return true;
    }
    return status_fail(status, REASON_UNAUTHENTICATED, "%s",
                       caller.kind == CALLER_USER
                           ? "the caller's credential has been withdrawn"
                           : "this cluster needs a credential: a token, a user and password, or a "
                             "client certificate");
}

static const char *name_right(enum right right)
{
    switch (right) {
    case RIGHT_MONITOR:
        return "monitor";
    case RIGHT_READ:
        return "read";
    case RIGHT_WRITE:
        return "write";
    case RIGHT_CREATE:
        return "create";
    default:
        return "admin";
    }
}

bool access_check(const struct router *router, struct caller caller, enum right right,
                  struct resource resource, struct status *status)
{
    static const char *const nouns[] = {
        [RESOURCE_CLUSTER] = "the cluster",
        [RESOURCE_ANYTHING] = "anything",
        [RESOURCE_KEYSPACE] = "the whole of keyspace",
        [RESOURCE_SOME_KEYS] = "keyspace",
        [RESOURCE_KEY] = "that key in keyspace",
        [RESOURCE_SPAN] = "all those keys in keyspace",
        [RESOURCE_LOG] = "group",
        [RESOURCE_SOME_LOGS] = "any group with the prefix",
    };
    if (access_may(router, caller, right, resource)) {
        return true;
    }
    if (!access_check_caller(router, caller, status)) {
        return false;
    }
    /* It is the caller's text, and not yet known to be a name. */
    char name[MAX_SHOWN_BYTES + 1] = "";
    slice_copy_to(slice_make(resource.name.data, MIN(resource.name.size, MAX_SHOWN_BYTES)), name);
    bool is_shown = catalog_check_name("group", name, &(struct status){0});
    return status_fail(status, REASON_PERMISSION_DENIED, "user '%.*s' has no %s right on %s%s%s%s",
                       MAX_SHOWN_BYTES, access_name_caller(router, caller), name_right(right),
                       nouns[resource.kind], is_shown ? " '" : "", is_shown ? name : "",
                       is_shown ? "'" : "");
}
