/* Reads, writes and announces single rows. */
#include "groups/machines/catalog/catalog_rows.h"

#include <endian.h>

#include "base/assert.h"
#include "base/fatal.h"
#include "base/message.h"
#include "base/reader.h"

void *catalog_store_unpack(const ProtobufCMessageDescriptor *type, struct slice value,
                           struct arena *arena)
{
    void *record = message_unpack(type, value, arena);
    if (record == NULL) {
        fatal_stop(FATAL_STATE_MACHINE, "a stored %s is damaged", type->short_name);
    }
    return record;
}

struct slice catalog_row_make_key(struct catalog_store *store, enum catalog_table table,
                                  struct slice rest)
{
    uint8_t *key = arena_bytes(store->arena, 1 + rest.size);
    key[0] = (uint8_t)table;
    slice_copy_to(rest, key + 1);
    return slice_make(key, 1 + rest.size);
}

struct slice catalog_row_make_id_key(struct catalog_store *store, enum catalog_table table,
                                     uint64_t id)
{
    uint64_t big_endian = htobe64(id);
    return catalog_row_make_key(store, table, slice_make(&big_endian, sizeof(big_endian)));
}

void *catalog_row_get(struct catalog_store *store, struct slice key,
                      const ProtobufCMessageDescriptor *type)
{
    struct slice value;
    if (!state_get(store->context->state, key, &value)) {
        return NULL;
    }
    return catalog_store_unpack(type, value, store->arena);
}

void catalog_row_put(struct catalog_store *store, struct slice key, const ProtobufCMessage *record)
{
    state_put(store->context->state, key, message_pack(record, store->arena));
}

uint64_t catalog_row_get_id(struct catalog_store *store, struct slice key)
{
    struct slice value;
    if (!state_get(store->context->state, key, &value)) {
        return 0;
    }
    struct reader reader = reader_make(value);
    return reader_take_u64(&reader);
}

void catalog_row_put_id(struct catalog_store *store, struct slice key, uint64_t id)
{
    uint64_t big_endian = htobe64(id);
    state_put(store->context->state, key, slice_make(&big_endian, sizeof(big_endian)));
}

uint64_t catalog_row_find_name(struct catalog_store *store, enum catalog_table names,
                               const char *name)
{
    return catalog_row_get_id(store, catalog_row_make_key(store, names, slice_from_text(name)));
}

void catalog_row_put_name(struct catalog_store *store, enum catalog_table names, const char *name,
                          uint64_t id)
{
    catalog_row_put_id(store, catalog_row_make_key(store, names, slice_from_text(name)), id);
}

void catalog_row_move_name(struct catalog_store *store, enum catalog_table names, char **held,
                           char *name, uint64_t id)
{
    state_delete(store->context->state, catalog_row_make_key(store, names, slice_from_text(*held)));
    catalog_row_put_name(store, names, name, id);
    *held = name;
}

struct state_cursor *catalog_rows_open(struct catalog_store *store, enum catalog_table table)
{
    return state_cursor_open(store->context->state, catalog_row_make_key(store, table, SLICE_EMPTY),
                             catalog_row_make_key(store, table + 1, SLICE_EMPTY), false);
}

void catalog_row_announce_access(struct catalog_store *store,
                                 Flotilla__Disk__V1__AccessChange *access)
{
    Flotilla__Disk__V1__CatalogChange change = FLOTILLA__DISK__V1__CATALOG_CHANGE__INIT;
    change.what_case = FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_ACCESS;
    change.access = access;
    catalog_store_announce(store, &change);
}

void catalog_row_announce(struct catalog_store *store, enum catalog_table table, void *record)
{
    Flotilla__Disk__V1__CatalogChange change = FLOTILLA__DISK__V1__CATALOG_CHANGE__INIT;
    switch (table) {
    case TABLE_USERS:
        catalog_row_announce_access(store, ACCESS_CHANGE(USER, user, record));
        return;
    case TABLE_ROLES:
        catalog_row_announce_access(store, ACCESS_CHANGE(ROLE, role, record));
        return;
    case TABLE_NODES:
        change.what_case = FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_NODE;
        change.node = record;
        break;
    case TABLE_GROUPS:
        change.what_case = FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_GROUP;
        change.group = record;
        break;
    case TABLE_KEYSPACES:
        change.what_case = FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_KEYSPACE;
        change.keyspace = record;
        break;
    case TABLE_WITNESSES:
        change.what_case = FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_WITNESSES;
        change.witnesses = record;
        break;
    case TABLE_TENANTS:
        change.what_case = FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_TENANTS;
        change.tenants = record;
        break;
    case TABLE_APPLICANTS:
        change.what_case = FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_APPLICANTS;
        change.applicants = record;
        break;
    default:
        UNREACHABLE();
    }
    catalog_store_announce(store, &change);
}
