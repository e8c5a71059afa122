/* Opens the catalog's store, sends its notices, and keeps its nodes and lists. */
#include "groups/machines/catalog/catalog_store.h"

#include "base/assert.h"
#include "base/fatal.h"
#include "base/message.h"
#include "groups/machines/catalog/catalog_rows.h"
#include "groups/raft/config.h"

enum {
    FORMAT_VERSION = 1,
    /* A notice goes out once it is this large. All that a split or a merge changes fits in one. */
    NOTICE_BYTES = 256 * KIB,
};

/* ---- Announcing ---- */

static void send_notice(struct catalog_store *store)
{
    if (store->notice.size > 0) {
        store->context->announce(store->context, buffer_slice(&store->notice));
    }
    buffer_free(&store->notice);
}

/* Packed notices, end to end, are one notice with all their changes. */
void catalog_store_announce(struct catalog_store *store, Flotilla__Disk__V1__CatalogChange *change)
{
    Flotilla__Disk__V1__CatalogNotice notice = FLOTILLA__DISK__V1__CATALOG_NOTICE__INIT;
    notice.changes = &change;
    notice.n_changes = 1;
    message_append(&notice.base, &store->notice);
    if (store->notice.size >= NOTICE_BYTES) {
        send_notice(store);
    }
}

static void announce_table(struct catalog_store *store, enum catalog_table table,
                           const ProtobufCMessageDescriptor *type)
{
    struct state_cursor *cursor = catalog_rows_open(store, table);
    struct arena arena = {0};
    struct slice key;
    struct slice value;
    while (state_cursor_next(cursor, &key, &value)) {
        catalog_row_announce(store, table, catalog_store_unpack(type, value, &arena));
        arena_reset(&arena);
    }
    arena_free(&arena);
    state_cursor_close(cursor);
}

bool catalog_store_open(struct catalog_store *store, const struct machine_context *context)
{
    *store = (struct catalog_store){.context = context,
                                    .arena = context->scratch,
                                    .header = FLOTILLA__DISK__V1__CATALOG_HEADER__INIT};
    Flotilla__Disk__V1__CatalogChange loading = FLOTILLA__DISK__V1__CATALOG_CHANGE__INIT;
    loading.what_case = FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_LOADING;
    loading.loading = true;
    catalog_store_announce(store, &loading);

    const Flotilla__Disk__V1__CatalogHeader *header =
        catalog_row_get(store, catalog_row_make_key(store, TABLE_HEADER, SLICE_EMPTY),
                        &flotilla__disk__v1__catalog_header__descriptor);
    if (header == NULL) {
        store->header.format_version = FORMAT_VERSION;
        store->header.next_node_id = 1;
        store->header.next_group_id = CATALOG_GROUP_ID;
        store->header.next_keyspace_id = CATALOG_DEFAULT_KEYSPACE_ID;
        return false;
    }
    if (header->format_version != FORMAT_VERSION || header->base.n_unknown_fields > 0) {
        fatal_stop(FATAL_VERSION, "the catalog has format %u and this build reads format %d",
                   header->format_version, FORMAT_VERSION);
    }
    store->header = *header;
    catalog_store_set_timing(store, header->timing);
    announce_table(store, TABLE_NODES, &flotilla__disk__v1__catalog_node__descriptor);
    announce_table(store, TABLE_GROUPS, &flotilla__disk__v1__catalog_group__descriptor);
    announce_table(store, TABLE_KEYSPACES, &flotilla__disk__v1__catalog_keyspace__descriptor);
    announce_table(store, TABLE_ROLES, &flotilla__disk__v1__catalog_role__descriptor);
    announce_table(store, TABLE_USERS, &flotilla__disk__v1__catalog_user__descriptor);
    announce_table(store, TABLE_APPLICANTS, &flotilla__disk__v1__catalog_applicants__descriptor);
    announce_table(store, TABLE_WITNESSES, &flotilla__disk__v1__catalog_witnesses__descriptor);
    announce_table(store, TABLE_TENANTS, &flotilla__disk__v1__catalog_tenants__descriptor);
    return true;
}

void catalog_store_announce_loaded(struct catalog_store *store)
{
    Flotilla__Disk__V1__CatalogChange change = FLOTILLA__DISK__V1__CATALOG_CHANGE__INIT;
    change.what_case = FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_LOADED;
    change.loaded = &store->header;
    catalog_store_announce(store, &change);
    send_notice(store);
}

void catalog_store_announce_header(struct catalog_store *store)
{
    Flotilla__Disk__V1__CatalogChange change = FLOTILLA__DISK__V1__CATALOG_CHANGE__INIT;
    change.what_case = FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_HEADER;
    change.header = &store->header;
    catalog_store_announce(store, &change);
}

void catalog_store_set_timing(struct catalog_store *store, const Flotilla__Disk__V1__Timing *timing)
{
    struct raft_timing values = raft_timing_from_message(timing);
    store->timing = *raft_timing_to_message(&values, store->arena);
    store->header.timing = &store->timing;
}

void catalog_store_finish_changes(struct catalog_store *store)
{
    catalog_row_put(store, catalog_row_make_key(store, TABLE_HEADER, SLICE_EMPTY),
                    &store->header.base);
    send_notice(store);
}

/* ---- Nodes ---- */

Flotilla__Disk__V1__CatalogNode *catalog_store_get_node(struct catalog_store *store, uint64_t id)
{
    return catalog_row_get(store, catalog_row_make_id_key(store, TABLE_NODES, id),
                           &flotilla__disk__v1__catalog_node__descriptor);
}

Flotilla__Disk__V1__CatalogNode *catalog_store_find_slot(struct catalog_store *store,
                                                         const char *name)
{
    uint64_t id = catalog_row_find_name(store, TABLE_NODE_NAMES, name);
    return id == 0 ? NULL : catalog_store_get_node(store, id);
}

bool catalog_store_is_pin_spent(struct catalog_store *store, struct slice pin)
{
    struct slice value;
    return state_get(store->context->state, catalog_row_make_key(store, TABLE_PINS, pin), &value);
}

void catalog_store_spend_pin(struct catalog_store *store, struct slice pin)
{
    state_put(store->context->state, catalog_row_make_key(store, TABLE_PINS, pin), SLICE_EMPTY);
}

static void put_node(struct catalog_store *store, Flotilla__Disk__V1__CatalogNode *node)
{
    for (size_t i = 0; i < node->n_pins; i++) {
        catalog_store_spend_pin(store, slice_from_field(node->pins[i]));
    }
    catalog_row_put(store, catalog_row_make_id_key(store, TABLE_NODES, node->id), &node->base);
    catalog_row_announce(store, TABLE_NODES, node);
}

void catalog_store_add_node(struct catalog_store *store, Flotilla__Disk__V1__CatalogNode *node)
{
    ASSERT(node->id == store->header.next_node_id);
    store->header.next_node_id++;
    catalog_row_put_name(store, TABLE_NODE_NAMES, node->name, node->id);
    put_node(store, node);
}

void catalog_store_update_node(struct catalog_store *store, Flotilla__Disk__V1__CatalogNode *node)
{
    node->revision++;
    put_node(store, node);
}

/* For a table that is one record, which is empty until it is first stored. */
static void *get_list(struct catalog_store *store, enum catalog_table table,
                      const ProtobufCMessageDescriptor *type)
{
    void *list = catalog_row_get(store, catalog_row_make_key(store, table, SLICE_EMPTY), type);
    return list != NULL ? list : message_create(type, store->arena);
}

static void update_list(struct catalog_store *store, enum catalog_table table,
                        ProtobufCMessage *list)
{
    catalog_row_put(store, catalog_row_make_key(store, table, SLICE_EMPTY), list);
    catalog_row_announce(store, table, list);
}

Flotilla__Disk__V1__CatalogApplicants *catalog_store_get_applicants(struct catalog_store *store)
{
    return get_list(store, TABLE_APPLICANTS, &flotilla__disk__v1__catalog_applicants__descriptor);
}

void catalog_store_update_applicants(struct catalog_store *store,
                                     Flotilla__Disk__V1__CatalogApplicants *applicants)
{
    update_list(store, TABLE_APPLICANTS, &applicants->base);
}

Flotilla__Disk__V1__CatalogWitnesses *catalog_store_get_witnesses(struct catalog_store *store)
{
    return get_list(store, TABLE_WITNESSES, &flotilla__disk__v1__catalog_witnesses__descriptor);
}

void catalog_store_update_witnesses(struct catalog_store *store,
                                    Flotilla__Disk__V1__CatalogWitnesses *witnesses)
{
    update_list(store, TABLE_WITNESSES, &witnesses->base);
}

Flotilla__Disk__V1__CatalogTenants *catalog_store_get_tenants(struct catalog_store *store)
{
    return get_list(store, TABLE_TENANTS, &flotilla__disk__v1__catalog_tenants__descriptor);
}

void catalog_store_update_tenants(struct catalog_store *store,
                                  Flotilla__Disk__V1__CatalogTenants *tenants)
{
    update_list(store, TABLE_TENANTS, &tenants->base);
}
