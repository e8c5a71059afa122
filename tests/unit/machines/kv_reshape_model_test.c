/* Runs seeded random requests on a keyspace whose shards split and merge step by step, and holds it
 * against one model that knows nothing of shards. Steps are repeated or come late, and requests are
 * retried long after. Each shard has a twin that gets the same entries, but is reopened at other
 * moments and filled from a later cut, and must have the same bytes. */
#include <stdio.h>

#include "base/alloc.h"
#include "base/vector.h"
#include "groups/machines/kv/kv_shard.h"
#include "tests/support/rng.h"
#include "tests/unit/machines/reshape_support.h"

enum { SEEDS = 8, STEPS = 1000, UNITS = 8, UNIT_KEYS = 3, KEYS = UNITS * UNIT_KEYS };
enum { HISTORY_MS = 3000, MAX_TTL_MS = 3000 };

struct model_key {
    uint64_t value;
    uint64_t create_revision;
    uint64_t mod_revision; /* Kept after a deletion. */
    uint64_t version;      /* Zero if the key is missing. */
    uint64_t lease;
    uint64_t due_ms;
};

struct model_lease {
    uint64_t id; /* Zero if the unit has none. */
    uint64_t ttl_ms;
    uint64_t due_ms;
};

struct pair {
    struct shard *shard;
    struct shard *twin;
    bool live;
};

struct sent_step {
    struct pair *pair;
    KvReshape *step;
};

struct sent_request {
    KvRequest *request;
    struct slice outcome;
};

struct sent_deletion {
    struct key_span keys;
    const char *id;
    uint64_t count;
};

enum stage { IDLE, HANDED_OVER, INHERITED, RELEASED, FROZEN, DECIDED };

struct world {
    struct rng rng;
    struct shard_options options;
    struct shard *scribe; /* Only its arena is used, for what must last. */
    uint64_t now_ms;
    struct model_key keys[KEYS];
    struct model_lease leases[UNITS];
    VECTOR(struct pair *) pairs;
    VECTOR(struct sent_step) steps;
    VECTOR(struct sent_request) requests;
    VECTOR(struct sent_deletion) deletions;

    uint64_t reshaping_id; /* Also the child's group id. */
    enum stage stage;
    struct pair *giver; /* The parent or the donor. */
    struct pair *taker;
    size_t split_count;
    size_t merge_count;
};

static const char *name_key(struct world *world, size_t key)
{
    char text[48];
    snprintf(text, sizeof text, "%02zu/%zu", key / UNIT_KEYS, key % UNIT_KEYS);
    return arena_string(&world->scribe->arena, text);
}

static struct slice name_unit(struct world *world, size_t unit)
{
    return key_layout_get_unit(&world->options.layout,
                               slice_from_text(name_key(world, unit * UNIT_KEYS)));
}

static struct pair *add_pair(struct world *world)
{
    struct pair *pair = ALLOC(struct pair);
    *pair =
        (struct pair){.shard = shard_create(world->options), .twin = shard_create(world->options)};
    pair->twin->fixture->wanted = false;
    VECTOR_PUSH(&world->pairs, pair);
    return pair;
}

static void assert_twins_equal(const struct pair *pair)
{
    assert_int_equal(machine_fixture_digest_state(pair->shard->fixture).hash,
                     machine_fixture_digest_state(pair->twin->fixture).hash);
}

/* Asks every shard that there ever was. NULL while the unit is on its way. */
static struct pair *find_owner(struct world *world, size_t unit)
{
    struct pair *owner = NULL;
    VECTOR_FOREACH (pair, &world->pairs) {
        struct shard *shard = (*pair)->shard;
        if ((*pair)->live &&
            shard_run(shard, op_get(shard, name_key(world, unit * UNIT_KEYS), 0))->reason !=
                REASON_STALE_ROUTE) {
            assert_null(owner);
            owner = *pair;
        }
    }
    assert_true(owner != NULL || world->stage != IDLE);
    return owner;
}

static const KvOutcome *ask(struct pair *pair, KvRequest *request)
{
    shard_ask(pair->twin, request);
    return shard_ask(pair->shard, request);
}

/* ---- Requests ---- */

static struct slice pack_outcome(struct world *world, KvOutcome outcome)
{
    outcome.first_term = outcome.first_index = 0;
    return message_pack(&outcome.base, &world->scribe->arena);
}

static const KvOutcome *ask_for_unit(struct world *world, size_t unit, KvRequest *request)
{
    request->unit = slice_to_field(name_unit(world, unit));
    if (rng_chance(&world->rng, 70)) {
        return ask(find_owner(world, unit), request);
    }
    request->request_id =
        field_of(world->scribe, numbered(world->scribe, "id", world->requests.count));
    const KvOutcome *outcome = ask(find_owner(world, unit), request);
    VECTOR_PUSH(&world->requests, (struct sent_request){request, pack_outcome(world, *outcome)});
    return outcome;
}

static void retry_request(struct world *world)
{
    const struct sent_request *sent =
        &world->requests.items[rng_below(&world->rng, world->requests.count)];
    VECTOR_FOREACH (pair, &world->pairs) {
        const KvOutcome *outcome = (*pair)->live ? ask(*pair, sent->request) : NULL;
        if (outcome != NULL && outcome->reason != REASON_STALE_ROUTE) {
            assert_slice_equal(pack_outcome(world, *outcome), sent->outcome);
            assert_true(outcome->first_index < (*pair)->shard->fixture->applied.index);
        }
    }
}

static void remove_key(struct world *world, size_t key)
{
    world->keys[key] = (struct model_key){.mod_revision = world->keys[key].mod_revision};
}

static void put_key(struct world *world, size_t key)
{
    struct rng *rng = &world->rng;
    size_t unit = key / UNIT_KEYS;
    uint64_t value = rng_below(rng, 1000);
    uint64_t lease = rng_chance(rng, 30) ? world->leases[unit].id : 0;
    uint64_t ttl_ms = lease == 0 && rng_chance(rng, 25) ? rng_between(rng, 1, MAX_TTL_MS) : 0;
    KvOperation *put = op_put_timed(world->scribe, name_key(world, key), lease, ttl_ms);
    put->put->value = field_of(world->scribe, numbered(world->scribe, "v", value));
    const KvOutcome *outcome = ask_for_unit(world, unit, request_for(world->scribe, put));
    struct model_key *model = &world->keys[key];
    assert_int_equal(outcome->reason, REASON_OK);
    assert_true(outcome->revision > model->mod_revision);
    *model = (struct model_key){
        .value = value,
        .create_revision = model->version > 0 ? model->create_revision : outcome->revision,
        .mod_revision = outcome->revision,
        .version = model->version + 1,
        .lease = lease,
        .due_ms = ttl_ms == 0 ? 0 : world->now_ms + ttl_ms,
    };
}

static void delete_key(struct world *world, size_t key)
{
    KvRequest *request = request_for(world->scribe, op_delete(world->scribe, name_key(world, key)));
    const KvOutcome *outcome = ask_for_unit(world, key / UNIT_KEYS, request);
    assert_int_equal(outcome->results[0]->count, world->keys[key].version > 0);
    world->keys[key] = (struct model_key){.mod_revision = outcome->revision};
}

static size_t end_lease(struct world *world, size_t unit)
{
    size_t count = 0;
    for (size_t key = unit * UNIT_KEYS; key < (unit + 1) * UNIT_KEYS; key++) {
        if (world->keys[key].lease != 0) {
            remove_key(world, key);
            count++;
        }
    }
    world->leases[unit].id = 0;
    return count;
}

static void use_lease(struct world *world, size_t unit)
{
    struct model_lease *lease = &world->leases[unit];
    struct shard *scribe = world->scribe;
    if (lease->id == 0) {
        lease->ttl_ms = rng_between(&world->rng, 1, MAX_TTL_MS);
        lease->id = ask_for_unit(world, unit, request_grant(scribe, 0, lease->ttl_ms))->lease->id;
    } else if (rng_chance(&world->rng, 80)) {
        const KvOutcome *outcome = ask_for_unit(world, unit, request_keep_alive(scribe, lease->id));
        assert_int_equal(outcome->lease->ttl_ms, lease->ttl_ms);
    } else {
        const KvOutcome *outcome = ask_for_unit(world, unit, request_revoke(scribe, lease->id));
        assert_int_equal(outcome->results[0]->count, end_lease(world, unit));
    }
    lease->due_ms = world->now_ms + lease->ttl_ms;
}

/* The shard's part of these keys. */
static KvSpan *make_piece(struct world *world, struct shard *shard, struct key_span keys)
{
    KvSpan *span = KV_NEW(&shard->arena, span);
    struct key_span range = shard_get_range(shard);
    if (world->options.layout.hashed) {
        span->hash_start = slice_to_field(range.start);
        span->hash_end = slice_to_field(range.end);
    } else {
        keys = key_span_intersect(keys, range);
    }
    span->start = slice_to_field(keys.start);
    span->end = slice_to_field(keys.end);
    return span;
}

static bool serves(const struct pair *pair)
{
    return pair->live && shard_describe(pair->shard)->phase != KV_PHASE(FROZEN);
}

static uint64_t delete_everywhere(struct world *world, const struct sent_deletion *deletion)
{
    uint64_t count = 0;
    VECTOR_FOREACH (pair, &world->pairs) {
        if (serves(*pair)) {
            struct shard *shard = (*pair)->shard;
            KvRequest *request = request_for(shard, op_delete_span(shard, "", ""));
            request->request_id = field_of(shard, deletion->id);
            request->operation->delete_span->span = make_piece(world, shard, deletion->keys);
            request->operation->delete_span->return_previous = true;
            const KvResult *result = ask(*pair, request)->results[0];
            assert_int_equal(result->n_items, result->count);
            count += result->count;
        }
    }
    return count;
}

static void delete_range(struct world *world)
{
    struct rng *rng = &world->rng;
    if (world->deletions.count > 0 && rng_chance(rng, 70)) {
        const struct sent_deletion *sent =
            &world->deletions.items[rng_below(rng, world->deletions.count)];
        assert_int_equal(delete_everywhere(world, sent), sent->count);
        return;
    }
    size_t first = rng_below(rng, KEYS);
    size_t end = rng_between(rng, first, KEYS);
    struct sent_deletion deletion = {
        .keys = {slice_from_text(name_key(world, first)), slice_from_text(name_key(world, end))},
        .id = numbered(world->scribe, "range", world->deletions.count)};
    for (size_t key = first; key < end; key++) {
        deletion.count += world->keys[key].version > 0;
        remove_key(world, key);
    }
    assert_int_equal(delete_everywhere(world, &deletion), deletion.count);
    VECTOR_PUSH(&world->deletions, deletion);
}

/* ---- Time and checks ---- */

/* Things may end late, so the model follows the shard in that, but never before their time. */
static void follow_expiry(struct world *world, size_t unit, struct shard *shard)
{
    const struct model_lease *lease = &world->leases[unit];
    if (lease->id != 0 && lease->due_ms <= world->now_ms) {
        KvRequest *request = KV_NEW(&shard->arena, request);
        request->unit = slice_to_field(name_unit(world, unit));
        request->action_case = KV_ACTION(GET_LEASE);
        request->get_lease = KV_NEW(&shard->arena, get_lease);
        request->get_lease->id = lease->id;
        if (shard_ask(shard, request)->reason == REASON_NOT_FOUND) {
            end_lease(world, unit);
        }
    }
    for (size_t key = unit * UNIT_KEYS; key < (unit + 1) * UNIT_KEYS; key++) {
        uint64_t due_ms = world->keys[key].due_ms;
        if (due_ms != 0 && due_ms <= world->now_ms &&
            shard_get(shard, name_key(world, key), 0) == NULL) {
            remove_key(world, key);
        }
    }
}

static void pass_time(struct world *world, uint64_t elapsed_ms)
{
    world->now_ms += elapsed_ms;
    VECTOR_FOREACH (pair, &world->pairs) {
        if ((*pair)->live) {
            assert_int_equal(machine_fixture_pass_time((*pair)->shard->fixture, elapsed_ms),
                             machine_fixture_pass_time((*pair)->twin->fixture, elapsed_ms));
        }
    }
    for (size_t unit = 0; unit < UNITS; unit++) {
        const struct pair *owner = find_owner(world, unit);
        if (owner != NULL) {
            follow_expiry(world, unit, owner->shard);
        }
    }
}

static void check_item(struct world *world, size_t key, const KvItem *item)
{
    const struct model_key *expected = &world->keys[key];
    assert_field_equal(item->key, name_key(world, key));
    assert_field_equal(item->value, numbered(world->scribe, "v", expected->value));
    assert_int_equal(item->create_revision, expected->create_revision);
    assert_int_equal(item->mod_revision, expected->mod_revision);
    assert_int_equal(item->version, expected->version);
    assert_int_equal(item->lease, expected->lease);
}

static void check_shard(struct world *world, struct shard *shard)
{
    KvOperation *scan = op_scan(shard, "", "");
    scan->scan->span = make_piece(world, shard, (struct key_span){0});
    const KvResult *listed = shard_do(shard, scan);
    struct key_span range = shard_get_range(shard);
    size_t count = 0;
    for (size_t key = 0; key < KEYS; key++) {
        if (world->keys[key].version > 0 &&
            key_layout_is_within(&world->options.layout, range,
                                 slice_from_text(name_key(world, key)))) {
            assert_true(count < listed->n_items);
            check_item(world, key, listed->items[count++]);
        }
    }
    assert_int_equal(listed->n_items, count);
    scan->scan->count_only = true;
    assert_int_equal(shard_do(shard, scan)->count, count);

    /* An earlier revision is given up, or else holds nothing newer. */
    scan->scan->count_only = false;
    scan->scan->revision = listed->revision - rng_below(&world->rng, MIN(listed->revision, 10));
    const KvOutcome *earlier = shard_run(shard, scan);
    assert_true(earlier->reason == REASON_OK || earlier->reason == REASON_COMPACTED);
    for (size_t i = 0; earlier->reason == REASON_OK && i < earlier->results[0]->n_items; i++) {
        assert_true(earlier->results[0]->items[i]->mod_revision <= scan->scan->revision);
    }
}

/* ---- Reshaping ---- */

static const KvShape *send_step(struct world *world, struct pair *pair, const KvReshape *step)
{
    struct arena *arena = &world->scribe->arena;
    KvReshape *kept =
        message_unpack(step->base.descriptor, message_pack(&step->base, arena), arena);
    VECTOR_PUSH(&world->steps, (struct sent_step){pair, kept});
    shard_reshape(pair->twin, kept);
    return shard_reshape(pair->shard, kept)->shape;
}

static void send_old_step(struct world *world)
{
    struct sent_step sent = world->steps.items[rng_below(&world->rng, world->steps.count)];
    uint64_t hash = machine_fixture_digest_state(sent.pair->shard->fixture).hash;
    send_step(world, sent.pair, sent.step);
    assert_int_equal(machine_fixture_digest_state(sent.pair->shard->fixture).hash, hash);
}

static void begin_split(struct world *world, struct pair *parent, struct slice at)
{
    world->giver = parent;
    world->taker = add_pair(world);
    uint64_t id = ++world->reshaping_id;
    assert_int_equal(shard_inherit(world->taker->shard, id, parent->shard),
                     MACHINE_INHERITANCE_TOO_EARLY);
    send_step(world, parent, step_split(parent->shard, id, at, id));
    assert_int_equal(shard_inherit(world->taker->shard, id, parent->shard),
                     MACHINE_INHERITANCE_DONE);
    world->stage = HANDED_OVER;
    world->split_count++;
}

static void begin_merge(struct world *world, struct pair *upper)
{
    struct slice bound = shard_get_range(upper->shard).start;
    VECTOR_FOREACH (lower, &world->pairs) {
        if (serves(*lower) && slice_equal(shard_get_range((*lower)->shard).end, bound)) {
            bool downwards = rng_chance(&world->rng, 50);
            world->giver = downwards ? upper : *lower;
            world->taker = downwards ? *lower : upper;
        }
    }
    send_step(world, world->giver, step_of(world->scribe, ++world->reshaping_id, KV_STEP(FREEZE)));
    world->stage = FROZEN;
}

static void begin_reshaping(struct world *world)
{
    size_t unit = rng_below(&world->rng, UNITS);
    struct pair *pair = find_owner(world, unit);
    struct unit_hash hash;
    struct slice at = key_layout_get_locator(&world->options.layout, name_unit(world, unit), &hash);
    struct slice start = shard_get_range(pair->shard).start;
    if (slice_equal(start, at) || (start.size > 0 && rng_chance(&world->rng, 30))) {
        begin_merge(world, pair);
    } else {
        begin_split(world, pair, at);
    }
}

/* Whichever of Absorb and Abort comes first decides. */
static void decide_merge(struct world *world)
{
    KvReshape *absorb = step_absorb(world->taker->shard, world->giver->shard, NULL);
    KvReshape *abort = step_of(world->scribe, world->reshaping_id, KV_STEP(ABORT));
    bool aborts = rng_chance(&world->rng, 25);
    send_step(world, world->taker, aborts ? abort : absorb);
    const KvShape *shape = send_step(world, world->taker, aborts ? absorb : abort);
    assert_int_equal(shape->phase, aborts ? KV_PHASE(ABORTED) : KV_PHASE(DONE));
    world->stage = aborts ? DECIDED : IDLE;
    world->merge_count += !aborts;
}

static void go_on_reshaping(struct world *world)
{
    uint64_t id = world->reshaping_id;
    switch (world->stage) {
    case IDLE:
        begin_reshaping(world);
        break;
    case HANDED_OVER:
        assert_int_equal(shard_inherit(world->taker->twin, id, world->giver->twin),
                         MACHINE_INHERITANCE_DONE);
        assert_twins_equal(world->taker);
        world->taker->live = true;
        world->stage = INHERITED;
        break;
    case INHERITED:
        send_step(world, world->giver, step_of(world->scribe, id, KV_STEP(RELEASE)));
        world->stage = RELEASED;
        break;
    case RELEASED:
        pass_time(world, 0);
        assert_int_equal(shard_describe(world->giver->shard)->phase, KV_PHASE(DONE));
        world->stage = IDLE;
        break;
    case FROZEN:
        decide_merge(world);
        break;
    case DECIDED:
        send_step(world, world->giver, step_of(world->scribe, id, KV_STEP(THAW)));
        world->stage = IDLE;
        break;
    }
}

/* ---- The run ---- */

static void act(struct world *world)
{
    uint64_t choice = rng_below(&world->rng, 100);
    size_t key = rng_below(&world->rng, KEYS);
    bool owned = find_owner(world, key / UNIT_KEYS) != NULL;
    bool all_owned = world->stage == IDLE || world->stage == INHERITED || world->stage == RELEASED;
    if (choice < 45 && owned) {
        put_key(world, key);
    } else if (choice < 55 && owned) {
        delete_key(world, key);
    } else if (choice < 63 && owned) {
        use_lease(world, key / UNIT_KEYS);
    } else if (choice < 68 && all_owned) {
        delete_range(world);
    } else if (choice < 76 && world->requests.count > 0) {
        retry_request(world);
    } else if (choice < 80 && world->steps.count > 0) {
        send_old_step(world);
    } else if (choice < 90) {
        pass_time(world, rng_below(&world->rng, 500));
    } else {
        go_on_reshaping(world);
    }
}

static void take_step(struct world *world)
{
    act(world);
    VECTOR_FOREACH (pair, &world->pairs) {
        if (rng_chance(&world->rng, 20) && serves(*pair)) {
            check_shard(world, (*pair)->shard);
        }
        if (rng_chance(&world->rng, 5) && (*pair)->live) {
            machine_fixture_reopen((*pair)->twin->fixture);
        }
        arena_reset(&(*pair)->shard->arena);
        arena_reset(&(*pair)->twin->arena);
    }
}

/* All that could end has: only lasting keys and up to three rows of counters are left. */
static void check_the_end(struct world *world)
{
    while (world->stage != IDLE) {
        go_on_reshaping(world);
    }
    pass_time(world, 2ULL * LIMIT_REQUEST_ID_WINDOW_MS);
    pass_time(world, 2ULL * HISTORY_MS);
    size_t key_count = 0;
    for (size_t key = 0; key < KEYS; key++) {
        assert_int_equal(world->keys[key].due_ms + world->keys[key].lease, 0);
        key_count += world->keys[key].version > 0;
    }
    VECTOR_FOREACH (pair, &world->pairs) {
        assert_twins_equal(*pair);
        struct machine_fixture *fixture = (*pair)->shard->fixture;
        struct machine_summary summary = machine_fixture_summarize(fixture);
        assert_true(summary.deadline_ms == MACHINE_NO_DEADLINE);
        if (serves(*pair)) {
            check_shard(world, (*pair)->shard);
            size_t row_count = machine_fixture_digest_state(fixture).key_count;
            size_t arrival_count = ((struct kv_shard *)fixture->machine)->header.arrival_count;
            assert_in_range(row_count - summary.item_count - arrival_count, 2, 3);
            assert_int_equal(summary.item_bytes, summary.item_count * strlen("00/0v000000"));
            key_count -= summary.item_count;
        }
    }
    assert_int_equal(key_count, 0);
}

static void run_seed(uint64_t seed)
{
    print_message("seed %u\n", (unsigned)seed);
    struct world world = {
        .rng.state = seed,
        .options = {.layout = {.hashed = seed % 2 == 0, .unit_depth = 1}, .history_ms = HISTORY_MS},
        .scribe = shard_create_plain(),
    };
    add_pair(&world)->live = true;
    for (size_t step = 0; step < STEPS; step++) {
        take_step(&world);
    }
    check_the_end(&world);
    assert_true(world.split_count > 3 && world.merge_count > 3);

    VECTOR_FOREACH (pair, &world.pairs) {
        shard_destroy((*pair)->shard);
        shard_destroy((*pair)->twin);
        free(*pair);
    }
    shard_destroy(world.scribe);
    VECTOR_FREE(&world.pairs);
    VECTOR_FREE(&world.steps);
    VECTOR_FREE(&world.requests);
    VECTOR_FREE(&world.deletions);
}

static void keyspace_agrees_with_the_model_however_it_is_reshaped(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        run_seed(seed);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keyspace_agrees_with_the_model_however_it_is_reshaped),
    };
    return cmocka_run_group_tests_name("kv_reshape_model", tests, NULL, NULL);
}
