/* Listens in on the appliers, and on the kv machine's writes. */
#include "tests/sim/checks/chronicle.h"

#include <inttypes.h>
#include <openssl/sha.h>

#include "groups/host/applier.h"
#include "groups/machines/kv/kv_keys.h"
#include "groups/machines/log/log_command.h"
#include "tests/sim/checks/lineages.h"
#include "tests/sim/sim.h"

struct heard_group {
    uint64_t applied_index;
    struct log_story log;
    VECTOR(uint64_t) upload_offsets; /* By number. */
};

struct chronicle {
    struct arena arena;
    VECTOR(struct heard_group *) groups;       /* By id. */
    VECTOR(struct keyspace_story *) keyspaces; /* By id. */
    struct keyspace_story *writing;            /* While a shard's entry is first applied. */
    uint64_t serial;
};

struct chronicle *chronicle_create(void)
{
    return ALLOC(struct chronicle);
}

void chronicle_destroy(struct chronicle *chronicle)
{
    VECTOR_FOREACH (group, &chronicle->groups) {
        VECTOR_FREE(&(*group)->log.records);
        VECTOR_FREE(&(*group)->log.indexes);
        VECTOR_FREE(&(*group)->log.checkpoints);
        VECTOR_FREE(&(*group)->upload_offsets);
    }
    VECTOR_FOREACH (keyspace, &chronicle->keyspaces) {
        VECTOR_FOREACH (key, &(*keyspace)->keys) {
            VECTOR_FREE(&key->changes);
        }
        VECTOR_FREE(&(*keyspace)->keys);
        VECTOR_FREE(&(*keyspace)->tenures);
    }
    VECTOR_FREE(&chronicle->groups);
    VECTOR_FREE(&chronicle->keyspaces);
    arena_free(&chronicle->arena);
    free(chronicle);
}

uint64_t chronicle_get_serial(const struct sim *sim)
{
    return sim->chronicle->serial;
}

static struct heard_group *get_group(struct chronicle *chronicle, uint64_t id)
{
    while (chronicle->groups.count <= id) {
        VECTOR_PUSH(&chronicle->groups, ARENA_NEW(&chronicle->arena, struct heard_group));
    }
    return chronicle->groups.items[id];
}

struct log_story *chronicle_get_log(struct sim *sim, uint64_t group_id)
{
    return &get_group(sim->chronicle, group_id)->log;
}

struct keyspace_story *chronicle_get_keyspace(struct sim *sim, uint64_t keyspace_id)
{
    struct chronicle *chronicle = sim->chronicle;
    while (chronicle->keyspaces.count <= keyspace_id) {
        VECTOR_PUSH(&chronicle->keyspaces, ARENA_NEW(&chronicle->arena, struct keyspace_story));
    }
    return chronicle->keyspaces.items[keyspace_id];
}

void chronicle_note_install(struct sim_node *node, uint64_t group_id)
{
    struct sim *sim = node->sim;
    const Flotilla__Disk__V1__CatalogGroup *group = census_find_group(&sim->census, group_id);
    if (group != NULL) {
        struct install_times *installs =
            group->keyspace_id != 0 ? &chronicle_get_keyspace(sim, group->keyspace_id)->installs
                                    : &chronicle_get_log(sim, group_id)->installs;
        installs->latest_us[node->number - 1] = sim->now_us;
    }
}

static void note_time(struct time_order *times, uint64_t time_ms)
{
    times->is_broken = times->is_broken || time_ms < times->last_ms;
    times->last_ms = time_ms;
}

/* ---- Keyspaces ---- */

uint64_t tenure_get_parent_id(const struct sim *sim, const struct tenure *tenure)
{
    return sim->census.groups.items[tenure->group_id].record->origin->parent_group_id;
}

size_t keyspace_story_find(const struct keyspace_story *story, struct slice key)
{
    size_t place = 0;
    while (place < story->keys.count && !slice_equal(story->keys.items[place].key, key)) {
        place++;
    }
    return place;
}

/* `put` is NULL for a deletion. */
static void note_change(const struct kv_run *run, struct slice key, const KvPut *put)
{
    struct chronicle *chronicle = sim_get_current()->chronicle;
    struct keyspace_story *story = chronicle->writing;
    if (story == NULL) {
        return;
    }
    SIM_REQUIRE(!story->is_sealed, "g%" PRIu64 " changes a key of a sealed keyspace",
                run->shard->context->group_id);
    size_t place = keyspace_story_find(story, key);
    if (place == story->keys.count) {
        VECTOR_PUSH(&story->keys, (struct key_story){.key = arena_copy(&chronicle->arena, key)});
    }
    struct key_story *told = &story->keys.items[place];
    struct key_change change = {.serial = chronicle->serial++,
                                .applied_us = sim_get_current()->now_us,
                                .time_ms = run->entry->wall_ms,
                                .revision = run->header->revision};
    if (put != NULL) {
        struct key_change last = told->changes.count > 0
                                     ? told->changes.items[told->changes.count - 1]
                                     : (struct key_change){0};
        change.version = last.version + 1;
        change.create_revision = last.version > 0 ? last.create_revision : change.revision;
        change.lease = put->lease;
        change.value = arena_copy(&chronicle->arena, slice_from_field(put->value));
    }
    VECTOR_PUSH(&told->changes, change);
    note_time(&story->times, change.time_ms);
}

static void note_tenure(struct chronicle *chronicle, const struct kv_shard *shard)
{
    struct keyspace_story *story = chronicle->writing;
    uint64_t group_id = shard->context->group_id;
    struct tenure *latest = NULL;
    VECTOR_FOREACH (tenure, &story->tenures) {
        if (tenure->group_id == group_id) {
            tenure->lost_revision = MAX(shard->header.history_start_revision, 1) - 1;
            latest = tenure;
        }
    }
    struct key_span range = kv_shard_get_range(shard);
    if (latest != NULL && slice_equal(latest->range.start, range.start) &&
        slice_equal(latest->range.end, range.end)) {
        latest->last_revision = shard->header.revision;
        return;
    }
    range.start = arena_copy(&chronicle->arena, range.start);
    range.end = arena_copy(&chronicle->arena, range.end);
    VECTOR_PUSH(&story->tenures, (struct tenure){group_id, range, shard->header.revision,
                                                 shard->header.revision, 0});
}

/* ---- Logs ---- */

struct slice log_story_get_hash(const struct log_story *story, size_t index_count)
{
    static const uint8_t zero[LOG_INDEX_HASH_BYTES];
    return index_count > 0 ? story->indexes.items[index_count - 1].hash
                           : slice_make(zero, sizeof zero);
}

bool log_story_has_digest(const struct log_story *story, uint64_t next_offset, struct slice sha256)
{
    VECTOR_FOREACH (checkpoint, &story->checkpoints) {
        if (checkpoint->next_offset == next_offset && slice_equal(checkpoint->sha256, sha256)) {
            return true;
        }
    }
    return false;
}

bool log_story_has_checkpoint(const struct log_story *story, uint64_t next_offset,
                              struct slice bytes)
{
    uint8_t sha256[SHA256_DIGEST_LENGTH];
    SHA256(bytes.data, bytes.size, sha256);
    return log_story_has_digest(story, next_offset, slice_make(sha256, sizeof sha256));
}

static void note_records(struct chronicle *chronicle, struct log_story *story,
                         const struct log_operation *proposal, uint64_t time_ms)
{
    SIM_REQUIRE(proposal->hash.size == 0 ||
                    slice_equal(proposal->hash, log_story_get_hash(story, story->indexes.count)),
                "records were appended under another index than their writer expected");
    for (struct reader records = reader_make(proposal->data); records.rest.size > 0;) {
        struct slice data = arena_copy(&chronicle->arena, reader_take_sized(&records));
        VECTOR_PUSH(&story->records,
                    (struct log_record){chronicle->serial++, sim_get_current()->now_us, time_ms,
                                        data, story->indexes.count, records.rest.size == 0});
    }
    note_time(&story->times, time_ms);
}

static void note_index(struct chronicle *chronicle, struct log_story *story,
                       const struct log_operation *change)
{
    bool is_delta = change->base_hash.size > 0;
    SIM_REQUIRE(!is_delta ||
                    slice_equal(change->base_hash, log_story_get_hash(story, story->indexes.count)),
                "a delta changed another index than its base");
    VECTOR_PUSH(&story->indexes,
                (struct index_change){story->records.count,
                                      arena_copy(&chronicle->arena, change->hash),
                                      arena_copy(&chronicle->arena, change->data), is_delta});
}

uint64_t log_story_get_checkpoint_offset(const struct log_story *story, uint64_t if_none)
{
    size_t count = story->checkpoints.count;
    return count > 0 ? story->checkpoints.items[count - 1].next_offset : if_none;
}

static void note_checkpoint(struct chronicle *chronicle, struct heard_group *group,
                            const struct log_operation *finish)
{
    struct log_story *story = &group->log;
    struct known_checkpoint checkpoint = {group->upload_offsets.items[finish->upload],
                                          arena_copy(&chronicle->arena, finish->hash)};
    SIM_REQUIRE(checkpoint.next_offset >= log_story_get_checkpoint_offset(story, 0) &&
                    checkpoint.next_offset <= story->records.count,
                "a checkpoint for offset %" PRIu64 " is out of place", checkpoint.next_offset);
    VECTOR_PUSH(&story->checkpoints, checkpoint);
}

static void note_operation(struct chronicle *chronicle, struct heard_group *group,
                           const struct log_operation *operation, const struct log_effect *effect,
                           uint64_t time_ms)
{
    struct log_story *story = &group->log;
    SIM_REQUIRE(!story->is_sealed ||
                    (operation->kind != LOG_PROPOSE && operation->kind != LOG_SET_INDEX),
                "a sealed log has changed");
    switch (operation->kind) {
    case LOG_PROPOSE:
        note_records(chronicle, story, operation, time_ms);
        break;
    case LOG_SET_INDEX:
        note_index(chronicle, story, operation);
        break;
    case LOG_SEAL:
        story->is_sealed = true;
        break;
    case LOG_TRIM:
        SIM_REQUIRE(
            operation->forced ||
                effect->first_offset <=
                    MAX(story->oldest_offset, log_story_get_checkpoint_offset(story, UINT64_MAX)),
            "a trim without force went past the checkpoint");
        break;
    case LOG_BEGIN_UPLOAD:
        while (group->upload_offsets.count <= effect->first_offset) {
            VECTOR_PUSH(&group->upload_offsets, operation->offset);
        }
        break;
    case LOG_FINISH_UPLOAD:
        note_checkpoint(chronicle, group, operation);
        break;
    default:
        break;
    }
}

/* A mirror's copies are left out: its own checker compares it with its original. */
static void note_log_command(struct chronicle *chronicle, struct heard_group *group,
                             const struct raft_entry *entry, struct slice result)
{
    struct reader command = reader_make(raft_entry_get_body(entry));
    struct reader outcomes = reader_make(result);
    struct log_operation operation;
    struct log_outcome outcome;
    while (outcomes.rest.size > 0 && log_operation_take(&command, &operation) &&
           log_outcome_take(&outcomes, &outcome) && operation.kind != LOG_COPY) {
        bool is_repeat = outcome.position.index != entry->index ||
                         (operation.kind == LOG_PROPOSE &&
                          outcome.effect.first_offset < group->log.records.count);
        if (status_is_ok(&outcome.status) && !is_repeat) {
            note_operation(chronicle, group, &operation, &outcome.effect, entry->wall_ms);
        }
    }
}

/* ---- Listening ---- */

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap fixes these names. */
__typeof__(applier_apply) __real_applier_apply, __wrap_applier_apply;
__typeof__(kv_keys_write) __real_kv_keys_write, __wrap_kv_keys_write;
__typeof__(kv_keys_remove) __real_kv_keys_remove, __wrap_kv_keys_remove;

static void overhear_shard(struct sim *sim, struct applier *applier, const struct raft_entry *entry,
                           struct machine_result *result)
{
    struct chronicle *chronicle = sim->chronicle;
    const struct kv_shard *shard = CONTAINER_OF(applier->machine, struct kv_shard, machine);
    chronicle->writing = chronicle_get_keyspace(
        sim, sim->census.groups.items[applier->context.group_id].record->keyspace_id);
    chronicle->writing->layout = shard->layout;
    note_tenure(chronicle, shard);
    __real_applier_apply(applier, entry, result);
    note_tenure(chronicle, shard);
    chronicle->writing = NULL;
}

static void overhear_log(struct sim *sim, struct applier *applier, const struct raft_entry *entry,
                         struct machine_result *result)
{
    struct heard_group *group = get_group(sim->chronicle, applier->context.group_id);
    struct machine_result own = {.wanted = true};
    result = result != NULL ? result : &own;
    __real_applier_apply(applier, entry, result);
    note_log_command(sim->chronicle, group, entry, buffer_slice(&result->body));
    group->log.oldest_offset =
        group->log.records.count - applier->type->summarize(applier->machine).item_count;
    if (group->log.oldest_offset > log_story_get_checkpoint_offset(&group->log, 0)) {
        group->log.lost_offset = group->log.oldest_offset;
    }
    buffer_free(&own.body);
}

void __wrap_applier_apply(struct applier *applier, const struct raft_entry *entry,
                          struct machine_result *result)
{
    struct sim *sim = sim_get_current();
    if (sim->history_may_fork) {
        __real_applier_apply(applier, entry, result);
        return;
    }
    struct heard_group *group = get_group(sim->chronicle, applier->context.group_id);
    bool is_new = entry->index > group->applied_index;
    group->applied_index = MAX(group->applied_index, entry->index);
    if (is_new && applier->type == &kv_machine_type) {
        overhear_shard(sim, applier, entry, result);
    } else if (is_new && applier->type == &log_machine_type) {
        overhear_log(sim, applier, entry, result);
    } else {
        __real_applier_apply(applier, entry, result);
    }
}

void __wrap_kv_keys_write(struct kv_run *run, const KvPut *put, uint64_t lease_ttl_ms,
                          const struct kv_version *latest)
{
    __real_kv_keys_write(run, put, lease_ttl_ms, latest);
    note_change(run, slice_from_field(put->key), put);
}

void __wrap_kv_keys_remove(struct kv_run *run, struct slice key, const struct kv_version *latest)
{
    __real_kv_keys_remove(run, key, latest);
    note_change(run, key, NULL);
    lineages_note_removal(sim_get_current(), key, run->header->revision);
}
/* NOLINTEND(bugprone-reserved-identifier) */
