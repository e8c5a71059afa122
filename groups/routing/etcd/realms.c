/* Keeps each record as it was announced. A user's spans are merged when they are first needed, so
 * a change costs nothing for those whom it concerns. */
#include "groups/routing/etcd/realms.h"

#include "base/assert.h"
#include "base/message_heap.h"
#include "base/vector.h"

/* Many users may share a large role, so what is kept of their spans is dropped beyond this. */
enum { MAX_SPANS_BYTES = 4 * MIB };

struct realm_role {
    struct listing listing;
    EtcdRole *record;
};

static struct realm_user *as_user(struct listing *listing)
{
    return listing != NULL ? CONTAINER_OF(listing, struct realm_user, listing) : NULL;
}

static EtcdRole *get_role_record(struct listing *listing)
{
    return listing != NULL ? CONTAINER_OF(listing, struct realm_role, listing)->record : NULL;
}

/* ---- Look-ups ---- */

struct realm *realms_get(const struct realms *realms, uint64_t keyspace_id)
{
    struct realm *realm = NULL;
    HASH_FIND_U64(realms->by_keyspace, &keyspace_id, realm);
    return realm;
}

struct realm_user *realm_get_user(const struct realm *realm, uint64_t id)
{
    return realm != NULL ? as_user(listing_index_get(&realm->users, id)) : NULL;
}

struct realm_user *realm_find_user(const struct realm *realm, const char *name)
{
    return realm != NULL ? as_user(listing_index_find(&realm->users, name)) : NULL;
}

const EtcdUser *realm_next_user(const struct realm *realm, const char *name)
{
    struct realm_user *user =
        realm != NULL ? as_user(listing_index_next(&realm->users, name)) : NULL;
    return user != NULL ? user->record : NULL;
}

const EtcdRole *realm_find_role(const struct realm *realm, const char *name)
{
    return realm != NULL ? get_role_record(listing_index_find(&realm->roles, name)) : NULL;
}

const EtcdRole *realm_next_role(const struct realm *realm, const char *name)
{
    return realm != NULL ? get_role_record(listing_index_next(&realm->roles, name)) : NULL;
}

EtcdAccounts *realm_list_accounts(const struct realm *realm, struct arena *arena)
{
    EtcdRealm record = realm != NULL ? *realm->record : etcd_realm_make_default();
    EtcdAccounts *accounts = message_create(&flotilla__disk__v1__etcd_accounts__descriptor, arena);
    accounts->enabled = record.enabled;
    accounts->closed = record.closed;
    accounts->revision = record.revision;
    if (realm == NULL) {
        return accounts;
    }
    accounts->users = ARENA_ARRAY(arena, EtcdUser *, HASH_COUNT(realm->users.by_id));
    for (const EtcdUser *user = realm_next_user(realm, ""); user != NULL;
         user = realm_next_user(realm, user->name)) {
        accounts->users[accounts->n_users++] = (EtcdUser *)user;
    }
    accounts->roles = ARENA_ARRAY(arena, EtcdRole *, HASH_COUNT(realm->roles.by_id));
    for (const EtcdRole *role = realm_next_role(realm, ""); role != NULL;
         role = realm_next_role(realm, role->name)) {
        accounts->roles[accounts->n_roles++] = (EtcdRole *)role;
    }
    return accounts;
}

/* ---- Spans ---- */

static void forget_spans(struct realm *realm)
{
    arena_free(&realm->spans_arena);
    realm->spans_generation++;
}

static struct key_span get_span(const EtcdPermission *permission, struct arena *arena)
{
    struct slice key = slice_from_field(permission->key);
    struct slice end = slice_from_field(permission->range_end);
    struct slice least_key = slice_make("", 1);
    if (end.size == 0) {
        end = key_span_after_key((struct key_span){0}, key, false, arena).start;
    }
    return (struct key_span){slice_equal(key, least_key) ? SLICE_EMPTY : key,
                             slice_equal(end, least_key) ? SLICE_EMPTY : end};
}

static struct span_set gather_spans(struct realm *realm, const EtcdUser *user, enum right right)
{
    VECTOR(struct key_span) spans = {0};
    for (size_t i = 0; i < user->n_roles; i++) {
        const EtcdRole *role = realm_find_role(realm, user->roles[i]);
        for (size_t j = 0; role != NULL && j < role->n_permissions; j++) {
            if ((role->permissions[j]->rights & right) != 0) {
                VECTOR_PUSH(&spans, get_span(role->permissions[j], &realm->spans_arena));
            }
        }
    }
    struct span_set set = span_set_make(spans.items, spans.count, &realm->spans_arena);
    VECTOR_FREE(&spans);
    return set;
}

struct span_set realm_get_spans(struct realm *realm, struct realm_user *user, enum right right)
{
    if (user->spans_generation != realm->spans_generation) {
        if (realm->spans_arena.used_bytes > MAX_SPANS_BYTES) {
            forget_spans(realm);
        }
        user->readable = gather_spans(realm, user->record, RIGHT_READ);
        user->writable = gather_spans(realm, user->record, RIGHT_WRITE);
        user->spans_generation = realm->spans_generation;
    }
    return right == RIGHT_READ ? user->readable : user->writable;
}

/* ---- Changes ---- */

static void remove_user(struct realm *realm, uint64_t id)
{
    struct realm_user *user = as_user(listing_index_take(&realm->users, id));
    if (user != NULL) {
        message_free(user->record);
        free(user);
    }
}

static void remove_role(struct realm *realm, uint64_t id)
{
    struct listing *listing = listing_index_take(&realm->roles, id);
    if (listing != NULL) {
        message_free(get_role_record(listing));
        free(CONTAINER_OF(listing, struct realm_role, listing));
    }
}

static void set_user(struct realm *realm, const EtcdUser *announced)
{
    remove_user(realm, announced->id);
    struct realm_user *user = ALLOC(struct realm_user);
    user->record = message_clone(&announced->base);
    user->listing = (struct listing){.id = announced->id, .name = user->record->name};
    listing_index_add(&realm->users, &user->listing);
}

static void set_role(struct realm *realm, const EtcdRole *announced)
{
    remove_role(realm, announced->id);
    struct realm_role *role = ALLOC(struct realm_role);
    role->record = message_clone(&announced->base);
    role->listing = (struct listing){.id = announced->id, .name = role->record->name};
    listing_index_add(&realm->roles, &role->listing);
}

static void empty(struct realm *realm)
{
    while (realm->users.by_id != NULL) {
        remove_user(realm, realm->users.by_id->id);
    }
    while (realm->roles.by_id != NULL) {
        remove_role(realm, realm->roles.by_id->id);
    }
}

static void remove_realm(struct realm **table, struct realm *realm)
{
    ASSERT(*table != NULL);
    HASH_DEL(*table, realm);
    empty(realm);
    forget_spans(realm);
    message_free(realm->record);
    free(realm);
}

static void remove_all(struct realm **table)
{
    for (struct realm *realm = *table, *next; realm != NULL; realm = next) {
        next = realm->hh.next;
        remove_realm(table, realm);
    }
}

static struct realm *require_realm(struct realm **table, uint64_t keyspace_id)
{
    struct realm *realm = NULL;
    HASH_FIND_U64(*table, &keyspace_id, realm);
    if (realm == NULL) {
        EtcdRealm record = etcd_realm_make_default();
        realm = ALLOC(struct realm);
        *realm = (struct realm){.keyspace_id = keyspace_id, .record = message_clone(&record.base)};
        HASH_ADD_U64(*table, keyspace_id, realm);
    }
    return realm;
}

static bool apply(struct realm **table, const EtcdAuthChange *change)
{
    struct realm *realm = require_realm(table, change->keyspace_id);
    uint64_t withdrawal_count = realm->record->withdrawal_count;
    forget_spans(realm);
    switch (change->what_case) {
    case ETCD_AUTH_CHANGE(REALM):
        message_free(realm->record);
        realm->record = message_clone(&change->realm->base);
        return realm->record->withdrawal_count != withdrawal_count;
    case ETCD_AUTH_CHANGE(USER):
        set_user(realm, change->user);
        break;
    case ETCD_AUTH_CHANGE(ROLE):
        set_role(realm, change->role);
        break;
    case ETCD_AUTH_CHANGE(REMOVED_USER_ID):
        remove_user(realm, change->removed_user_id);
        break;
    case ETCD_AUTH_CHANGE(REMOVED_ROLE_ID):
        remove_role(realm, change->removed_role_id);
        break;
    case ETCD_AUTH_CHANGE(EMPTIED):
        empty(realm);
        realm->record->closed = true;
        break;
    case ETCD_AUTH_CHANGE(REMOVED):
        remove_realm(table, realm);
        return true;
    default:
        break;
    }
    return false;
}

bool realms_apply(struct realms *realms, const Flotilla__Disk__V1__CatalogChange *change)
{
    switch (change->what_case) {
    case FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_ETCD_AUTH:
        return apply(realms->is_loading ? &realms->next : &realms->by_keyspace,
                     change->etcd_auth) &&
               !realms->is_loading;
    case FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_LOADING:
        remove_all(&realms->next);
        realms->is_loading = true;
        return false;
    case FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_LOADED:
        remove_all(&realms->by_keyspace);
        *realms = (struct realms){.by_keyspace = realms->next};
        return true;
    default:
        return false;
    }
}

void realms_free(struct realms *realms)
{
    remove_all(&realms->by_keyspace);
    remove_all(&realms->next);
}
