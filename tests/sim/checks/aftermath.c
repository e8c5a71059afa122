/* Looks into the state machines of running nodes. */
#include "tests/sim/checks/aftermath.h"

#include <inttypes.h>

#include "base/checksum.h"
#include "groups/host/parts.h"
#include "groups/host/replica.h"
#include "groups/machines/catalog/catalog_breaks.h"
#include "groups/machines/kv/kv_shard.h"
#include "groups/machines/kv/kv_version.h"
#include "groups/machines/leap.h"
#include "groups/routing/router_parts.h"
#include "tests/sim/checks/chronicle.h"
#include "tests/sim/checks/ledger.h"
#include "tests/sim/checks/lineages.h"
#include "tests/sim/checks/raft_check.h"

enum { LOOK_EVERY_MS = 50 };

/* A key as one survivor had applied it. */
struct relic {
    uint64_t keyspace_id;
    uint64_t group_id;
    uint64_t child_group_id; /* Of that shard's last split. */
    struct slice key;
    uint64_t revision;
};

struct aftermath {
    struct sim *sim;
    struct arena arena;
    VECTOR(struct relic) relics;
};

static const struct directory *get_directory(const struct sim_node *node)
{
    return node->loops[0].router->directory;
}

bool aftermath_is_member(const struct sim_node *node, uint64_t other_id)
{
    const struct directory_node *other = directory_get_node(get_directory(node), other_id);
    return other != NULL && !other->record->denied &&
           other->record->state != FLOTILLA__DISK__V1__NODE_STATE__NODE_STATE_RETIRED;
}

/* NULL unless the replica is a shard whose machine is open. */
static const struct kv_shard *get_shard(const struct replica *replica)
{
    bool is_open = replica != NULL && replica->raft != NULL && replica->applier.worker != NULL &&
                   replica->applier.type == &kv_machine_type;
    return is_open ? CONTAINER_OF(replica->applier.machine, struct kv_shard, machine) : NULL;
}

static struct state_cursor *open_keys(const struct kv_shard *shard)
{
    static const uint8_t bounds[] = {KV_TABLE_LATEST, KV_TABLE_LATEST + 1};
    return state_cursor_open(shard->context->state, slice_make(bounds, 1),
                             slice_make(bounds + 1, 1), false);
}

/* ---- Before ---- */

/* The catalog may delete a replica that was removed, or a donor, before the recovery comes. */
static void note_relics(struct aftermath *aftermath, const struct replica *replica)
{
    struct sim *sim = aftermath->sim;
    const struct kv_shard *shard = get_shard(replica);
    const Flotilla__Disk__V1__CatalogGroup *record =
        shard != NULL ? census_find_group(&sim->census, replica->group->id) : NULL;
    if (record == NULL || record->shard == NULL || shard->shape->mode != NULL ||
        (record->reshaping != NULL &&
         record->reshaping->role == FLOTILLA__DISK__V1__RESHAPING_ROLE__RESHAPING_ROLE_DONATING) ||
        ledger_find_member(raft_check_get_config(sim->raft_check, record->origin->id),
                           replica->id) == NULL ||
        replica->applied.entry.index > raft_get_status(replica->raft).durable_index) {
        return;
    }
    struct state_cursor *cursor = open_keys(shard);
    for (struct slice row, value; state_cursor_next(cursor, &row, &value);) {
        struct kv_version version;
        struct slice key = kv_row_get_subject(row);
        if (kv_shard_owns(shard, key) && kv_version_decode(value, &version) &&
            kv_version_exists(&version)) {
            VECTOR_PUSH(&aftermath->relics,
                        (struct relic){record->keyspace_id, record->origin->id,
                                       shard->shape->child_group_id,
                                       arena_copy(&aftermath->arena, key), version.place.revision});
        }
    }
    state_cursor_close(cursor);
}

/* For certain: its members are not changing, and no crash can suspend them. */
static bool has_kept_quorum(struct sim *sim, const Flotilla__Disk__V1__CatalogGroup *record)
{
    const Flotilla__Disk__V1__Configuration *config =
        raft_check_get_config(sim->raft_check, record->origin->id);
    if (!census_has_members(record->plan, config) ||
        config->plan_generation != record->plan->generation ||
        record->origin->policy != FLOTILLA__DISK__V1__POLICY__POLICY_DURABLE) {
        return false;
    }
    int balance = 0;
    for (size_t i = 0; i < config->n_members; i++) {
        const struct sim_node *node = sim_find_node(sim, config->members[i]->node_id);
        const struct replica *replica =
            node != NULL ? node_find_replica(node, record->origin->id) : NULL;
        bool counts = replica != NULL && !replica->empty &&
                      raft_get_config(replica->raft)->index == config->index;
        balance += config->members[i]->voter ? (counts ? 1 : -1) : 0;
    }
    return balance > 0;
}

struct aftermath *aftermath_begin(struct sim *sim)
{
    struct aftermath *aftermath = ALLOC(struct aftermath);
    aftermath->sim = sim;
    for (const struct sim_node *node = sim->nodes; node < sim->nodes + sim->machine_count; node++) {
        for (size_t loop = 0; node->running && loop < node->loop_count; loop++) {
            const struct group *group = node->loops[loop].host->groups;
            for (; group != NULL; group = group->hh.next) {
                note_relics(aftermath, group->replica);
            }
        }
    }
    VECTOR_FOREACH (group, &sim->census.groups) {
        if (group->record != NULL && !group->removed && has_kept_quorum(sim, group->record)) {
            lineages_protect(sim, group->record->origin->id);
        }
    }
    sim->history_may_fork = true;
    return aftermath;
}

void aftermath_forget(struct aftermath *aftermath)
{
    aftermath->relics.count = 0;
    lineages_protect(aftermath->sim, 0);
}

void aftermath_destroy(struct aftermath *aftermath)
{
    VECTOR_FREE(&aftermath->relics);
    arena_free(&aftermath->arena);
    free(aftermath);
}

/* ---- Agreement ---- */

static const struct replica *find_replica(struct sim *sim, const struct directory_group *group,
                                          size_t position)
{
    const struct sim_node *node = sim_find_node(sim, group->members[position].node_id);
    return node != NULL ? node_find_replica(node, group->id) : NULL;
}

static uint64_t digest_keys(const struct kv_shard *shard, size_t *stray_count)
{
    uint64_t digest = 0;
    struct state_cursor *cursor = open_keys(shard);
    for (struct slice row, value; state_cursor_next(cursor, &row, &value);) {
        digest = checksum_hash64(row, checksum_hash64(value, digest));
        *stray_count += !kv_shard_owns(shard, kv_row_get_subject(row));
    }
    state_cursor_close(cursor);
    return digest;
}

static const char *judge_shard(const struct directory_shard *listed, const struct kv_shard *shard,
                               const struct kv_shard *first)
{
    struct key_span range = kv_shard_get_range(shard);
    size_t stray_count = 0;
    if (shard->shape->hold != KV_HOLD(UNSPECIFIED) || shard->shape->phase == KV_PHASE(FROZEN) ||
        !slice_equal(range.start, listed->range_start) ||
        !slice_equal(range.end, listed->range_end)) {
        return "does not serve the range that the catalog gives it";
    }
    if (digest_keys(shard, &stray_count) != digest_keys(first, &stray_count)) {
        return "has replicas with different keys";
    }
    return stray_count == 0 ? NULL : "keeps keys outside its range";
}

static const char *judge_group(struct sim *sim, const struct sim_node *node,
                               const struct directory_group *group)
{
    if (!group->plan_reached || group->reshaping.id != 0 || group->doubt != 0 || group->gap) {
        return "is still changing";
    }
    const struct directory_shard *listed = directory_get_shard(get_directory(node), group->id);
    const struct replica *first = find_replica(sim, group, 0);
    for (size_t i = 0; i < group->member_count; i++) {
        const struct replica *replica = find_replica(sim, group, i);
        if (!aftermath_is_member(node, group->members[i].node_id)) {
            return "has a member on a node that is shut out";
        }
        if (replica == NULL || replica->id != group->members[i].replica_id || !replica->opened ||
            !lineage_equal(replica->group->lineage, group->lineage) ||
            raft_get_config(replica->raft)->index != group->configuration_index) {
            return "has a member that is not as the catalog has it";
        }
        struct raft_status status = raft_get_status(replica->raft);
        if (status.leader_node_id == 0 || status.suspended ||
            status.last_index != replica->applied.entry.index ||
            replica->applied.entry.chain != first->applied.entry.chain) {
            return "has a member that has not caught up";
        }
        const char *what =
            listed != NULL ? judge_shard(listed, get_shard(replica), get_shard(first)) : NULL;
        if (what != NULL) {
            return what;
        }
    }
    return NULL;
}

static const char *judge_node(struct sim *sim, const struct sim_node *node, uint64_t *group_id)
{
    const struct directory *directory = get_directory(node);
    const struct directory_group *group = directory_next_group(directory, "");
    for (; group != NULL; group = directory_next_group(directory, group->name)) {
        const char *what = judge_group(sim, node, group);
        *group_id = group->id;
        if (what != NULL) {
            return what;
        }
    }
    for (size_t loop = 0; loop < node->loop_count; loop++) {
        for (const struct group *own = node->loops[loop].host->groups; own; own = own->hh.next) {
            group = directory_get_group(directory, own->id);
            *group_id = own->id;
            if (own->replica != NULL &&
                (group == NULL || directory_find_member(group, node->id) == NULL)) {
                return "keeps a replica that is no member";
            }
        }
    }
    return NULL;
}

static void await_agreement(struct sim *sim, const struct sim_node *witness, uint64_t limit_ms)
{
    for (uint64_t waited_ms = 0;; waited_ms += LOOK_EVERY_MS) {
        const char *what = NULL;
        uint64_t group_id = 0;
        const struct sim_node *node = sim->nodes;
        for (; what == NULL && node < sim->nodes + sim->machine_count; node++) {
            if (node->running && aftermath_is_member(witness, node->id)) {
                what = judge_node(sim, node, &group_id);
            }
        }
        if (what == NULL) {
            return;
        }
        SIM_REQUIRE(waited_ms < limit_ms, "n%" PRIu64 " g%" PRIu64 " %s, long after the recovery",
                    node[-1].id, group_id, what);
        sim_run_for(sim, LOOK_EVERY_MS);
    }
}

/* ---- The keys ---- */

static const struct kv_shard *get_first_shard(struct sim *sim, const struct directory_group *group)
{
    return get_shard(find_replica(sim, group, 0));
}

static const struct kv_shard *find_owner(struct sim *sim, const struct directory_keyspace *keyspace,
                                         struct slice key)
{
    const struct kv_shard *owner = NULL;
    size_t count = 0;
    for (size_t i = 0; i < keyspace->shard_count; i++) {
        const struct kv_shard *shard = get_first_shard(sim, keyspace->shards[i].group);
        count += kv_shard_owns(shard, key);
        owner = kv_shard_owns(shard, key) ? shard : owner;
    }
    SIM_REQUIRE(count == 1, "a key of keyspace '%s' has %zu owners", keyspace->name, count);
    return owner;
}

static bool is_in_gap(const struct directory_keyspace *keyspace, struct slice key)
{
    for (size_t i = 0; i < keyspace->source->n_breaks; i++) {
        const Flotilla__Disk__V1__HistoryBreak *broken = keyspace->source->breaks[i];
        if (broken->gap &&
            key_layout_is_within(&keyspace->layout, catalog_get_break_range(broken), key)) {
            return true;
        }
    }
    return false;
}

/* Only if the shard that had it was split since, by an adopted entry or in the catalog's map. */
static bool may_be_lost(const struct aftermath *aftermath, const struct relic *relic)
{
    const struct census *census = &aftermath->sim->census;
    VECTOR_FOREACH (group, &census->groups) {
        if (group->record != NULL && group->record->origin->parent_group_id == relic->group_id &&
            group->record->origin->id > relic->child_group_id) {
            return true;
        }
    }
    return false;
}

static void check_relic(const struct aftermath *aftermath,
                        const struct directory_keyspace *keyspace, const struct relic *relic)
{
    struct sim *sim = aftermath->sim;
    const struct kv_shard *owner = find_owner(sim, keyspace, relic->key);
    struct buffer row_key = {0};
    buffer_append_u8(&row_key, KV_TABLE_LATEST);
    buffer_append(&row_key, relic->key);
    struct slice row;
    struct kv_version version = {0};
    if (state_get(owner->context->state, buffer_slice(&row_key), &row)) {
        SIM_REQUIRE(kv_version_decode(row, &version), "a key's row is damaged");
    }
    buffer_free(&row_key);
    bool is_kept = kv_version_exists(&version)
                       ? version.place.revision >= relic->revision
                       : lineages_was_removed_after(sim, relic->key, relic->revision);
    SIM_REQUIRE(is_kept || (is_in_gap(keyspace, relic->key) && may_be_lost(aftermath, relic)),
                "g%" PRIu64 " lacks revision %" PRIu64 " of a key, which g%" PRIu64 " had applied",
                owner->context->group_id, relic->revision, relic->group_id);
}

static void check_revisions(struct sim *sim, const struct directory_keyspace *keyspace)
{
    VECTOR_FOREACH (told, &chronicle_get_keyspace(sim, keyspace->id)->keys) {
        const struct kv_shard *owner = find_owner(sim, keyspace, told->key);
        uint64_t revision = told->changes.items[told->changes.count - 1].revision;
        /* Only the wall clock can tell of a leap that no survivor has seen. */
        bool needs_clock =
            revision >= leap_past(0, 0) && sim->scenario.fault_weights[FAULT_CLOCK_JUMP] > 0;
        SIM_REQUIRE(owner->header.revision >= revision || needs_clock,
                    "g%" PRIu64 " will give out revision %" PRIu64 " of a key again",
                    owner->context->group_id, revision);
    }
}

void aftermath_require_order(struct aftermath *aftermath, const struct sim_node *witness,
                             uint64_t limit_ms)
{
    struct sim *sim = aftermath->sim;
    await_agreement(sim, witness, limit_ms);
    const struct directory *directory = get_directory(witness);
    const struct directory_keyspace *keyspace = directory_next_keyspace(directory, "");
    for (; keyspace != NULL; keyspace = directory_next_keyspace(directory, keyspace->name)) {
        SIM_REQUIRE(keyspace->unsettled_id == 0, "keyspace '%s' is not settled", keyspace->name);
        check_revisions(sim, keyspace);
        VECTOR_FOREACH (relic, &aftermath->relics) {
            if (relic->keyspace_id == keyspace->id) {
                check_relic(aftermath, keyspace, relic);
            }
        }
    }
}
