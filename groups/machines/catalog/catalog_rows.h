/* The tables of the catalog, for the files of its store. What these return is in its arena. */
#pragma once

#include "groups/machines/catalog/catalog_store.h"

enum catalog_table {
    TABLE_HEADER = 1,
    TABLE_NODES = 2,
    TABLE_LOADS = 3,
    TABLE_GROUPS = 4,
    TABLE_KEYSPACES = 5,
    TABLE_GROUP_NAMES = 6,
    TABLE_KEYSPACE_NAMES = 7,
    TABLE_NODE_NAMES = 8,
    TABLE_PINS = 9,
    TABLE_APPLICANTS = 10,
    TABLE_SHARDS = 11,
    TABLE_REMOVALS = 12,
    TABLE_WITNESSES = 20,
    TABLE_TENANTS = 21,
    TABLE_SELECTORS = 22,
    TABLE_USERS = 70,
    TABLE_ROLES = 71,
    TABLE_CREDENTIALS = 72,
};

#define ACCESS_CHANGE(what, field, value)                                                \
    (&(Flotilla__Disk__V1__AccessChange){                                                \
        .base = PROTOBUF_C_MESSAGE_INIT(&flotilla__disk__v1__access_change__descriptor), \
        .what_case = FLOTILLA__DISK__V1__ACCESS_CHANGE__WHAT_##what,                     \
        .field = (value)})

struct slice catalog_row_make_key(struct catalog_store *store, enum catalog_table table,
                                  struct slice rest);
struct slice catalog_row_make_id_key(struct catalog_store *store, enum catalog_table table,
                                     uint64_t id);
void *catalog_row_get(struct catalog_store *store, struct slice key,
                      const ProtobufCMessageDescriptor *type);
void catalog_row_put(struct catalog_store *store, struct slice key, const ProtobufCMessage *record);
/* Zero if there is none. */
uint64_t catalog_row_get_id(struct catalog_store *store, struct slice key);
void catalog_row_put_id(struct catalog_store *store, struct slice key, uint64_t id);
uint64_t catalog_row_find_name(struct catalog_store *store, enum catalog_table names,
                               const char *name);
void catalog_row_put_name(struct catalog_store *store, enum catalog_table names, const char *name,
                          uint64_t id);
void catalog_row_move_name(struct catalog_store *store, enum catalog_table names, char **held,
                           char *name, uint64_t id);
struct state_cursor *catalog_rows_open(struct catalog_store *store, enum catalog_table table);
void catalog_row_announce_access(struct catalog_store *store,
                                 Flotilla__Disk__V1__AccessChange *access);
void catalog_row_announce(struct catalog_store *store, enum catalog_table table, void *record);
