/* The copies are brought up to date only for a step of a split or a merge, or when asked. */
#include "tests/sim/checks/owners.h"

#include <inttypes.h>

#include "base/checksum.h"
#include "groups/host/applier.h"
#include "groups/machines/kv/kv_shard.h"
#include "groups/machines/kv/kv_version.h"
#include "tests/sim/sim.h"
#include "tests/support/memory_engine.h"

struct shard {
    const struct ledger *ledger;
    uint64_t keyspace_id;
    uint64_t seen_index;
    struct applier copy;
    struct key_span range;
    bool serves;
};

struct transit {
    const struct shard *from;
    struct key_span range;
    uint64_t revision;
    uint64_t digest;
};

struct owners {
    struct arena arena;
    struct engine *engine;
    struct state_worker worker;
    VECTOR(struct shard *) shards; /* By group id. NULL for other groups. */
    VECTOR(struct transit) transits;
};

struct owners *owners_create(void)
{
    struct owners *owners = ALLOC(struct owners);
    owners->engine = memory_engine_create(MEMORY_ENGINE_STATE);
    state_worker_init(&owners->worker, state_store_create(owners->engine, 0), NULL);
    return owners;
}

void owners_destroy(struct owners *owners)
{
    VECTOR_FOREACH (shard, &owners->shards) {
        if (*shard != NULL) {
            applier_close(&(*shard)->copy);
        }
    }
    state_worker_free(&owners->worker);
    owners->engine->ops->close(owners->engine);
    VECTOR_FREE(&owners->shards);
    VECTOR_FREE(&owners->transits);
    arena_free(&owners->arena);
    free(owners);
}

/* ---- Looking at a copy ---- */

static const struct kv_shard *get_machine(const struct shard *shard)
{
    return CONTAINER_OF(shard->copy.machine, struct kv_shard, machine);
}

static void apply_through(struct shard *shard, uint64_t index)
{
    while (shard->copy.applied.index < index) {
        applier_apply(&shard->copy,
                      ledger_get_committed(shard->ledger, shard->copy.applied.index + 1)->entry,
                      NULL);
    }
}

static struct state_cursor *open_table(const struct shard *shard, const uint8_t bounds[2])
{
    return state_cursor_open(shard->copy.context.state, slice_make(bounds, 1),
                             slice_make(bounds + 1, 1), false);
}

/* Of all that a client can see of the keys, but for their time left. */
static uint64_t digest_keys(const struct shard *shard, struct key_span range)
{
    static const uint8_t bounds[] = {KV_TABLE_LATEST, KV_TABLE_LATEST + 1};
    struct state_cursor *cursor = open_table(shard, bounds);
    uint64_t digest = 0;
    for (struct slice row, value; state_cursor_next(cursor, &row, &value);) {
        struct kv_version version;
        if (key_layout_is_within(&get_machine(shard)->layout, range, kv_row_get_subject(row)) &&
            kv_version_decode(value, &version) && kv_version_exists(&version)) {
            uint64_t facts[] = {version.number, version.create_revision,
                                kv_version_get_mod_revision(&version), version.lease,
                                version.expires_ms != 0};
            digest = checksum_hash64(row, checksum_hash64(version.value, digest));
            digest = checksum_hash64(slice_make(facts, sizeof facts), digest);
        }
    }
    state_cursor_close(cursor);
    return digest;
}

static size_t count_strays(const struct shard *shard, enum kv_table table)
{
    const uint8_t bounds[] = {table, table + 1};
    struct state_cursor *cursor = open_table(shard, bounds);
    size_t count = 0;
    for (struct slice row, value; state_cursor_next(cursor, &row, &value);) {
        struct slice subject = kv_row_get_subject(row);
        count += subject.size > 0 &&
                 !key_layout_is_within(&get_machine(shard)->layout, shard->range, subject);
    }
    state_cursor_close(cursor);
    return count;
}

/* ---- Changes of owner ---- */

static bool is_same_range(struct key_span one, struct key_span other)
{
    return slice_equal(one.start, other.start) && slice_equal(one.end, other.end);
}

static bool ends_by(struct key_span range, struct slice bound)
{
    return range.end.size > 0 && slice_compare(range.end, bound) <= 0;
}

static void give_up(struct sim *sim, const struct shard *shard, struct key_span range)
{
    SIM_TRACE(sim, "g%" PRIu64 " gives a range up", shard->ledger->group_id);
    VECTOR_PUSH(&sim->owners->transits,
                (struct transit){shard, range, get_machine(shard)->header.revision,
                                 digest_keys(shard, range)});
    /* A transit is so short that faults would seldom hit it by themselves. */
    if (sim->next_fault != NULL && rng_chance(&sim->rng, 40)) {
        uint64_t round_us = sim->scenario.sync_us + 2 * sim->scenario.network_us;
        sim_schedule(sim, sim->next_fault, rng_below(&sim->rng, 4 * round_us));
    }
}

static void take_over(struct sim *sim, const struct shard *shard, struct key_span range)
{
    struct owners *owners = sim->owners;
    uint64_t id = shard->ledger->group_id;
    struct transit *transit = NULL;
    VECTOR_FOREACH (open, &owners->transits) {
        if (open->from->keyspace_id == shard->keyspace_id && is_same_range(open->range, range)) {
            transit = open;
        }
    }
    SIM_REQUIRE(transit != NULL, "g%" PRIu64 " serves a range that nobody has given up", id);
    uint64_t from_id = transit->from->ledger->group_id;
    SIM_TRACE(sim, "g%" PRIu64 " takes a range over from g%" PRIu64, id, from_id);
    SIM_REQUIRE(digest_keys(shard, range) == transit->digest,
                "g%" PRIu64 " takes over other keys than g%" PRIu64 " gave up", id, from_id);
    SIM_REQUIRE(get_machine(shard)->header.revision >= transit->revision,
                "g%" PRIu64 " takes keys over from g%" PRIu64 " at a lower revision", id, from_id);

    uint64_t *situations = sim->situations;
    bool is_whole = is_same_range(range, shard->range);
    situations[SITUATION_SHARD_SPLIT] += is_whole && from_id != id;
    situations[SITUATION_FROZEN_MERGE_ABORTED] += from_id == id;
    situations[SITUATION_SHARDS_MERGED] += !is_whole;
    situations[SITUATION_KEYS_MERGED] += !is_whole && transit->digest != 0;
    *transit = owners->transits.items[--owners->transits.count];
}

static void require_sole_owner(const struct owners *owners, const struct shard *shard)
{
    VECTOR_FOREACH (place, &owners->shards) {
        const struct shard *other = *place;
        SIM_REQUIRE(other == NULL || other == shard || !other->serves ||
                        other->keyspace_id != shard->keyspace_id ||
                        ends_by(other->range, shard->range.start) ||
                        ends_by(shard->range, other->range.start),
                    "g%" PRIu64 " and g%" PRIu64 " own the same keys", shard->ledger->group_id,
                    other->ledger->group_id);
    }
}

static void read_range(struct owners *owners, struct shard *shard)
{
    const KvShape *shape = get_machine(shard)->shape;
    shard->range.start = arena_copy(&owners->arena, slice_from_field(shape->range_start));
    shard->range.end = arena_copy(&owners->arena, slice_from_field(shape->range_end));
    shard->serves = shape->phase != KV_PHASE(FROZEN);
}

static void move_bounds(struct sim *sim, const struct shard *shard, struct key_span before)
{
    struct key_span after = shard->range;
    int start_order = slice_compare(after.start, before.start);
    if (start_order < 0) {
        take_over(sim, shard, (struct key_span){after.start, before.start});
    } else if (start_order > 0) {
        give_up(sim, shard, (struct key_span){before.start, after.start});
    }
    if (slice_equal(after.end, before.end)) {
        return;
    }
    if (before.end.size == 0 || ends_by(after, before.end)) {
        give_up(sim, shard, (struct key_span){after.end, before.end});
    } else {
        take_over(sim, shard, (struct key_span){before.end, after.end});
    }
}

static void review(struct sim *sim, struct shard *shard)
{
    struct key_span before = shard->range;
    bool served = shard->serves;
    read_range(sim->owners, shard);
    if (served && shard->serves) {
        move_bounds(sim, shard, before);
    } else if (served) {
        give_up(sim, shard, before);
    } else if (shard->serves) {
        take_over(sim, shard, shard->range);
    }
    if (shard->serves) {
        require_sole_owner(sim->owners, shard);
    }
}

/* ---- Following the ledgers ---- */

static struct shard *add_shard(struct sim *sim, const struct ledger *ledger)
{
    struct owners *owners = sim->owners;
    struct shard *shard = ARENA_NEW(&owners->arena, struct shard);
    *shard = (struct shard){
        .ledger = ledger,
        .keyspace_id = sim->census.groups.items[ledger->group_id].record->keyspace_id,
    };
    if (ledger->inherited.count > 0) {
        state_store_load_rows(owners->engine, ledger->group_id, ledger->inherited.items,
                              ledger->inherited.count);
    }
    applier_init(&shard->copy, &kv_machine_type, (struct log_id){.group_id = ledger->group_id});
    buffer_assign(&shard->copy.settings, slice_from_field(ledger->origin->settings));
    applier_open(&shard->copy, &owners->worker);
    shard->seen_index = shard->copy.applied.index;
    if (ledger->origin->parent_group_id == 0) {
        read_range(owners, shard);
    }
    review(sim, shard);
    return shard;
}

static bool is_reshaping_step(const struct raft_entry *entry)
{
    if (entry->kind != RAFT_ENTRY_COMMAND) {
        return false;
    }
    struct arena arena = {0};
    const KvCommand *command = message_unpack(&flotilla__disk__v1__kv_command__descriptor,
                                              raft_entry_get_body(entry), &arena);
    bool is_step = command->reshape != NULL;
    arena_free(&arena);
    return is_step;
}

void owners_follow(struct sim *sim, const struct ledger *ledger)
{
    struct owners *owners = sim->owners;
    if (ledger->origin->kind != FLOTILLA__DISK__V1__GROUP_KIND__GROUP_KIND_KV ||
        (ledger->origin->parent_group_id != 0 && ledger->commit_index == 0)) {
        return;
    }
    while (owners->shards.count <= ledger->group_id) {
        VECTOR_PUSH(&owners->shards, NULL);
    }
    if (owners->shards.items[ledger->group_id] == NULL) {
        owners->shards.items[ledger->group_id] = add_shard(sim, ledger);
    }
    struct shard *shard = owners->shards.items[ledger->group_id];
    while (shard->seen_index < ledger->commit_index) {
        if (is_reshaping_step(ledger_get_committed(ledger, ++shard->seen_index)->entry)) {
            apply_through(shard, shard->seen_index);
            review(sim, shard);
        }
    }
}

static bool has_keyspace(const struct census *census, uint64_t keyspace_id)
{
    VECTOR_FOREACH (group, &census->groups) {
        if (group->record != NULL && !group->removed && group->record->keyspace_id == keyspace_id) {
            return true;
        }
    }
    return false;
}

uint64_t owners_find_transit(const struct sim *sim)
{
    VECTOR_FOREACH (transit, &sim->owners->transits) {
        if (has_keyspace(&sim->census, transit->from->keyspace_id)) {
            return transit->from->ledger->group_id;
        }
    }
    return 0;
}

bool owners_describe(const struct sim *sim, uint64_t group_id, struct holding *holding)
{
    const struct owners *owners = sim->owners;
    struct shard *shard = group_id < owners->shards.count ? owners->shards.items[group_id] : NULL;
    if (shard == NULL) {
        return false;
    }
    apply_through(shard, shard->seen_index);
    *holding = (struct holding){
        .range = shard->range,
        .is_one_unit = get_machine(shard)->layout.no_split,
        .serves = shard->serves,
        .key_bytes = get_machine(shard)->header.key_bytes,
        .stray_count = count_strays(shard, KV_TABLE_LATEST) + count_strays(shard, KV_TABLE_LEASES) +
                       count_strays(shard, KV_TABLE_LEASE_KEYS) +
                       count_strays(shard, KV_TABLE_RESULTS),
    };
    return true;
}

uint64_t owners_read_revision(const struct sim *sim, uint64_t keyspace_id, struct slice key)
{
    struct buffer row_key = {0};
    buffer_append_u8(&row_key, KV_TABLE_LATEST);
    buffer_append(&row_key, key);
    struct kv_version version = {0};
    VECTOR_FOREACH (place, &sim->owners->shards) {
        struct shard *shard = *place;
        if (shard != NULL && shard->serves && shard->keyspace_id == keyspace_id &&
            key_layout_is_within(&get_machine(shard)->layout, shard->range, key)) {
            apply_through(shard, shard->seen_index);
            struct slice row;
            if (state_get(shard->copy.context.state, buffer_slice(&row_key), &row)) {
                SIM_REQUIRE(kv_version_decode(row, &version), "a key's row is damaged");
            }
        }
    }
    buffer_free(&row_key);
    return kv_version_exists(&version) ? version.place.revision : 0;
}
