/* Reads, writes and announces the catalog's records. */
#include "groups/machines/catalog/catalog_store.h"

#include <endian.h>

#include "base/assert.h"
#include "base/fatal.h"
#include "base/message.h"
#include "base/reader.h"
#include "base/vector.h"
#include "groups/machines/catalog/catalog_members.h"
#include "groups/raft/config.h"

enum {
    FORMAT_VERSION = 1,
    /* A notice goes out once it is this large. All that a split or a merge changes fits in one. */
    NOTICE_BYTES = 256 * KIB,
};

enum table {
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

/* ---- Keys and records ---- */

static struct slice make_key(struct catalog_store *store, enum table table, struct slice rest)
{
    uint8_t *key = arena_bytes(store->arena, 1 + rest.size);
    key[0] = (uint8_t)table;
    slice_copy_to(rest, key + 1);
    return slice_make(key, 1 + rest.size);
}

static struct slice make_id_key(struct catalog_store *store, enum table table, uint64_t id)
{
    uint64_t big_endian = htobe64(id);
    return make_key(store, table, slice_make(&big_endian, sizeof(big_endian)));
}

static struct slice make_shard_key(struct catalog_store *store, uint64_t keyspace_id,
                                   uint64_t group_id)
{
    uint64_t big_endian[] = {htobe64(keyspace_id), htobe64(group_id)};
    return make_key(store, TABLE_SHARDS, slice_make(big_endian, sizeof(big_endian)));
}

static struct slice make_removal_key(struct catalog_store *store,
                                     const Flotilla__Disk__V1__CatalogGroup *group)
{
    uint64_t big_endian[] = {htobe64(group->merged->removal_ms), htobe64(group->origin->id)};
    return make_key(store, TABLE_REMOVALS, slice_make(big_endian, sizeof(big_endian)));
}

void *catalog_store_unpack(const ProtobufCMessageDescriptor *type, struct slice value,
                           struct arena *arena)
{
    void *record = message_unpack(type, value, arena);
    if (record == NULL) {
        fatal_stop(FATAL_STATE_MACHINE, "a stored %s is damaged", type->short_name);
    }
    return record;
}

static void *get_record(struct catalog_store *store, struct slice key,
                        const ProtobufCMessageDescriptor *type)
{
    struct slice value;
    if (!state_get(store->context->state, key, &value)) {
        return NULL;
    }
    return catalog_store_unpack(type, value, store->arena);
}

static void put_record(struct catalog_store *store, struct slice key,
                       const ProtobufCMessage *record)
{
    state_put(store->context->state, key, message_pack(record, store->arena));
}

/* Zero if there is none. */
static uint64_t get_id(struct catalog_store *store, struct slice key)
{
    struct slice value;
    if (!state_get(store->context->state, key, &value)) {
        return 0;
    }
    struct reader reader = reader_make(value);
    return reader_take_u64(&reader);
}

static void put_id(struct catalog_store *store, struct slice key, uint64_t id)
{
    uint64_t big_endian = htobe64(id);
    state_put(store->context->state, key, slice_make(&big_endian, sizeof(big_endian)));
}

static uint64_t get_named_id(struct catalog_store *store, enum table names, const char *name)
{
    return get_id(store, make_key(store, names, slice_from_text(name)));
}

static void put_named_id(struct catalog_store *store, enum table names, const char *name,
                         uint64_t id)
{
    put_id(store, make_key(store, names, slice_from_text(name)), id);
}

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

#define ACCESS_CHANGE(what, field, value)                                                \
    (&(Flotilla__Disk__V1__AccessChange){                                                \
        .base = PROTOBUF_C_MESSAGE_INIT(&flotilla__disk__v1__access_change__descriptor), \
        .what_case = FLOTILLA__DISK__V1__ACCESS_CHANGE__WHAT_##what,                     \
        .field = (value)})

static void announce_access(struct catalog_store *store, Flotilla__Disk__V1__AccessChange *access)
{
    Flotilla__Disk__V1__CatalogChange change = FLOTILLA__DISK__V1__CATALOG_CHANGE__INIT;
    change.what_case = FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_ACCESS;
    change.access = access;
    catalog_store_announce(store, &change);
}

static void announce_record(struct catalog_store *store, enum table table, void *record)
{
    Flotilla__Disk__V1__CatalogChange change = FLOTILLA__DISK__V1__CATALOG_CHANGE__INIT;
    switch (table) {
    case TABLE_USERS:
        announce_access(store, ACCESS_CHANGE(USER, user, record));
        return;
    case TABLE_ROLES:
        announce_access(store, ACCESS_CHANGE(ROLE, role, record));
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

static struct state_cursor *open_table(struct catalog_store *store, enum table table)
{
    return state_cursor_open(store->context->state, make_key(store, table, SLICE_EMPTY),
                             make_key(store, table + 1, SLICE_EMPTY), false);
}

static void announce_table(struct catalog_store *store, enum table table,
                           const ProtobufCMessageDescriptor *type)
{
    struct state_cursor *cursor = open_table(store, table);
    struct arena arena = {0};
    struct slice key;
    struct slice value;
    while (state_cursor_next(cursor, &key, &value)) {
        announce_record(store, table, catalog_store_unpack(type, value, &arena));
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
        get_record(store, make_key(store, TABLE_HEADER, SLICE_EMPTY),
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
    put_record(store, make_key(store, TABLE_HEADER, SLICE_EMPTY), &store->header.base);
    send_notice(store);
}

/* ---- Nodes ---- */

Flotilla__Disk__V1__CatalogNode *catalog_store_get_node(struct catalog_store *store, uint64_t id)
{
    return get_record(store, make_id_key(store, TABLE_NODES, id),
                      &flotilla__disk__v1__catalog_node__descriptor);
}

Flotilla__Disk__V1__CatalogNode *catalog_store_find_slot(struct catalog_store *store,
                                                         const char *name)
{
    uint64_t id = get_named_id(store, TABLE_NODE_NAMES, name);
    return id == 0 ? NULL : catalog_store_get_node(store, id);
}

bool catalog_store_is_pin_spent(struct catalog_store *store, struct slice pin)
{
    struct slice value;
    return state_get(store->context->state, make_key(store, TABLE_PINS, pin), &value);
}

void catalog_store_spend_pin(struct catalog_store *store, struct slice pin)
{
    state_put(store->context->state, make_key(store, TABLE_PINS, pin), SLICE_EMPTY);
}

static void put_node(struct catalog_store *store, Flotilla__Disk__V1__CatalogNode *node)
{
    for (size_t i = 0; i < node->n_pins; i++) {
        catalog_store_spend_pin(store, slice_from_field(node->pins[i]));
    }
    put_record(store, make_id_key(store, TABLE_NODES, node->id), &node->base);
    announce_record(store, TABLE_NODES, node);
}

void catalog_store_add_node(struct catalog_store *store, Flotilla__Disk__V1__CatalogNode *node)
{
    ASSERT(node->id == store->header.next_node_id);
    store->header.next_node_id++;
    put_named_id(store, TABLE_NODE_NAMES, node->name, node->id);
    put_node(store, node);
}

void catalog_store_update_node(struct catalog_store *store, Flotilla__Disk__V1__CatalogNode *node)
{
    node->revision++;
    put_node(store, node);
}

/* For a table that is one record, which is empty until it is first stored. */
static void *get_list(struct catalog_store *store, enum table table,
                      const ProtobufCMessageDescriptor *type)
{
    void *list = get_record(store, make_key(store, table, SLICE_EMPTY), type);
    return list != NULL ? list : message_create(type, store->arena);
}

static void update_list(struct catalog_store *store, enum table table, ProtobufCMessage *list)
{
    put_record(store, make_key(store, table, SLICE_EMPTY), list);
    announce_record(store, table, list);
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

/* ---- Loads ---- */

Flotilla__Disk__V1__CatalogLoad *catalog_store_get_load(struct catalog_store *store,
                                                        uint64_t node_id)
{
    const ProtobufCMessageDescriptor *type = &flotilla__disk__v1__catalog_load__descriptor;
    Flotilla__Disk__V1__CatalogLoad *load =
        get_record(store, make_id_key(store, TABLE_LOADS, node_id), type);
    return load != NULL ? load : message_create(type, store->arena);
}

static void change_load(struct catalog_store *store, const Flotilla__Disk__V1__CatalogGroup *group,
                        uint64_t node_id, int step)
{
    Flotilla__Disk__V1__CatalogLoad *load = catalog_store_get_load(store, node_id);
    if (catalog_find_planned_member(group, node_id) != NULL) {
        load->replica_count += (uint64_t)step;
    }
    if (group->origin->members[0]->node_id == node_id) {
        load->leader_count += (uint64_t)step;
    }
    if (group->origin->id != CATALOG_GROUP_ID) {
        load->tie_count += (uint64_t)step;
    }
    put_record(store, make_id_key(store, TABLE_LOADS, node_id), &load->base);
}

/* Once for each node that the group is tied to. `step` is 1 for a record that is being stored, and
 * -1 for one that is being replaced or removed. */
static void change_loads(struct catalog_store *store, const Flotilla__Disk__V1__CatalogGroup *group,
                         int step)
{
    for (size_t i = 0; i < group->plan->n_members; i++) {
        change_load(store, group, group->plan->members[i]->node_id, step);
    }
    for (size_t i = 0; i < group->n_dropped_node_ids; i++) {
        change_load(store, group, group->dropped_node_ids[i], step);
    }
    for (size_t i = 0; i < group->committed->n_members; i++) {
        uint64_t node_id = group->committed->members[i]->node_id;
        if (catalog_find_planned_member(group, node_id) == NULL &&
            !catalog_has_dropped_node(group, node_id)) {
            change_load(store, group, node_id, step);
        }
    }
}

/* ---- Groups ---- */

Flotilla__Disk__V1__CatalogGroup *catalog_store_get_group(struct catalog_store *store, uint64_t id)
{
    return get_record(store, make_id_key(store, TABLE_GROUPS, id),
                      &flotilla__disk__v1__catalog_group__descriptor);
}

Flotilla__Disk__V1__CatalogGroup *catalog_store_find_group(struct catalog_store *store,
                                                           const char *name)
{
    uint64_t id = get_named_id(store, TABLE_GROUP_NAMES, name);
    return id == 0 ? NULL : catalog_store_get_group(store, id);
}

bool catalog_store_walk_groups(struct catalog_store *store, catalog_group_visitor *visit,
                               void *context)
{
    struct state_cursor *cursor = open_table(store, TABLE_GROUPS);
    struct arena *outer_arena = store->arena;
    struct arena arena = {0};
    store->arena = &arena;
    bool going = true;
    struct slice key;
    struct slice value;
    while (going && state_cursor_next(cursor, &key, &value)) {
        going = visit(context, catalog_store_unpack(&flotilla__disk__v1__catalog_group__descriptor,
                                                    value, &arena));
        arena_reset(&arena);
    }
    store->arena = outer_arena;
    arena_free(&arena);
    state_cursor_close(cursor);
    return going;
}

bool catalog_store_walk_shards(struct catalog_store *store, uint64_t keyspace_id,
                               catalog_group_visitor *visit, void *context)
{
    VECTOR(uint64_t) ids = {0};
    struct state_cursor *cursor =
        state_cursor_open(store->context->state, make_shard_key(store, keyspace_id, 0),
                          make_shard_key(store, keyspace_id, UINT64_MAX), false);
    struct slice key;
    struct slice value;
    while (state_cursor_next(cursor, &key, &value)) {
        struct reader reader =
            reader_make(slice_make(key.data + key.size - sizeof(uint64_t), sizeof(uint64_t)));
        VECTOR_PUSH(&ids, reader_take_u64(&reader));
    }
    state_cursor_close(cursor);

    struct arena *outer_arena = store->arena;
    struct arena arena = {0};
    store->arena = &arena;
    bool going = true;
    for (size_t i = 0; going && i < ids.count; i++) {
        going = visit(context, catalog_store_get_group(store, ids.items[i]));
        arena_reset(&arena);
    }
    store->arena = outer_arena;
    arena_free(&arena);
    VECTOR_FREE(&ids);
    return going;
}

/* Also brings the header's note of its time up to date. */
uint64_t catalog_store_find_first_merged(struct catalog_store *store)
{
    struct state_cursor *cursor = state_cursor_open(
        store->context->state, make_id_key(store, TABLE_REMOVALS, store->header.first_removal_ms),
        make_id_key(store, TABLE_REMOVALS, UINT64_MAX), false);
    struct slice key;
    struct slice value;
    struct reader reader =
        reader_make(state_cursor_next(cursor, &key, &value) ? slice_skip(key, 1) : SLICE_EMPTY);
    store->header.first_removal_ms = reader_take_u64(&reader);
    uint64_t id = reader_take_u64(&reader);
    state_cursor_close(cursor);
    return id;
}

static void schedule_removal(struct catalog_store *store,
                             const Flotilla__Disk__V1__CatalogGroup *group)
{
    uint64_t *first_ms = &store->header.first_removal_ms;
    if (*first_ms == 0 || group->merged->removal_ms < *first_ms) {
        *first_ms = group->merged->removal_ms;
    }
    state_put(store->context->state, make_removal_key(store, group), SLICE_EMPTY);
}

static void cancel_removal(struct catalog_store *store,
                           const Flotilla__Disk__V1__CatalogGroup *group)
{
    state_delete(store->context->state, make_removal_key(store, group));
    (void)catalog_store_find_first_merged(store);
}

void catalog_store_add_group(struct catalog_store *store, Flotilla__Disk__V1__CatalogGroup *group)
{
    uint64_t id = group->origin->id;
    ASSERT(id == store->header.next_group_id);
    store->header.next_group_id++;
    store->header.group_count++;
    put_record(store, make_id_key(store, TABLE_GROUPS, id), &group->base);
    put_named_id(store, TABLE_GROUP_NAMES, group->name, id);
    if (group->keyspace_id != 0) {
        state_put(store->context->state, make_shard_key(store, group->keyspace_id, id),
                  SLICE_EMPTY);
    }
    change_loads(store, group, 1);
    announce_record(store, TABLE_GROUPS, group);
}

void catalog_store_update_group(struct catalog_store *store,
                                Flotilla__Disk__V1__CatalogGroup *group)
{
    uint64_t id = group->origin->id;
    const Flotilla__Disk__V1__CatalogGroup *stored = catalog_store_get_group(store, id);
    change_loads(store, stored, -1);
    change_loads(store, group, 1);
    if (group->merged != NULL) {
        schedule_removal(store, group);
    } else if (stored->merged != NULL) {
        cancel_removal(store, stored);
    }
    put_record(store, make_id_key(store, TABLE_GROUPS, id), &group->base);
    announce_record(store, TABLE_GROUPS, group);
}

static void move_name(struct catalog_store *store, enum table names, char **held, char *name,
                      uint64_t id)
{
    state_delete(store->context->state, make_key(store, names, slice_from_text(*held)));
    put_named_id(store, names, name, id);
    *held = name;
}

void catalog_store_rename_group(struct catalog_store *store,
                                Flotilla__Disk__V1__CatalogGroup *group, char *name)
{
    move_name(store, TABLE_GROUP_NAMES, &group->name, name, group->origin->id);
    catalog_store_update_group(store, group);
}

void catalog_store_remove_group(struct catalog_store *store,
                                const Flotilla__Disk__V1__CatalogGroup *group)
{
    struct state_view *state = store->context->state;
    store->header.group_count--;
    state_delete(state, make_id_key(store, TABLE_GROUPS, group->origin->id));
    state_delete(state, make_key(store, TABLE_GROUP_NAMES, slice_from_text(group->name)));
    if (group->keyspace_id != 0) {
        state_delete(state, make_shard_key(store, group->keyspace_id, group->origin->id));
    }
    if (group->merged != NULL) {
        cancel_removal(store, group);
    }
    change_loads(store, group, -1);

    Flotilla__Disk__V1__CatalogChange change = FLOTILLA__DISK__V1__CATALOG_CHANGE__INIT;
    change.what_case = FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_REMOVED_GROUP_ID;
    change.removed_group_id = group->origin->id;
    catalog_store_announce(store, &change);
}

/* ---- Keyspaces ---- */

Flotilla__Disk__V1__CatalogKeyspace *catalog_store_get_keyspace(struct catalog_store *store,
                                                                uint64_t id)
{
    return get_record(store, make_id_key(store, TABLE_KEYSPACES, id),
                      &flotilla__disk__v1__catalog_keyspace__descriptor);
}

Flotilla__Disk__V1__CatalogKeyspace *catalog_store_find_keyspace(struct catalog_store *store,
                                                                 const char *name)
{
    uint64_t id = get_named_id(store, TABLE_KEYSPACE_NAMES, name);
    return id == 0 ? NULL : catalog_store_get_keyspace(store, id);
}

static struct slice make_selector_key(struct catalog_store *store, struct selector selector)
{
    struct selector_key key;
    return make_key(store, TABLE_SELECTORS, selector_make_key(selector, &key));
}

uint64_t catalog_store_find_selector_owner(struct catalog_store *store, struct selector selector)
{
    return get_id(store, make_selector_key(store, selector));
}

/* Frees those of the keyspace's stored record, if it has one. */
static void release_selectors(struct catalog_store *store, uint64_t keyspace_id)
{
    const Flotilla__Disk__V1__CatalogKeyspace *old = catalog_store_get_keyspace(store, keyspace_id);
    for (size_t i = 0; old != NULL && i < selectors_count(old->selectors); i++) {
        state_delete(store->context->state,
                     make_selector_key(store, selectors_get(old->selectors, i)));
    }
}

void catalog_store_add_keyspace(struct catalog_store *store,
                                Flotilla__Disk__V1__CatalogKeyspace *keyspace)
{
    ASSERT(keyspace->id == store->header.next_keyspace_id);
    store->header.next_keyspace_id++;
    store->header.keyspace_count++;
    put_named_id(store, TABLE_KEYSPACE_NAMES, keyspace->name, keyspace->id);
    catalog_store_update_keyspace(store, keyspace);
}

void catalog_store_update_keyspace(struct catalog_store *store,
                                   Flotilla__Disk__V1__CatalogKeyspace *keyspace)
{
    release_selectors(store, keyspace->id);
    for (size_t i = 0; i < selectors_count(keyspace->selectors); i++) {
        put_id(store, make_selector_key(store, selectors_get(keyspace->selectors, i)),
               keyspace->id);
    }
    put_record(store, make_id_key(store, TABLE_KEYSPACES, keyspace->id), &keyspace->base);
    announce_record(store, TABLE_KEYSPACES, keyspace);
}

void catalog_store_rename_keyspace(struct catalog_store *store,
                                   Flotilla__Disk__V1__CatalogKeyspace *keyspace, char *name)
{
    move_name(store, TABLE_KEYSPACE_NAMES, &keyspace->name, name, keyspace->id);
    catalog_store_update_keyspace(store, keyspace);
}

void catalog_store_remove_keyspace(struct catalog_store *store,
                                   const Flotilla__Disk__V1__CatalogKeyspace *keyspace)
{
    struct state_view *state = store->context->state;
    store->header.keyspace_count--;
    release_selectors(store, keyspace->id);
    state_delete(state, make_id_key(store, TABLE_KEYSPACES, keyspace->id));
    state_delete(state, make_key(store, TABLE_KEYSPACE_NAMES, slice_from_text(keyspace->name)));

    Flotilla__Disk__V1__CatalogChange change = FLOTILLA__DISK__V1__CATALOG_CHANGE__INIT;
    change.what_case = FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_REMOVED_KEYSPACE_ID;
    change.removed_keyspace_id = keyspace->id;
    catalog_store_announce(store, &change);
}

/* ---- Users and roles ---- */

StoredUser *catalog_store_find_user(struct catalog_store *store, const char *name)
{
    return get_record(store, make_key(store, TABLE_USERS, slice_from_text(name)),
                      &flotilla__disk__v1__catalog_user__descriptor);
}

StoredRole *catalog_store_find_role(struct catalog_store *store, const char *name)
{
    return get_record(store, make_key(store, TABLE_ROLES, slice_from_text(name)),
                      &flotilla__disk__v1__catalog_role__descriptor);
}

static struct slice make_credential_key(struct catalog_store *store,
                                        const StoredCredential *credential)
{
    struct slice key = catalog_get_credential_key(credential);
    uint8_t *rest = arena_bytes(store->arena, 1 + key.size);
    rest[0] = (uint8_t)credential->kind;
    slice_copy_to(key, rest + 1);
    return make_key(store, TABLE_CREDENTIALS, slice_make(rest, 1 + key.size));
}

const char *catalog_store_find_credential_owner(struct catalog_store *store,
                                                const StoredCredential *credential)
{
    struct slice value;
    if (!state_get(store->context->state, make_credential_key(store, credential), &value)) {
        return NULL;
    }
    char *name = arena_zeroed(store->arena, value.size + 1, 1);
    slice_copy_to(value, name);
    return name;
}

const char *catalog_store_search_users(struct catalog_store *store,
                                       bool (*matches)(const StoredUser *user, const char *text),
                                       const char *text)
{
    struct state_cursor *cursor = open_table(store, TABLE_USERS);
    struct arena arena = {0};
    const char *name = NULL;
    struct slice key;
    struct slice value;
    while (name == NULL && state_cursor_next(cursor, &key, &value)) {
        const StoredUser *user =
            catalog_store_unpack(&flotilla__disk__v1__catalog_user__descriptor, value, &arena);
        name = matches(user, text) ? arena_string(store->arena, user->name) : NULL;
        arena_reset(&arena);
    }
    arena_free(&arena);
    state_cursor_close(cursor);
    return name;
}

void catalog_store_replace_user(struct catalog_store *store, const StoredUser *old,
                                StoredUser *user)
{
    struct state_view *state = store->context->state;
    for (size_t i = 0; old != NULL && i < old->n_credentials; i++) {
        state_delete(state, make_credential_key(store, old->credentials[i]));
    }
    if (user == NULL) {
        ASSERT(old != NULL);
        store->header.user_count--;
        state_delete(state, make_key(store, TABLE_USERS, slice_from_text(old->name)));
        announce_access(store, ACCESS_CHANGE(REMOVED_USER_ID, removed_user_id, old->id));
        return;
    }
    for (size_t i = 0; i < user->n_credentials; i++) {
        if (user->credentials[i]->kind != CREDENTIAL_KIND(PASSWORD)) {
            state_put(state, make_credential_key(store, user->credentials[i]),
                      slice_from_text(user->name));
        }
    }
    store->header.user_count += old == NULL;
    put_record(store, make_key(store, TABLE_USERS, slice_from_text(user->name)), &user->base);
    announce_record(store, TABLE_USERS, user);
}

void catalog_store_replace_role(struct catalog_store *store, const StoredRole *old,
                                StoredRole *role)
{
    if (role == NULL) {
        ASSERT(old != NULL);
        store->header.role_count--;
        state_delete(store->context->state,
                     make_key(store, TABLE_ROLES, slice_from_text(old->name)));
        announce_access(store, ACCESS_CHANGE(REMOVED_ROLE_ID, removed_role_id, old->id));
        return;
    }
    store->header.role_count += old == NULL;
    put_record(store, make_key(store, TABLE_ROLES, slice_from_text(role->name)), &role->base);
    announce_record(store, TABLE_ROLES, role);
}
