/* Two sets of rights can bind a visitor: those of the tenant's user, once the tenant's own
 * authentication is on, and those that a user of the cluster has on the keyspace. */
#include "groups/routing/etcd/permits.h"

#include "groups/routing/access/access.h"
#include "groups/routing/etcd/identity.h"
#include "groups/routing/etcd/range_rules.h"
#include "groups/routing/router_parts.h"

static const struct key_span all_keys;

/* ---- As a user of the cluster ---- */

static bool may_as_caller(const struct router *router, const struct etcd_visitor *visitor,
                          enum right right, enum resource_kind kind, struct key_span keys)
{
    if (visitor->caller.kind != CALLER_USER) {
        return true;
    }
    const struct directory_keyspace *keyspace =
        directory_get_keyspace(router->directory, visitor->keyspace_id);
    return keyspace != NULL &&
           access_may(router, visitor->caller, right,
                      (struct resource){kind, slice_from_text(keyspace->name), keys});
}

static struct span_set list_caller_keys(const struct router *router,
                                        const struct etcd_visitor *visitor, enum right right,
                                        struct arena *arena)
{
    VECTOR(struct key_span) spans = {0};
    const StoredUser *user = access_get_user(router, visitor->caller);
    for (size_t i = 0; user != NULL && i < user->n_roles; i++) {
        const StoredRole *role = accounts_find_role(&router->accounts, user->roles[i]);
        for (size_t j = 0; role != NULL && j < role->n_grants; j++) {
            struct key_span keys =
                key_span_of_prefix(slice_from_field(role->grants[j]->key_prefix), arena);
            if (may_as_caller(router, visitor, right, RESOURCE_SPAN, keys)) {
                VECTOR_PUSH(&spans, keys);
            }
        }
    }
    struct span_set set = span_set_make(spans.items, spans.count, arena);
    VECTOR_FREE(&spans);
    return set;
}

/* ---- As a user of the tenant ---- */

struct standing {
    bool is_unbound; /* The tenant's authentication is off, or it has the role `root`. */
    struct realm *realm;
    struct realm_user *user; /* NULL for a certificate whose name is no user's. */
};

static bool judge_in_tenant(const struct router *router, const struct etcd_visitor *visitor,
                            struct standing *standing, struct status *status)
{
    struct realm *realm = realms_get(&router->realms, visitor->keyspace_id);
    *standing = (struct standing){.is_unbound = true, .realm = realm};
    if (realm != NULL && realm->record->closed) {
        return status_fail(status, REASON_PRECONDITION_FAILED,
                           "this tenant is a copy without its original's users, and so serves "
                           "nobody; see `flotilla auth disable-etcd --help`");
    }
    if (realm == NULL || !realm->record->enabled) {
        return true;
    }
    if (visitor->user.kind == ETCD_USER_NONE) {
        return etcd_fail(status, ETCD_USER_EMPTY);
    }
    standing->user = etcd_user_find(realm, visitor->user);
    standing->is_unbound =
        standing->user != NULL && etcd_user_has_role(standing->user->record, ETCD_ROOT);
    return standing->user != NULL || visitor->user.kind == ETCD_USER_BY_CERTIFICATE ||
           etcd_fail(status, ETCD_INVALID_TOKEN);
}

static bool find_standing(const struct router *router, const struct etcd_visitor *visitor,
                          struct standing *standing, struct status *status)
{
    return judge_in_tenant(router, visitor, standing, status) &&
           (etcd_visitor_is_admitted(router, visitor) || etcd_fail(status, ETCD_PERMISSION_DENIED));
}

static struct span_set get_user_keys(const struct standing *standing, enum right right)
{
    return standing->user != NULL ? realm_get_spans(standing->realm, standing->user, right)
                                  : (struct span_set){0};
}

/* ---- As both ---- */

bool etcd_permits_keys(const struct router *router, const struct etcd_visitor *visitor,
                       enum right right, ProtobufCBinaryData key, ProtobufCBinaryData range_end,
                       struct status *status)
{
    struct standing standing;
    if (!find_standing(router, visitor, &standing, status)) {
        return false;
    }
    bool is_one_key = range_end.len == 0;
    struct key_span keys = is_one_key ? (struct key_span){.start = slice_from_field(key)}
                                      : etcd_read_span(key, range_end, NULL);
    bool may_as_user = standing.is_unbound ||
                       (is_one_key ? span_set_contains(get_user_keys(&standing, right), keys.start)
                                   : span_set_covers(get_user_keys(&standing, right), keys));
    return (may_as_user && may_as_caller(router, visitor, right,
                                         is_one_key ? RESOURCE_KEY : RESOURCE_SPAN, keys)) ||
           etcd_fail(status, ETCD_PERMISSION_DENIED);
}

bool etcd_permits_user(const struct router *router, const struct etcd_visitor *visitor,
                       struct status *status)
{
    struct standing standing;
    return find_standing(router, visitor, &standing, status);
}

bool etcd_permits_leases(const struct router *router, const struct etcd_visitor *visitor,
                         enum right right, bool chooses_id, struct status *status)
{
    return etcd_permits_user(router, visitor, status) &&
           (may_as_caller(router, visitor, right,
                          chooses_id ? RESOURCE_KEYSPACE : RESOURCE_SOME_KEYS, all_keys) ||
            etcd_fail(status, ETCD_PERMISSION_DENIED));
}

bool etcd_permits_administration(const struct router *router, const struct etcd_visitor *visitor,
                                 struct status *status)
{
    struct standing standing;
    if (!find_standing(router, visitor, &standing, status)) {
        return false;
    }
    if (!standing.is_unbound && standing.user == NULL) {
        return etcd_fail(status, ETCD_USER_NOT_FOUND);
    }
    return (standing.is_unbound &&
            may_as_caller(router, visitor, RIGHT_ADMIN, RESOURCE_KEYSPACE, all_keys)) ||
           etcd_fail(status, ETCD_PERMISSION_DENIED);
}

/* It is copied, since a request may be sent again after the catalog has changed. */
static KvSpanSet *translate_set(struct span_set set, struct arena *arena)
{
    KvSpanSet *translated = KV_NEW(arena, span_set);
    translated->n_spans = set.count;
    translated->spans = ARENA_ARRAY(arena, KvSpan *, set.count);
    for (size_t i = 0; i < set.count; i++) {
        translated->spans[i] = etcd_make_span(key_span_copy(set.spans[i], arena), arena);
    }
    return translated;
}

KvSpanSet *etcd_list_permitted_keys(const struct router *router, const struct etcd_visitor *visitor,
                                    enum right right, struct arena *arena)
{
    struct standing standing;
    struct status status;
    if (!find_standing(router, visitor, &standing, &status)) {
        return KV_NEW(arena, span_set);
    }
    bool has_keyspace = may_as_caller(router, visitor, right, RESOURCE_KEYSPACE, all_keys);
    if (standing.is_unbound && has_keyspace) {
        return NULL;
    }
    struct span_set set =
        standing.is_unbound ? (struct span_set){&all_keys, 1} : get_user_keys(&standing, right);
    if (!has_keyspace) {
        set = span_set_intersect(set, list_caller_keys(router, visitor, right, arena), arena);
    }
    return translate_set(set, arena);
}
