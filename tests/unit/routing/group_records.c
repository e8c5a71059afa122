/* Builds a group's record as the catalog would. */
#include "tests/unit/routing/group_records.h"

#include "base/message.h"
#include "flotilla/disk/v1/settings.pb-c.h"
#include "groups/machines/catalog/catalog_origin.h"

Flotilla__Disk__V1__CatalogGroup *make_group_record(uint64_t id, char *name, struct arena *arena)
{
    Flotilla__Disk__V1__LogSettings settings = FLOTILLA__DISK__V1__LOG_SETTINGS__INIT;
    struct origin_plan plan = {.group_id = id,
                               .kind = FLOTILLA__DISK__V1__GROUP_KIND__GROUP_KIND_LOG,
                               .settings = &settings.base,
                               .timing = raft_timing_to_message(&RAFT_DEFAULT_TIMING, arena),
                               .node_ids = (uint64_t[]){2},
                               .node_count = 1,
                               .voter_count = 1};
    Flotilla__Disk__V1__CatalogGroup *record = catalog_build_group(&plan, arena);
    record->name = name;
    record->origin->lineage->epoch = 10 * id;
    return record;
}

void announce_group(struct directory *directory, Flotilla__Disk__V1__CatalogGroup *record)
{
    Flotilla__Disk__V1__CatalogChange change = FLOTILLA__DISK__V1__CATALOG_CHANGE__INIT;
    change.what_case = FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_GROUP;
    change.group = record;
    directory_apply(directory, &change);
}

void add_group(struct directory *directory, uint64_t id, char *name)
{
    struct arena arena = {0};
    announce_group(directory, make_group_record(id, name, &arena));
    arena_free(&arena);
}

Flotilla__Disk__V1__CatalogGroup *make_shard_record(uint64_t id, char *name, uint64_t keyspace_id,
                                                    const char *start, const char *end,
                                                    struct arena *arena)
{
    Flotilla__Disk__V1__CatalogGroup *record = make_group_record(id, name, arena);
    record->origin->kind = FLOTILLA__DISK__V1__GROUP_KIND__GROUP_KIND_KV;
    record->keyspace_id = keyspace_id;
    record->shard = message_create(&flotilla__disk__v1__catalog_shard__descriptor, arena);
    record->shard->range_start = slice_to_field(arena_copy(arena, slice_from_text(start)));
    record->shard->range_end = slice_to_field(arena_copy(arena, slice_from_text(end)));
    return record;
}

void add_shard(struct directory *directory, uint64_t id, char *name, uint64_t keyspace_id,
               const char *start, const char *end)
{
    struct arena arena = {0};
    announce_group(directory, make_shard_record(id, name, keyspace_id, start, end, &arena));
    arena_free(&arena);
}

void announce_keyspace(struct directory *directory, uint64_t id, char *name, bool hashed)
{
    Flotilla__Disk__V1__KeyLayout layout = FLOTILLA__DISK__V1__KEY_LAYOUT__INIT;
    layout.hashed = hashed;
    Flotilla__Disk__V1__Retention history = FLOTILLA__DISK__V1__RETENTION__INIT;
    Flotilla__Disk__V1__KeyspaceSpec spec = FLOTILLA__DISK__V1__KEYSPACE_SPEC__INIT;
    spec.layout = &layout;
    spec.history = &history;
    Flotilla__Disk__V1__CatalogKeyspace keyspace = FLOTILLA__DISK__V1__CATALOG_KEYSPACE__INIT;
    keyspace.id = id;
    keyspace.name = name;
    keyspace.spec = &spec;
    keyspace.source = &(Flotilla__Disk__V1__CatalogSource)FLOTILLA__DISK__V1__CATALOG_SOURCE__INIT;
    Flotilla__Disk__V1__CatalogChange change = FLOTILLA__DISK__V1__CATALOG_CHANGE__INIT;
    change.what_case = FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_KEYSPACE;
    change.keyspace = &keyspace;
    directory_apply(directory, &change);
}
