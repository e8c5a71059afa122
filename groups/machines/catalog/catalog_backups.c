/* Notes backups, and stages and finishes restores. A restore fills mirrors under other names, so
 * that one entry can put them all in the places of what they replace. */
#include "groups/machines/catalog/catalog_actions.h"

#include "base/message.h"
#include "base/utf8.h"
#include "groups/machines/catalog/catalog_etcd_actions.h"
#include "groups/raft/raft.h"

enum { MAX_FORMER_IDS = 64 };

typedef Flotilla__Disk__V1__CatalogCommand__StageRestore StageRestore;
typedef Flotilla__Disk__V1__CatalogCommand__Sources Sources;
typedef Flotilla__Disk__V1__CatalogGroup Group;
typedef Flotilla__Disk__V1__CatalogKeyspace Keyspace;
typedef Flotilla__Disk__V1__CatalogSource Source;

/* A keyspace or a group. All zero if there is none. */
struct record {
    Keyspace *keyspace;
    Group *group;
    uint64_t id;
    char *name;
    Source *source; /* NULL for a group that is no log. */
};

static struct record make_record(Keyspace *keyspace, Group *group)
{
    if (keyspace != NULL) {
        return (struct record){keyspace, NULL, keyspace->id, keyspace->name, keyspace->source};
    }
    return group != NULL
               ? (struct record){NULL, group, group->origin->id, group->name, group->source}
               : (struct record){0};
}

static struct record get_record(struct catalog_store *store, bool is_keyspace, uint64_t id)
{
    return is_keyspace ? make_record(catalog_store_get_keyspace(store, id), NULL)
                       : make_record(NULL, catalog_store_get_group(store, id));
}

static struct record find_record(struct catalog_store *store, bool is_keyspace, const char *name)
{
    return is_keyspace ? make_record(catalog_store_find_keyspace(store, name), NULL)
                       : make_record(NULL, catalog_store_find_group(store, name));
}

static void update_record(struct catalog_store *store, struct record record)
{
    if (record.keyspace != NULL) {
        catalog_store_update_keyspace(store, record.keyspace);
    } else {
        catalog_store_update_group(store, record.group);
    }
}

static void remove_record(struct catalog_store *store, struct record record)
{
    if (record.keyspace != NULL) {
        catalog_discard_keyspace(store, record.keyspace);
    } else if (record.group != NULL) {
        catalog_store_remove_group(store, record.group);
    }
}

static const char *name_kind(struct record record)
{
    return record.keyspace != NULL ? "keyspace" : "group";
}

static bool is_staged(struct record record)
{
    return record.source != NULL && record.source->staged != NULL;
}

/* ---- Lists of sources ---- */

static bool are_rising(const uint64_t *ids, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        if (ids[i] <= ids[i - 1]) {
            return false;
        }
    }
    return true;
}

static bool check_sources(const Sources *sources, struct status *status)
{
    return (sources != NULL &&
            sources->n_keyspace_ids + sources->n_group_ids <= CATALOG_MAX_GROUPS &&
            are_rising(sources->keyspace_ids, sources->n_keyspace_ids) &&
            are_rising(sources->group_ids, sources->n_group_ids)) ||
           status_fail(status, REASON_INVALID_ARGUMENT, "name at most %d sources, each once",
                       CATALOG_MAX_GROUPS);
}

typedef bool record_visitor(struct catalog_action *action, struct record record);

/* Until a visit returns false. What one takes from the store's arena is released after it. */
static bool walk_sources(struct catalog_action *action, const Sources *sources,
                         record_visitor *visit)
{
    struct catalog_store *store = action->store;
    struct arena *outer_arena = store->arena;
    struct arena arena = {0};
    store->arena = &arena;
    size_t keyspace_count = sources->n_keyspace_ids;
    bool going = true;
    for (size_t i = 0; going && i < keyspace_count + sources->n_group_ids; i++) {
        going =
            visit(action, i < keyspace_count
                              ? get_record(store, true, sources->keyspace_ids[i])
                              : get_record(store, false, sources->group_ids[i - keyspace_count]));
        arena_reset(&arena);
    }
    store->arena = outer_arena;
    arena_free(&arena);
    return going;
}

/* ---- Backups ---- */

/* A time that is yet to come would hide the backups that then fail to happen. */
static uint64_t get_backup_ms(const struct catalog_action *action)
{
    return MIN(action->command->record_backup->time_ms, action->store->wall_ms);
}

static bool note_backup(struct catalog_action *action, struct record record)
{
    if (record.source != NULL && record.source->last_backup_ms < get_backup_ms(action)) {
        record.source->last_backup_ms = get_backup_ms(action);
        update_record(action->store, record);
    }
    return true;
}

bool catalog_record_backup(struct catalog_action *action)
{
    const Flotilla__Disk__V1__CatalogCommand__RecordBackup *backup = action->command->record_backup;
    if (!check_sources(backup->sources, action->status)) {
        return false;
    }
    if (backup->whole && action->store->header.last_backup_ms < get_backup_ms(action)) {
        action->store->header.last_backup_ms = get_backup_ms(action);
        catalog_store_announce_header(action->store);
    }
    return walk_sources(action, backup->sources, note_backup);
}

/* ---- Staging ---- */

static bool check_boundaries(const StageRestore *stage, struct status *status)
{
    const Flotilla__Disk__V1__KeyLayout *stored = stage->keyspace->layout;
    struct key_layout layout = {
        .hashed = stored->hashed, .no_split = stored->no_split, .unit_depth = stored->unit_depth};
    struct slice previous = SLICE_EMPTY;
    size_t total_bytes = 0;
    for (size_t i = 0; i < stage->n_boundaries; i++) {
        struct slice at = slice_from_field(stage->boundaries[i]->range_start);
        total_bytes += at.size;
        if (i + 1 == CATALOG_MAX_SHARDS || total_bytes > CATALOG_MAX_BOUNDARY_BYTES ||
            slice_compare(previous, at) >= 0) {
            return status_fail(status, REASON_INVALID_ARGUMENT,
                               "the keyspace's boundaries are too many, or out of order");
        }
        if (!catalog_check_split_key(&layout, at, status)) {
            return false;
        }
        previous = at;
    }
    return true;
}

static Flotilla__Disk__V1__Policy get_policy(const StageRestore *stage)
{
    return stage->group != NULL ? stage->group->policy : stage->keyspace->policy;
}

bool catalog_check_staging(const StageRestore *stage, struct status *status)
{
    if ((stage->group != NULL) == (stage->keyspace != NULL) || stage->original == NULL ||
        stage->staged == NULL || stage->staged->restore_id == 0) {
        return status_fail(status, REASON_INVALID_ARGUMENT,
                           "pass a restore's id, and the whole description of one source");
    }
    struct slice zone = slice_from_text(stage->leader_zone);
    if (zone.size > CATALOG_MAX_TEXT_BYTES || !utf8_is_valid(zone)) {
        return status_fail(status, REASON_INVALID_ARGUMENT, "a zone has at most %d bytes of UTF-8",
                           CATALOG_MAX_TEXT_BYTES);
    }
    size_t min_voters = catalog_get_min_voters(get_policy(stage));
    if (stage->replicas < min_voters || stage->replicas > RAFT_MAX_VOTERS) {
        return status_fail(status, REASON_INVALID_ARGUMENT, "its policy needs %zu to %d replicas",
                           min_voters, RAFT_MAX_VOTERS);
    }
    return catalog_check_name(stage->group != NULL ? "group" : "keyspace", stage->name, status) &&
           catalog_check_original(stage->original, status) &&
           (stage->etcd_accounts == NULL || etcd_check_accounts(stage->etcd_accounts, status)) &&
           (stage->timing == NULL || catalog_check_timing(stage->timing, status)) &&
           (stage->group != NULL ? catalog_check_group_spec(stage->group, status)
                                 : catalog_check_keyspace_spec(stage->keyspace, status) &&
                                       check_boundaries(stage, status));
}

static bool check_replaceable(struct record holder, bool in_place, struct status *status)
{
    if (holder.id == 0) {
        return true;
    }
    if (holder.source == NULL) {
        return status_fail(status, REASON_ALREADY_EXISTS,
                           "'%s' is the cluster's own group; pick another name", holder.name);
    }
    bool may_be_unused = holder.keyspace != NULL && holder.source->revision == 1 &&
                         strcmp(holder.name, CATALOG_DEFAULT_KEYSPACE_NAME) == 0;
    return in_place || may_be_unused ||
           status_fail(status, REASON_ALREADY_EXISTS,
                       "%s '%s' exists; restore it under another name, or in place",
                       name_kind(holder), holder.name);
}

/* Its clients would be left without their etcd, and it would lose its selectors. */
static bool check_stays_etcd(struct record holder, const StageRestore *stage, struct status *status)
{
    return holder.keyspace == NULL || !holder.keyspace->spec->etcd || stage->keyspace->etcd ||
           status_fail(status, REASON_PRECONDITION_FAILED,
                       "keyspace '%s' serves the etcd API, and the one in the backup does not; "
                       "restore it under another name",
                       holder.name);
}

static bool check_has_nodes(const struct catalog_action *action)
{
    size_t node_count = 0;
    roster_list_placeable(&action->roster, action->store->arena, &node_count);
    size_t needed = catalog_get_min_voters(get_policy(action->command->stage_restore));
    return node_count >= needed ||
           status_fail(action->status, REASON_PRECONDITION_FAILED,
                       "its policy needs %zu nodes that take replicas, and the cluster has %zu; "
                       "add nodes, or restore it as durable",
                       needed, node_count);
}

bool catalog_stage_restore(struct catalog_action *action)
{
    struct catalog_store *store = action->store;
    const StageRestore *stage = action->command->stage_restore;
    if (!catalog_check_staging(stage, action->status) ||
        (stage->etcd_accounts != NULL &&
         !catalog_check_etcd_key(stage->etcd_accounts, action->status))) {
        return false;
    }
    bool is_keyspace = stage->keyspace != NULL;
    char *name = arena_bytes(store->arena, sizeof CATALOG_STAGED_PREFIX + strlen(stage->name));
    stpcpy(stpcpy(name, CATALOG_STAGED_PREFIX), stage->name);
    struct record earlier = find_record(store, is_keyspace, name);
    if (is_staged(earlier) && earlier.source->staged->restore_id == stage->staged->restore_id) {
        action->result->id = earlier.id;
        action->result->already_existed = true;
        return true;
    }
    struct record holder = find_record(store, is_keyspace, stage->name);
    if (!check_replaceable(holder, stage->staged->in_place, action->status) ||
        !check_stays_etcd(holder, stage, action->status) || !check_has_nodes(action) ||
        !catalog_check_room(action, is_keyspace ? stage->n_boundaries + 1 : 1)) {
        return false;
    }
    remove_record(store, earlier);
    Source *source = catalog_build_source(action, stage->original);
    source->staged = stage->staged;
    source->staged->replaced_id = holder.id;
    catalog_create_staged(action, name, source);
    return true;
}

/* ---- Finishing ---- */

static char *get_final_name(char *staged_name)
{
    return staged_name + strlen(CATALOG_STAGED_PREFIX);
}

static bool check_finishable(struct catalog_action *action, struct record record)
{
    if (record.source == NULL || (!is_staged(record) && record.source->restore_number == 0)) {
        return status_fail(action->status, REASON_NOT_FOUND,
                           "what the restore has staged was deleted, or another restore has taken "
                           "its name over; run it again");
    }
    if (!is_staged(record)) {
        return true;
    }
    const char *name = get_final_name(record.name);
    if (record.source->mirror) {
        return status_fail(action->status, REASON_PRECONDITION_FAILED,
                           "%s '%s' has not been prepared", name_kind(record), name);
    }
    if (record.keyspace != NULL && strcmp(name, CATALOG_DEFAULT_KEYSPACE_NAME) == 0 &&
        record.source->seal != FLOTILLA__DISK__V1__SEAL__SEAL_UNSPECIFIED) {
        return status_fail(action->status, REASON_INVALID_ARGUMENT,
                           "the default keyspace cannot be sealed");
    }
    uint64_t holder_id = find_record(action->store, record.keyspace != NULL, name).id;
    return holder_id == 0 || holder_id == record.source->staged->replaced_id ||
           status_fail(action->status, REASON_ALREADY_EXISTS,
                       "%s '%s' was made while the restore ran; look at it, and restore again",
                       name_kind(record), name);
}

/* The holder's predecessors, the holder, and what was backed up if that has been deleted. */
static void list_former_ids(struct catalog_store *store, struct record record, struct record holder)
{
    size_t count = holder.id != 0 ? holder.source->n_former_ids : 0;
    uint64_t *ids = ARENA_ARRAY(store->arena, uint64_t, count + 2);
    bool is_keyspace = record.keyspace != NULL;
    uint64_t original_id = record.source->staged->original_id;
    bool lacks_original = original_id != 0 && original_id < record.id &&
                          get_record(store, is_keyspace, original_id).id == 0;
    for (size_t i = 0; i < count; i++) {
        ids[i] = holder.source->former_ids[i];
        lacks_original = lacks_original && ids[i] != original_id;
    }
    if (lacks_original) {
        ids[count++] = original_id;
    }
    if (holder.id != 0) {
        ids[count++] = holder.id;
    }
    record.source->n_former_ids = MIN(count, MAX_FORMER_IDS);
    record.source->former_ids = ids + (count - record.source->n_former_ids);
}

struct unveiling {
    struct catalog_action *action;
    uint64_t quota_bytes;
};

static bool unveil_group(void *context, Group *group)
{
    const struct unveiling *unveiling = context;
    catalog_store_rename_group(unveiling->action->store, group, get_final_name(group->name));
    if (unveiling->quota_bytes != 0 && group->merged == NULL) {
        group->plan->quota_bytes = unveiling->quota_bytes;
        catalog_issue_plan(unveiling->action, group);
    }
    return true;
}

static bool finish_source(struct catalog_action *action, struct record record)
{
    if (!is_staged(record)) {
        return true;
    }
    struct catalog_store *store = action->store;
    struct record holder = find_record(store, record.keyspace != NULL, get_final_name(record.name));
    /* Announced first, so that no loop takes the holder for merely deleted. */
    list_former_ids(store, record, holder);
    update_record(store, record);
    if (holder.keyspace != NULL) {
        catalog_keep_etcd_protection(store, holder.id, record.keyspace);
    }
    remove_record(store, holder);

    struct unveiling unveiling = {action, record.source->staged->quota_bytes};
    record.source->staged = NULL;
    record.source->restore_number = ++store->header.restore_count;
    if (record.group != NULL) {
        return unveil_group(&unveiling, record.group);
    }
    if (holder.keyspace != NULL && record.keyspace->spec->etcd) {
        record.keyspace->selectors = holder.keyspace->selectors;
    }
    catalog_store_walk_shards(store, record.id, unveil_group, &unveiling);
    catalog_store_rename_keyspace(store, record.keyspace, get_final_name(record.name));
    return true;
}

bool catalog_finish_restore(struct catalog_action *action)
{
    const Sources *sources = action->command->finish_restore;
    return check_sources(sources, action->status) &&
           walk_sources(action, sources, check_finishable) &&
           walk_sources(action, sources, finish_source);
}

static bool abandon_source(struct catalog_action *action, struct record record)
{
    if (is_staged(record)) {
        remove_record(action->store, record);
    }
    return true;
}

bool catalog_abandon_restore(struct catalog_action *action)
{
    const Sources *sources = action->command->abandon_restore;
    return check_sources(sources, action->status) && walk_sources(action, sources, abandon_source);
}
