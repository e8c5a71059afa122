/* Runs seeded random requests on a shard and on a model that keeps a full copy of every revision.
 * A twin gets the same entries as a follower would, but is saved and reopened at other moments,
 * and must end with the same bytes. */
#include "base/alloc.h"
#include "tests/support/rng.h"
#include "tests/unit/machines/kv_support.h"

enum { SEEDS = 12, STEPS = 1200, KEYS = 8, LEASES = 3, MAX_REVISIONS = KEYS * STEPS };
enum { HISTORY_MS = 4000, MAX_TXN_OPERATIONS = 4 };

struct model_key {
    uint64_t value;
    uint64_t create_revision;
    uint64_t mod_revision;
    uint64_t version; /* Zero if the key is missing. */
    uint64_t lease;
    uint64_t due_ms;
};

struct snapshot {
    struct model_key keys[KEYS];
    uint64_t made_ms;
};

struct world {
    struct rng rng;
    struct shard *shard;
    struct shard *twin;
    struct snapshot now; /* With the changes of the request in progress. */
    bool changed;
    struct snapshot revisions[MAX_REVISIONS];
    uint64_t revision;
    uint64_t compacted;
    uint64_t lease_ttl_ms[LEASES + 1]; /* By id; zero if there is no such lease. */
    uint64_t lease_due_ms[LEASES + 1];
};

static uint64_t get_clock(const struct world *world)
{
    return world->shard->fixture->clock_ms;
}

static const char *name_key(struct world *world, size_t key)
{
    return numbered(world->shard, "k", key);
}

static const KvOutcome *ask(struct world *world, KvRequest *request)
{
    if (kv_request_writes(request)) {
        if (rng_chance(&world->rng, 20)) {
            request->request_id = field_of(
                world->shard, numbered(world->shard, "id", world->shard->fixture->applied.index));
            shard_ask(world->twin, request);
            shard_ask(world->shard, request);
        }
        shard_ask(world->twin, request);
    }
    return shard_ask(world->shard, request);
}

static void close_revision(struct world *world)
{
    if (world->changed) {
        world->now.made_ms = get_clock(world);
        world->revisions[++world->revision] = world->now;
        world->changed = false;
    }
}

static void remove_key(struct world *world, size_t key)
{
    world->changed = world->changed || world->now.keys[key].version > 0;
    world->now.keys[key] = (struct model_key){0};
}

static void end_lease(struct world *world, uint64_t lease)
{
    for (size_t key = 0; key < KEYS; key++) {
        if (world->now.keys[key].lease == lease) {
            remove_key(world, key);
        }
    }
    world->lease_ttl_ms[lease] = 0;
    close_revision(world);
}

/* An operation, and the keys that the model expects it to report. */
struct plan {
    KvOperation *operation;
    enum reason reason;
    struct snapshot seen;
    size_t first;
    size_t end;
    bool reverse;
};

static void plan_put(struct world *world, struct plan *plan)
{
    struct rng *rng = &world->rng;
    uint64_t value = rng_below(rng, 1000);
    uint64_t lease = rng_chance(rng, 25) ? rng_between(rng, 1, LEASES) : 0;
    uint64_t ttl_ms = lease == 0 && rng_chance(rng, 25) ? rng_between(rng, 1, 2000) : 0;
    plan->operation = op_put_timed(world->shard, name_key(world, plan->first), lease, ttl_ms);
    plan->operation->put->value = field_of(world->shard, numbered(world->shard, "v", value));
    plan->operation->put->return_previous = true;
    if (lease != 0 && world->lease_ttl_ms[lease] == 0) {
        plan->reason = REASON_NOT_FOUND;
        return;
    }
    struct model_key *key = &world->now.keys[plan->first];
    *key = (struct model_key){
        .value = value,
        .create_revision = key->version > 0 ? key->create_revision : world->revision + 1,
        .mod_revision = world->revision + 1,
        .version = key->version + 1,
        .lease = lease,
        .due_ms = ttl_ms == 0 ? 0 : get_clock(world) + ttl_ms,
    };
    world->changed = true;
}

static void plan_delete(struct world *world, struct plan *plan)
{
    const char *first = name_key(world, plan->first);
    if (rng_chance(&world->rng, 70)) {
        plan->operation = op_delete(world->shard, first);
        plan->operation->delete_key->return_previous = true;
    } else {
        plan->end = rng_between(&world->rng, plan->first, KEYS);
        plan->operation = op_delete_span(world->shard, first, name_key(world, plan->end));
        plan->operation->delete_span->return_previous = true;
    }
    for (size_t key = plan->first; key < plan->end; key++) {
        remove_key(world, key);
    }
}

static void plan_read(struct world *world, struct plan *plan)
{
    struct rng *rng = &world->rng;
    uint64_t revision = rng_chance(rng, 30)
                            ? 0
                            : rng_between(rng, MAX(world->compacted, 2) - 1, world->revision + 1);
    if (revision > world->revision) {
        plan->reason = REASON_PRECONDITION_FAILED;
    } else if (revision != 0) {
        plan->reason = revision < world->compacted ? REASON_COMPACTED : REASON_OK;
        plan->seen = world->revisions[revision];
    }
    if (rng_chance(rng, 50)) {
        plan->operation = op_get(world->shard, name_key(world, plan->first), revision);
        return;
    }
    plan->end = rng_between(rng, plan->first, KEYS);
    plan->reverse = rng_chance(rng, 50);
    plan->operation =
        op_scan(world->shard, name_key(world, plan->first), name_key(world, plan->end));
    plan->operation->scan->revision = revision;
    plan->operation->scan->reverse = plan->reverse;
}

static struct plan plan_operation(struct world *world)
{
    size_t key = rng_below(&world->rng, KEYS);
    struct plan plan = {.seen = world->now, .first = key, .end = key + 1};
    uint64_t choice = rng_below(&world->rng, 10);
    if (choice < 5) {
        plan_put(world, &plan);
    } else if (choice < 7) {
        plan_delete(world, &plan);
    } else {
        plan_read(world, &plan);
    }
    return plan;
}

static void check_result(struct world *world, const struct plan *plan, const KvResult *result)
{
    size_t count = 0;
    for (size_t i = plan->first; i < plan->end; i++) {
        size_t key = plan->reverse ? plan->end - 1 - (i - plan->first) : i;
        const struct model_key *expected = &plan->seen.keys[key];
        if (expected->version == 0) {
            continue;
        }
        assert_true(count < result->n_items);
        const KvItem *item = result->items[count++];
        assert_field_equal(item->key, name_key(world, key));
        assert_field_equal(item->value, numbered(world->shard, "v", expected->value));
        assert_int_equal(item->create_revision, expected->create_revision);
        assert_int_equal(item->mod_revision, expected->mod_revision);
        assert_int_equal(item->version, expected->version);
        assert_int_equal(item->lease, expected->lease);
    }
    assert_int_equal(result->n_items, count);
}

/* Sends the operations down whichever branch a random compare takes. */
static void add_compare(struct world *world, KvTxn *txn)
{
    size_t key = rng_below(&world->rng, KEYS);
    KvCompare *compare = KV_NEW(&world->shard->arena, compare);
    compare->key = field_of(world->shard, name_key(world, key));
    compare->accept_less = true;
    compare->operand_case = KV_OPERAND(MOD_REVISION);
    compare->mod_revision = rng_between(&world->rng, 0, world->revision + 1);
    txn->compares = ARENA_NEW(&world->shard->arena, KvCompare *);
    txn->compares[txn->n_compares++] = compare;
    if (world->revisions[world->revision].keys[key].mod_revision >= compare->mod_revision) {
        txn->else_operations = txn->then_operations;
        txn->n_else_operations = txn->n_then_operations;
        txn->n_then_operations = 0;
    }
}

static void run_operations(struct world *world)
{
    struct plan plans[MAX_TXN_OPERATIONS];
    KvOperation *operations[MAX_TXN_OPERATIONS];
    size_t count = rng_chance(&world->rng, 60) ? 1 : rng_between(&world->rng, 2, COUNT_OF(plans));
    enum reason reason = REASON_OK;
    for (size_t i = 0; i < count; i++) {
        plans[i] = plan_operation(world);
        operations[i] = plans[i].operation;
        reason = reason != REASON_OK ? reason : plans[i].reason;
    }
    KvRequest *request = count == 1 ? request_for(world->shard, operations[0])
                                    : request_txn(world->shard, operations, count);
    if (count != 1) {
        add_compare(world, request->txn);
    }
    const KvOutcome *outcome = ask(world, request);
    assert_int_equal(outcome->reason, reason);
    if (reason != REASON_OK) {
        world->now = world->revisions[world->revision];
        world->changed = false;
        return;
    }
    close_revision(world);
    assert_int_equal(outcome->revision, world->revision);
    assert_int_equal(outcome->n_results, count);
    for (size_t i = 0; i < count; i++) {
        check_result(world, &plans[i], outcome->results[i]);
    }
}

static void run_lease_request(struct world *world)
{
    uint64_t id = rng_between(&world->rng, 1, LEASES);
    bool exists = world->lease_ttl_ms[id] != 0;
    enum reason if_needed = exists ? REASON_OK : REASON_NOT_FOUND;
    uint64_t choice = rng_below(&world->rng, 6);
    if (choice == 0) {
        assert_int_equal(ask(world, request_revoke(world->shard, id))->reason, if_needed);
        end_lease(world, id);
    } else if (choice < 3) {
        assert_int_equal(ask(world, request_keep_alive(world->shard, id))->reason, if_needed);
        world->lease_due_ms[id] = get_clock(world) + world->lease_ttl_ms[id];
    } else {
        uint64_t ttl_ms = rng_between(&world->rng, 1, 5000);
        assert_int_equal(ask(world, request_grant(world->shard, id, ttl_ms))->reason,
                         exists ? REASON_ALREADY_EXISTS : REASON_OK);
        if (!exists) {
            world->lease_ttl_ms[id] = ttl_ms;
            world->lease_due_ms[id] = get_clock(world) + ttl_ms;
        }
    }
}

/* At equal times keys go before leases, and each in order. */
static bool expire_earliest(struct world *world)
{
    uint64_t earliest_ms = get_clock(world) + 1;
    size_t first_key = KEYS;
    uint64_t first_lease = 0;
    for (size_t key = 0; key < KEYS; key++) {
        if (world->now.keys[key].due_ms != 0 && world->now.keys[key].due_ms < earliest_ms) {
            earliest_ms = world->now.keys[key].due_ms;
            first_key = key;
        }
    }
    for (uint64_t id = 1; id <= LEASES; id++) {
        if (world->lease_ttl_ms[id] != 0 && world->lease_due_ms[id] < earliest_ms) {
            earliest_ms = world->lease_due_ms[id];
            first_lease = id;
        }
    }
    if (first_lease != 0) {
        end_lease(world, first_lease);
    } else if (first_key != KEYS) {
        remove_key(world, first_key);
        close_revision(world);
    }
    return earliest_ms <= get_clock(world);
}

static void pass_time(struct world *world, uint64_t elapsed_ms)
{
    size_t ticks = machine_fixture_pass_time(world->shard->fixture, elapsed_ms);
    assert_int_equal(machine_fixture_pass_time(world->twin->fixture, elapsed_ms), ticks);
    machine_fixture_tick(world->shard->fixture);
    machine_fixture_tick(world->twin->fixture);
    while (expire_earliest(world)) {
    }
    for (uint64_t revision = 2; revision <= world->revision; revision++) {
        if (world->revisions[revision].made_ms + HISTORY_MS <= get_clock(world)) {
            world->compacted = MAX(world->compacted, revision);
        }
    }
}

static void take_step(struct world *world)
{
    uint64_t choice = rng_below(&world->rng, 200);
    if (choice < 160) {
        run_operations(world);
    } else if (choice < 180) {
        run_lease_request(world);
    } else if (choice < 199) {
        pass_time(world, rng_below(&world->rng, 500));
    } else {
        uint64_t revision = rng_between(&world->rng, MAX(world->compacted, 1), world->revision);
        assert_int_equal(ask(world, request_compact(world->shard, revision))->oldest_revision,
                         revision);
        world->compacted = revision;
    }

    size_t key_count = 0;
    for (size_t key = 0; key < KEYS; key++) {
        key_count += world->now.keys[key].version > 0;
    }
    assert_int_equal(machine_fixture_summarize(world->shard->fixture).item_count, key_count);
    if (rng_chance(&world->rng, 10)) {
        machine_fixture_save(world->twin->fixture);
    }
    if (rng_chance(&world->rng, 10)) {
        machine_fixture_reopen(world->twin->fixture);
    }
    arena_reset(&world->shard->arena);
    arena_reset(&world->twin->arena);
}

static void run_seed(uint64_t seed)
{
    print_message("seed %u\n", (unsigned)seed);
    struct shard_options options = {.layout.no_split = true, .history_ms = HISTORY_MS};
    struct world *world = ALLOC(struct world);
    world->rng.state = seed;
    world->shard = shard_create(options);
    world->twin = shard_create(options);
    world->twin->fixture->wanted = false;
    world->revision = 1;
    for (size_t step = 1; step <= STEPS; step++) {
        take_step(world);
        if (step % (STEPS / 4) == 0) {
            assert_int_equal(machine_fixture_digest_state(world->shard->fixture).hash,
                             machine_fixture_digest_state(world->twin->fixture).hash);
        }
    }

    /* In the end only the keys and the two headers are left, and nothing is due. */
    pass_time(world, 2ULL * LIMIT_REQUEST_ID_WINDOW_MS);
    pass_time(world, HISTORY_MS);
    struct machine_summary summary = machine_fixture_summarize(world->shard->fixture);
    assert_true(summary.deadline_ms == MACHINE_NO_DEADLINE);
    assert_int_equal(machine_fixture_digest_state(world->shard->fixture).key_count,
                     summary.item_count + 2);
    shard_destroy(world->shard);
    shard_destroy(world->twin);
    free(world);
}

static void shard_agrees_with_the_model_however_it_is_saved(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        run_seed(seed);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shard_agrees_with_the_model_however_it_is_saved),
    };
    return cmocka_run_group_tests_name("kv_model", tests, NULL, NULL);
}
