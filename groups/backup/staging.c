/* Field by field, so that nothing unknown enters the catalog. */
#include "groups/backup/staging.h"

#include "base/message.h"
#include "groups/backup/etcd_accounts.h"
#include "groups/machines/catalog/catalog.h"

#define DISK_NEW(arena, name) message_create(&flotilla__disk__v1__##name##__descriptor, arena)

typedef Flotilla__Disk__V1__CatalogCommand__StageRestore StageRestore;
typedef Flotilla__V1__BackupSource Description;

static Flotilla__Disk__V1__CatalogSource *translate_original(const Description *source,
                                                             struct arena *arena)
{
    Flotilla__Disk__V1__CatalogSource *original = DISK_NEW(arena, catalog_source);
    original->identity = source->identity;
    original->anchor_time_ms = source->anchor_time_ms;
    original->metadata = source->metadata;
    original->n_labels = source->n_labels;
    original->labels = ARENA_ARRAY(arena, Flotilla__Disk__V1__SourceLabel *, source->n_labels);
    for (size_t i = 0; i < source->n_labels; i++) {
        original->labels[i] = DISK_NEW(arena, source_label);
        original->labels[i]->name = source->labels[i]->name;
        original->labels[i]->value = source->labels[i]->value;
    }
    return original;
}

static Flotilla__Disk__V1__Timing *translate_timing(const Flotilla__V1__Timing *given,
                                                    struct arena *arena)
{
    Flotilla__Disk__V1__Timing *timing = DISK_NEW(arena, timing);
    timing->generation = 1;
    timing->heartbeat_ms = given->heartbeat_ms;
    timing->election_min_ms = given->election_min_ms;
    timing->election_max_ms = given->election_max_ms;
    timing->max_drift_ppm = given->max_drift_ppm;
    return timing;
}

static Flotilla__Disk__V1__Retention *translate_retention(const Description *source,
                                                          struct arena *arena)
{
    Flotilla__Disk__V1__Retention *retention = DISK_NEW(arena, retention);
    retention->max_age_ms = source->retention->max_age_ms;
    retention->max_bytes = source->retention->max_bytes;
    return retention;
}

static void translate_group(const Description *source, StageRestore *stage, struct arena *arena)
{
    stage->group = DISK_NEW(arena, group_spec);
    stage->group->replicas = source->creation->replicas;
    stage->group->policy = (Flotilla__Disk__V1__Policy)source->policy;
    stage->group->retention = translate_retention(source, arena);
    stage->group->quota_bytes = source->creation->quota_bytes;
}

static void translate_keyspace(const Description *source, StageRestore *stage, struct arena *arena)
{
    Flotilla__Disk__V1__KeyspaceSpec *spec = stage->keyspace = DISK_NEW(arena, keyspace_spec);
    spec->layout = DISK_NEW(arena, key_layout);
    spec->layout->hashed = source->hashed;
    spec->layout->no_split = source->no_split;
    spec->layout->unit_depth = source->unit_depth;
    spec->hashed_shards = source->creation->shards;
    spec->split_at = source->creation->split_at;
    spec->n_split_at = source->creation->n_split_at;
    spec->replicas = source->creation->replicas;
    spec->policy = (Flotilla__Disk__V1__Policy)source->policy;
    spec->history = translate_retention(source, arena);
    spec->quota_bytes = source->creation->quota_bytes;
    spec->etcd = source->etcd;
    if (source->etcd_auth != NULL) {
        stage->etcd_accounts = etcd_accounts_translate(source->etcd_auth, arena);
    }

    stage->n_boundaries = source->n_boundaries;
    stage->boundaries = ARENA_ARRAY(arena, Flotilla__Disk__V1__CatalogShard *, stage->n_boundaries);
    for (size_t i = 0; i < stage->n_boundaries; i++) {
        stage->boundaries[i] = DISK_NEW(arena, catalog_shard);
        stage->boundaries[i]->range_start = source->boundaries[i]->at;
        stage->boundaries[i]->start_fixed = source->boundaries[i]->fixed;
    }
}

StageRestore *backup_plan_staging(const Description *source, uint64_t restore_id,
                                  struct arena *arena, struct status *status)
{
    if (source == NULL || source->retention == NULL || source->creation == NULL) {
        status_fail(status, REASON_INVALID_ARGUMENT, "a source's description is incomplete");
        return NULL;
    }
    StageRestore *stage = DISK_NEW(arena, catalog_command__stage_restore);
    stage->name = source->name;
    stage->original = translate_original(source, arena);
    stage->staged = DISK_NEW(arena, staged_restore);
    stage->staged->restore_id = restore_id;
    stage->staged->quota_bytes = source->quota_bytes;
    stage->replicas = source->replicas;
    stage->leader_zone = source->leader_zone;
    stage->timing = source->timing != NULL ? translate_timing(source->timing, arena) : NULL;
    if (source->kind == FLOTILLA__V1__SOURCE_KIND__SOURCE_KIND_KEYSPACE) {
        translate_keyspace(source, stage, arena);
    } else if (source->kind == FLOTILLA__V1__SOURCE_KIND__SOURCE_KIND_LOG) {
        translate_group(source, stage, arena);
    }
    return catalog_check_staging(stage, status) ? stage : NULL;
}
