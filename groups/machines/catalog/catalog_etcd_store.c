/* Reads, writes and announces the records of etcd tenants' users and roles. */
#include "groups/machines/catalog/catalog_etcd_store.h"

#include <endian.h>

#include "base/assert.h"
#include "base/reader.h"

enum table { TABLE_REALMS = 73, TABLE_ROLES = 74, TABLE_USERS = 75, TABLE_HOLDERS = 76 };

enum { KEY_PREFIX_BYTES = 1 + sizeof(uint64_t) };

static const ProtobufCMessageDescriptor *get_type(enum table table)
{
    return table == TABLE_REALMS  ? &flotilla__disk__v1__etcd_realm__descriptor
           : table == TABLE_ROLES ? &flotilla__disk__v1__etcd_role__descriptor
                                  : &flotilla__disk__v1__etcd_user__descriptor;
}

static struct state_view *get_view(const struct realm_store *rows)
{
    return rows->store->context->state;
}

/* ---- Keys ---- */

/* Unless `second` is NULL, it follows after a zero byte. */
static struct slice make_key(const struct realm_store *rows, enum table table, const char *first,
                             const char *second)
{
    size_t size = KEY_PREFIX_BYTES + strlen(first) + (second != NULL ? 1 + strlen(second) : 0);
    char *key = arena_bytes(rows->store->arena, size + 1);
    uint64_t big_endian = htobe64(rows->keyspace_id);
    key[0] = (char)table;
    memcpy(key + 1, &big_endian, sizeof big_endian);
    char *end = stpcpy(key + KEY_PREFIX_BYTES, first);
    if (second != NULL) {
        stpcpy(end + 1, second);
    }
    return slice_make(key, size);
}

/* No name has this byte, since they are UTF-8. */
#define AFTER_ALL_NAMES "\xff"

static struct state_cursor *open_rows(const struct realm_store *rows, enum table table)
{
    return state_cursor_open(get_view(rows), make_key(rows, table, "", NULL),
                             make_key(rows, table, AFTER_ALL_NAMES, NULL), false);
}

static void *get_record(const struct realm_store *rows, enum table table, const char *name)
{
    struct slice value;
    return state_get(get_view(rows), make_key(rows, table, name, NULL), &value)
               ? catalog_store_unpack(get_type(table), value, rows->store->arena)
               : NULL;
}

/* ---- Announcing ---- */

static void announce(struct catalog_store *store, uint64_t keyspace_id, EtcdAuthChange what)
{
    what.base.descriptor = &flotilla__disk__v1__etcd_auth_change__descriptor;
    what.keyspace_id = keyspace_id;
    Flotilla__Disk__V1__CatalogChange change = FLOTILLA__DISK__V1__CATALOG_CHANGE__INIT;
    change.what_case = FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_ETCD_AUTH;
    change.etcd_auth = &what;
    catalog_store_announce(store, &change);
}

#define CHANGE(what, field, value) \
    ((EtcdAuthChange){.what_case = ETCD_AUTH_CHANGE(what), .field = (value)})

static EtcdAuthChange describe(enum table table, void *record)
{
    return table == TABLE_REALMS  ? CHANGE(REALM, realm, record)
           : table == TABLE_ROLES ? CHANGE(ROLE, role, record)
                                  : CHANGE(USER, user, record);
}

static void put_record(const struct realm_store *rows, enum table table, const char *name,
                       ProtobufCMessage *record)
{
    state_put(get_view(rows), make_key(rows, table, name, NULL),
              message_pack(record, rows->store->arena));
    announce(rows->store, rows->keyspace_id, describe(table, record));
}

void realm_store_announce_all(struct catalog_store *store)
{
    static const uint8_t bounds[] = {TABLE_REALMS, TABLE_HOLDERS};
    struct state_cursor *cursor = state_cursor_open(store->context->state, slice_make(bounds, 1),
                                                    slice_make(bounds + 1, 1), false);
    struct arena arena = {0};
    struct slice key;
    struct slice value;
    while (state_cursor_next(cursor, &key, &value)) {
        struct reader reader = reader_make(key);
        enum table table = reader_take_u8(&reader);
        announce(store, reader_take_u64(&reader),
                 describe(table, catalog_store_unpack(get_type(table), value, &arena)));
        arena_reset(&arena);
    }
    arena_free(&arena);
    state_cursor_close(cursor);
}

/* ---- One record ---- */

struct realm_store realm_store_open(struct catalog_store *store, uint64_t keyspace_id)
{
    struct realm_store rows = {.store = store, .keyspace_id = keyspace_id};
    const EtcdRealm *stored = get_record(&rows, TABLE_REALMS, "");
    rows.realm = stored != NULL ? *stored : etcd_realm_make_default();
    return rows;
}

void realm_store_save(struct realm_store *rows)
{
    put_record(rows, TABLE_REALMS, "", &rows->realm.base);
}

EtcdUser *realm_store_find_user(const struct realm_store *rows, const char *name)
{
    return get_record(rows, TABLE_USERS, name);
}

EtcdRole *realm_store_find_role(const struct realm_store *rows, const char *name)
{
    return get_record(rows, TABLE_ROLES, name);
}

EtcdUser *realm_store_next_holder(const struct realm_store *rows, const char *role,
                                  const char *name)
{
    struct slice last = make_key(rows, TABLE_HOLDERS, role, name);
    struct state_cursor *cursor =
        state_cursor_open(get_view(rows), slice_make(last.data, last.size + 1),
                          make_key(rows, TABLE_HOLDERS, role, AFTER_ALL_NAMES), false);
    char *next = NULL;
    struct slice key;
    struct slice value;
    if (state_cursor_next(cursor, &key, &value)) {
        struct slice found = slice_skip(key, last.size - strlen(name));
        next = arena_zeroed(rows->store->arena, found.size + 1, 1);
        slice_copy_to(found, next);
    }
    state_cursor_close(cursor);
    return next != NULL ? realm_store_find_user(rows, next) : NULL;
}

static void index_roles(const struct realm_store *rows, const EtcdUser *old, const EtcdUser *user)
{
    for (size_t i = 0; old != NULL && i < old->n_roles; i++) {
        if (user == NULL || !etcd_user_has_role(user, old->roles[i])) {
            state_delete(get_view(rows), make_key(rows, TABLE_HOLDERS, old->roles[i], old->name));
        }
    }
    for (size_t i = 0; user != NULL && i < user->n_roles; i++) {
        if (old == NULL || !etcd_user_has_role(old, user->roles[i])) {
            state_put(get_view(rows), make_key(rows, TABLE_HOLDERS, user->roles[i], user->name),
                      SLICE_EMPTY);
        }
    }
}

static void give_id(struct realm_store *rows, uint64_t *id)
{
    *id = *id != 0 ? *id : ++rows->realm.last_id;
}

void realm_store_replace_user(struct realm_store *rows, const EtcdUser *old, EtcdUser *user)
{
    index_roles(rows, old, user);
    if (old != NULL) {
        rows->realm.user_count--;
        rows->realm.weight -= etcd_user_weigh(old);
    }
    if (user == NULL) {
        ASSERT(old != NULL);
        state_delete(get_view(rows), make_key(rows, TABLE_USERS, old->name, NULL));
        announce(rows->store, rows->keyspace_id, CHANGE(REMOVED_USER_ID, removed_user_id, old->id));
        return;
    }
    rows->realm.user_count++;
    rows->realm.weight += etcd_user_weigh(user);
    give_id(rows, &user->id);
    if (user->password != NULL) {
        give_id(rows, &user->password->id);
    }
    put_record(rows, TABLE_USERS, user->name, &user->base);
}

void realm_store_replace_role(struct realm_store *rows, const EtcdRole *old, EtcdRole *role)
{
    if (old != NULL) {
        rows->realm.role_count--;
        rows->realm.weight -= etcd_role_weigh(old);
    }
    if (role == NULL) {
        ASSERT(old != NULL);
        state_delete(get_view(rows), make_key(rows, TABLE_ROLES, old->name, NULL));
        announce(rows->store, rows->keyspace_id, CHANGE(REMOVED_ROLE_ID, removed_role_id, old->id));
        return;
    }
    rows->realm.role_count++;
    rows->realm.weight += etcd_role_weigh(role);
    give_id(rows, &role->id);
    put_record(rows, TABLE_ROLES, role->name, &role->base);
}

/* ---- All of a tenant's ---- */

static void delete_all(const struct realm_store *rows)
{
    for (enum table table = TABLE_REALMS; table <= TABLE_HOLDERS; table++) {
        struct state_cursor *cursor = open_rows(rows, table);
        struct slice key;
        struct slice value;
        while (state_cursor_next(cursor, &key, &value)) {
            state_delete(get_view(rows), key);
        }
        state_cursor_close(cursor);
    }
}

void realm_store_remove(struct catalog_store *store, uint64_t keyspace_id)
{
    const struct realm_store rows = {.store = store, .keyspace_id = keyspace_id};
    if (get_record(&rows, TABLE_REALMS, "") != NULL) {
        delete_all(&rows);
        announce(store, keyspace_id, CHANGE(REMOVED, removed, true));
    }
}

void realm_store_fill(struct realm_store *rows, const EtcdAccounts *accounts)
{
    delete_all(rows);
    announce(rows->store, rows->keyspace_id, CHANGE(EMPTIED, emptied, true));
    EtcdRealm *realm = &rows->realm;
    realm->enabled = accounts->enabled;
    realm->closed = accounts->closed;
    realm->revision = accounts->revision;
    realm->token_key = accounts->token_key;
    realm->withdrawal_count++;
    realm->user_count = realm->role_count = realm->weight = 0;
    for (size_t i = 0; i < accounts->n_roles; i++) {
        accounts->roles[i]->id = 0;
        realm_store_replace_role(rows, NULL, accounts->roles[i]);
    }
    for (size_t i = 0; i < accounts->n_users; i++) {
        EtcdUser *user = accounts->users[i];
        user->id = 0;
        if (user->password != NULL) {
            user->password->id = 0;
        }
        realm_store_replace_user(rows, NULL, user);
    }
    realm_store_save(rows);
}

static void **read_table(const struct realm_store *rows, enum table table, size_t count)
{
    void **records = ARENA_ARRAY(rows->store->arena, void *, count);
    struct state_cursor *cursor = open_rows(rows, table);
    struct slice key;
    struct slice value;
    for (size_t i = 0; i < count; i++) {
        bool found = state_cursor_next(cursor, &key, &value);
        ASSERT(found);
        records[i] = catalog_store_unpack(get_type(table), value, rows->store->arena);
    }
    state_cursor_close(cursor);
    return records;
}

EtcdAccounts *realm_store_read_all(const struct realm_store *rows)
{
    EtcdAccounts *accounts =
        message_create(&flotilla__disk__v1__etcd_accounts__descriptor, rows->store->arena);
    accounts->enabled = rows->realm.enabled;
    accounts->closed = rows->realm.closed;
    accounts->revision = rows->realm.revision;
    accounts->token_key = rows->realm.token_key;
    accounts->n_users = rows->realm.user_count;
    accounts->users = (EtcdUser **)read_table(rows, TABLE_USERS, accounts->n_users);
    accounts->n_roles = rows->realm.role_count;
    accounts->roles = (EtcdRole **)read_table(rows, TABLE_ROLES, accounts->n_roles);
    return accounts;
}
