/* Runs seeded random writes on a keyspace, copies it through the feed's queries to a mirror, and
 * that to a second mirror. All three split and merge as they please. The model is each key's
 * versions as plain reads saw them: the feed must tell just those, and the mirror must hold those
 * at its marks.
 * MODEL_SEEDS in the environment sets how many seeds are run. */
#include <stdio.h>

#include "groups/machines/kv/kv_feed_rows.h"
#include "tests/unit/machines/reshape_support.h"
#include "tests/unit/machines/set_copier.h"

enum { SEEDS = 8, STEPS = 600, UNITS = 6, UNIT_KEYS = 3, KEYS = UNITS * UNIT_KEYS };
enum { HISTORY_MS = 3000, MAX_STEP_MS = 400, MAX_TTL_MS = 2000, MAX_SHARDS = 40 };

struct model_change {
    uint64_t revision;
    const KvItem *item; /* NULL for a deletion. */
    uint64_t clock_ms;
    uint64_t ttl_ms;
};

static struct world {
    struct rng rng;
    bool forgets;
    uint64_t clock_ms;
    struct shard_set original;
    struct shard_set mirror;
    struct shard_set second_mirror;
    struct set_copier copier;
    struct set_copier second_copier;
    char keys[KEYS][8];
    VECTOR(struct model_change) changes[KEYS];
    uint64_t ttls_ms[KEYS]; /* Of the last put. */
    uint64_t leases[UNITS];
} world;

static struct slice locate_key(size_t key, struct unit_hash *hash)
{
    return key_layout_get_locator(&world.original.options.layout, slice_from_text(world.keys[key]),
                                  hash);
}

static bool is_within(struct key_span range, size_t key)
{
    struct unit_hash hash;
    return key_span_contains(range, locate_key(key, &hash));
}

/* ---- The model ---- */

static struct model_change find_change(size_t key, uint64_t revision)
{
    for (size_t i = world.changes[key].count; i-- > 0;) {
        if (world.changes[key].items[i].revision <= revision) {
            return world.changes[key].items[i];
        }
    }
    return (struct model_change){0};
}

static void observe_key(struct shard *shard, size_t key)
{
    const KvItem *known = find_change(key, UINT64_MAX).item;
    const KvResult *result = shard_do(shard, op_get(shard, world.keys[key], 0));
    struct model_change change = {.revision = result->revision, .clock_ms = world.clock_ms};
    if (result->n_items > 0 &&
        (known == NULL || known->mod_revision != result->items[0]->mod_revision)) {
        change.item = result->items[0];
        change.revision = change.item->mod_revision;
        change.ttl_ms = world.ttls_ms[key];
        VECTOR_PUSH(&world.changes[key], change);
    } else if (result->n_items == 0 && known != NULL) {
        while (shard_get(shard, world.keys[key], change.revision - 1) == NULL) {
            change.revision--;
        }
        VECTOR_PUSH(&world.changes[key], change);
    }
}

static void observe_unit(size_t unit)
{
    struct shard *shard = shard_set_find_key(&world.original, world.keys[unit * UNIT_KEYS]);
    for (size_t key = unit * UNIT_KEYS; key < (unit + 1) * UNIT_KEYS; key++) {
        observe_key(shard, key);
    }
}

#define ASSERT_SAME_VERSION(actual, expected)                                         \
    do {                                                                              \
        assert_int_equal((actual) != NULL, (expected) != NULL);                       \
        if ((actual) != NULL && (expected) != NULL) {                                 \
            assert_slice_equal(slice_from_field((actual)->value),                     \
                               slice_from_field((expected)->value));                  \
            assert_int_equal((actual)->create_revision, (expected)->create_revision); \
            assert_int_equal((actual)->mod_revision, (expected)->mod_revision);       \
            assert_int_equal((actual)->version, (expected)->version);                 \
            assert_int_equal((actual)->lease, (expected)->lease);                     \
        }                                                                             \
    } while (0)

/* ---- What the feed tells ---- */

static void check_version(const Flotilla__V1__KeyVersion *actual, const KvItem *expected)
{
    ASSERT_SAME_VERSION(actual, expected);
}

static size_t find_row(const struct copied_run *run, size_t key, size_t row)
{
    while (row < run->rows.count && !slice_equal(slice_from_field(run->rows.items[row]->key),
                                                 slice_from_text(world.keys[key]))) {
        row++;
    }
    return row;
}

/* Both return how many rows they expect. */
static size_t check_history(const struct copied_run *run, size_t key)
{
    size_t count = 0;
    size_t next_row = 0;
    VECTOR_FOREACH (change, &world.changes[key]) {
        if (change->revision <= run->after_revision || change->revision > run->revision) {
            continue;
        }
        next_row = find_row(run, key, next_row);
        assert_true(next_row < run->rows.count);
        const KvCopiedChange *row = run->rows.items[next_row++];
        assert_int_equal(row->revision, change->revision);
        assert_int_equal(row->time_ms, MACHINE_FIXTURE_WALL_MS + change->clock_ms);
        assert_int_equal(row->timeline_ms, change->clock_ms);
        assert_int_equal(row->ttl_ms, change->ttl_ms);
        check_version(row->current, change->item);
        check_version(row->previous, run->query->changes->previous_values
                                         ? find_change(key, change->revision - 1).item
                                         : NULL);
        count++;
    }
    return count;
}

static size_t check_cut(const struct copied_run *run, size_t key)
{
    const KvItem *expected = find_change(key, run->revision).item;
    size_t row = find_row(run, key, 0);
    check_version(row < run->rows.count ? run->rows.items[row]->current : NULL, expected);
    return expected != NULL;
}

static void check_run(const struct copied_run *run)
{
    size_t count = 0;
    for (size_t key = 0; key < KEYS; key++) {
        if (is_within(kv_feed_get_range(run->query), key)) {
            count += run->after_revision == 0 ? check_cut(run, key) : check_history(run, key);
        }
    }
    assert_int_equal(run->rows.count, count);
}

/* A key's changes from that time on, and no others, follow the revision that is found. */
static void check_locate(size_t key, uint64_t clock_ms)
{
    struct shard *shard = shard_set_find_key(&world.original, world.keys[key]);
    struct key_span range = shard_get_range(shard);
    KvFeedQuery *query = query_locate(shard, range, MACHINE_FIXTURE_WALL_MS + clock_ms);
    const KvFeedReply *reply = NULL;
    while ((reply = shard_feed(shard, query)) != NULL) {
        const KvReferral *referral = reply->referral;
        range.end = slice_from_field(referral != NULL ? referral->range_end : reply->range_end);
        if (!is_within(range, key)) {
            query->range_start = slice_to_field(range.end);
            range.start = range.end;
        } else if (referral != NULL) {
            shard = shard_set_find_referred(&world.original, shard, referral);
            query->range_end = referral->range_end;
            query->last_revision = referral->last_revision;
        } else {
            VECTOR_FOREACH (change, &world.changes[key]) {
                assert_int_equal(change->revision > reply->revision, change->clock_ms >= clock_ms);
            }
            return;
        }
    }
    assert_int_equal(shard_get_reason(shard), REASON_COMPACTED);
    assert_true(world.forgets);
}

/* ---- What the mirrors hold ---- */

static void check_item(const KvItem *actual, const KvItem *expected)
{
    ASSERT_SAME_VERSION(actual, expected);
}

static void check_mirror_unit(size_t unit)
{
    struct unit_hash hash;
    struct slice sort_key = locate_key(unit * UNIT_KEYS, &hash);
    struct shard *shard = shard_set_find(&world.mirror, sort_key);
    const KvMode *mode = shard_get_mode(shard);
    uint64_t revision = kv_marks_find(kv_mode_get_marks(mode), sort_key)->revision;
    for (size_t key = unit * UNIT_KEYS; key < (unit + 1) * UNIT_KEYS; key++) {
        if (kv_mode_is_loading(mode)) {
            assert_int_equal(shard_run(shard, op_get(shard, world.keys[key], 0))->reason,
                             REASON_PRECONDITION_FAILED);
        } else {
            check_item(shard_get(shard, world.keys[key], 0), find_change(key, revision).item);
        }
    }
}

/* It has all, takes writes at later revisions, and in the end has no key that had a ttl. */
static void check_promoted(struct shard_set *set)
{
    SHARD_SET_FOREACH (shard, set) {
        assert_non_null(shard_control(shard, CONTROL_OF(shard, PROMOTE, 0)));
    }
    for (size_t key = 0; key < KEYS; key++) {
        check_item(shard_get(shard_set_find_key(set, world.keys[key]), world.keys[key], 0),
                   find_change(key, UINT64_MAX).item);
    }
    shard_set_pass_time(set, 0);
    shard_set_pass_time(set, (uint64_t)2 * MAX_TTL_MS);
    for (size_t key = 0; key < KEYS; key++) {
        struct shard *shard = shard_set_find_key(set, world.keys[key]);
        struct model_change last = find_change(key, UINT64_MAX);
        check_item(shard_get(shard, world.keys[key], 0), last.ttl_ms == 0 ? last.item : NULL);
        assert_true(shard_do(shard, op_put(shard, world.keys[key], "own"))->revision >
                    last.revision);
    }
}

/* ---- What happens ---- */

static KvOperation *make_write(struct shard *shard, size_t key)
{
    struct rng *rng = &world.rng;
    if (rng_chance(rng, 25)) {
        return op_delete(shard, world.keys[key]);
    }
    uint64_t lease = rng_chance(rng, 25) ? world.leases[key / UNIT_KEYS] : 0;
    uint64_t ttl_ms = lease == 0 && rng_chance(rng, 20) ? rng_between(rng, 1, MAX_TTL_MS) : 0;
    world.ttls_ms[key] = lease != 0 ? MAX_TTL_MS : ttl_ms;
    KvOperation *put = op_put_timed(shard, world.keys[key], lease, ttl_ms);
    put->put->value = field_of(shard, filler(shard, rng_below(rng, 40)));
    return put;
}

static void write_unit(size_t unit)
{
    struct shard *shard = shard_set_find_key(&world.original, world.keys[unit * UNIT_KEYS]);
    KvOperation *operations[UNIT_KEYS];
    size_t count = 0;
    for (size_t key = unit * UNIT_KEYS; key < (unit + 1) * UNIT_KEYS; key++) {
        if (rng_chance(&world.rng, 60)) {
            operations[count++] = make_write(shard, key);
        }
    }
    if (shard_ask(shard, request_txn(shard, operations, count))->reason == REASON_NOT_FOUND ||
        world.leases[unit] == 0) {
        KvRequest *grant = request_grant(shard, 0, MAX_TTL_MS);
        grant->unit = slice_to_field(key_layout_get_unit(
            &world.original.options.layout, slice_from_text(world.keys[unit * UNIT_KEYS])));
        world.leases[unit] = shard_ask(shard, grant)->lease->id;
    }
    observe_unit(unit);
}

static void pass_time(struct shard_set *set, uint64_t elapsed_ms)
{
    shard_set_pass_time(set, elapsed_ms);
    for (size_t unit = 0; set == &world.original && unit < UNITS; unit++) {
        observe_unit(unit);
    }
}

static void reshape(struct shard_set *set, size_t unit)
{
    pass_time(set, 0); /* The tick that ends an earlier split may expire keys too. */
    struct unit_hash hash;
    struct slice at = locate_key(unit * UNIT_KEYS, &hash);
    at = set->options.layout.hashed ? at : key_layout_get_unit(&set->options.layout, at);
    struct shard *shard = shard_set_find(set, at);
    struct shard *next = shard_set_get_next(set, shard);
    if (next != NULL && rng_chance(&world.rng, 60)) {
        bool upwards = rng_chance(&world.rng, 50);
        assert_true(shard_set_merge(set, upwards ? shard : next, upwards ? next : shard));
    } else if (!slice_equal(at, shard_get_range(shard).start) && set->members.count < MAX_SHARDS) {
        shard_set_split(set, at);
    }
}

static void compact(size_t unit)
{
    struct shard *shard = shard_set_find_key(&world.original, world.keys[unit * UNIT_KEYS]);
    uint64_t revision = shard_control(shard, CONTROL_OF(shard, DESCRIBE, 0))->revision;
    shard_ask(shard, request_compact(shard, rng_between(&world.rng, revision / 2, revision)));
}

static void take_step(void)
{
    struct rng *rng = &world.rng;
    struct shard_set *sets[] = {&world.original, &world.mirror, &world.second_mirror};
    size_t unit = rng_below(rng, UNITS);
    uint64_t choice = rng_below(rng, 100);
    if (choice < 25) {
        write_unit(unit);
    } else if (choice < 55) {
        set_copier_step(&world.copier);
    } else if (choice < 70) {
        set_copier_step(&world.second_copier);
    } else if (choice < 76) {
        set_copier_repeat(&world.copier);
    } else if (choice < 88) {
        reshape(sets[rng_below(rng, COUNT_OF(sets))], unit);
    } else if (choice < 92) {
        uint64_t elapsed_ms = rng_below(rng, MAX_STEP_MS);
        world.clock_ms += elapsed_ms;
        for (size_t i = 0; i < COUNT_OF(sets); i++) {
            pass_time(sets[i], elapsed_ms);
        }
    } else if (choice < 96) {
        check_locate(rng_below(rng, KEYS), rng_below(rng, world.clock_ms + 2));
    } else if (choice < 99) {
        machine_fixture_reopen(shard_set_find_key(&world.mirror, world.keys[0])->fixture);
    } else if (world.forgets) {
        compact(unit);
    }
    check_mirror_unit(unit);
}

static void begin(uint64_t seed)
{
    world = (struct world){.rng = {seed}, .forgets = seed % 4 >= 2};
    for (size_t key = 0; key < KEYS; key++) {
        snprintf(world.keys[key], sizeof world.keys[key], "%zu/%zu", key / UNIT_KEYS,
                 key % UNIT_KEYS);
    }
    struct shard_options options = {.layout = {.hashed = seed % 2, .unit_depth = 1},
                                    .history_ms = world.forgets ? HISTORY_MS : 0};
    shard_set_open(&world.original, options);
    options.mirror = true;
    shard_set_open(&world.mirror, options);
    shard_set_open(&world.second_mirror, options);
    world.copier = (struct set_copier){
        .from = &world.original, .to = &world.mirror, .rng = &world.rng, .see_run = check_run};
    world.second_copier =
        (struct set_copier){.from = &world.mirror, .to = &world.second_mirror, .rng = &world.rng};
    set_copier_start(&world.copier);
    set_copier_start(&world.second_copier);
    for (size_t unit = 0; unit < UNITS; unit++) {
        write_unit(unit);
    }
}

static void end(void)
{
    set_copier_free(&world.copier);
    set_copier_free(&world.second_copier);
    shard_set_close(&world.original);
    shard_set_close(&world.mirror);
    shard_set_close(&world.second_mirror);
    for (size_t key = 0; key < KEYS; key++) {
        VECTOR_FREE(&world.changes[key]);
    }
}

static void the_feed_and_the_mirrors_agree_with_the_model(void **state)
{
    (void)state;
    const char *more_seeds = getenv("MODEL_SEEDS");
    uint64_t seed_count = more_seeds != NULL ? strtoull(more_seeds, NULL, 10) : SEEDS;
    struct set_copier totals = {0};
    for (uint64_t seed = 1; seed <= seed_count; seed++) {
        print_message("seed %d\n", (int)seed);
        begin(seed);
        for (size_t step = 0; step < STEPS; step++) {
            take_step();
        }
        set_copier_catch_up(&world.copier);
        set_copier_catch_up(&world.second_copier);
        assert_true(world.forgets || world.copier.compacted_count == 0);
        check_promoted(&world.mirror);
        check_promoted(&world.second_mirror);
        totals.referral_count += world.copier.referral_count;
        totals.compacted_count += world.copier.compacted_count;
        totals.piece_count += world.copier.piece_count;
        end();
    }
    assert_true(totals.referral_count > 0 && totals.compacted_count > 0 && totals.piece_count > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_feed_and_the_mirrors_agree_with_the_model),
    };
    return cmocka_run_group_tests_name("kv_feed_model", tests, NULL, NULL);
}
