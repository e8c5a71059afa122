/* etcd's KV and Lease services through faults. */
#include "groups/routing/admin_routes.h"
#include "groups/routing/etcd/call.h"
#include "tests/sim/scripts/script.h"
#include "tests/sim/world/as_etcd.h"

enum { PATIENCE_MS = 5 * SCRIPT_ELECTION_MS };

#define SHARD "etcd:0"

static ProtobufCBinaryData text(const char *characters)
{
    return slice_to_field(slice_from_text(characters));
}

static struct outcome *call(struct sim *sim, uint64_t node, const void *request)
{
    return script_call(sim, node, route_as_etcd, request);
}

static const void *succeed(struct sim *sim, uint64_t node, const void *request)
{
    return script_succeed(sim, call(sim, node, request), PATIENCE_MS);
}

static void create_tenant(struct sim *sim)
{
    Flotilla__V1__CreateKeyspaceRequest create = FLOTILLA__V1__CREATE_KEYSPACE_REQUEST__INIT;
    create.name = "etcd";
    create.etcd = true;
    script_succeed(sim, script_call(sim, 1, route_admin_create_keyspace, &create.base),
                   PATIENCE_MS);
    script_settle(sim);
}

static int64_t put(struct sim *sim, const char *key, struct slice value, int64_t lease)
{
    Etcdserverpb__PutRequest request = ETCDSERVERPB__PUT_REQUEST__INIT;
    request.key = text(key);
    request.value = slice_to_field(value);
    request.lease = lease;
    return ((const Etcdserverpb__PutResponse *)succeed(sim, 1, &request))->header->revision;
}

/* ---- Two keys that change together, and between them more than one read of the shard holds ----
 */

enum { BALLAST_COUNT = 3, BALLAST_BYTES = 1200 * KIB, ROUND_COUNT = 10 };

static Etcdserverpb__RequestOp *make_put(const char *key, struct arena *arena)
{
    Etcdserverpb__RequestOp *operation = ETCD_NEW(arena, request_op);
    operation->request_case = ETCDSERVERPB__REQUEST_OP__REQUEST_REQUEST_PUT;
    operation->request_put = ETCD_NEW(arena, put_request);
    operation->request_put->key = text(key);
    return operation;
}

/* The second put is in an inner transaction, which must not see the first. */
static struct outcome *touch_both(struct sim *sim, uint64_t node, int64_t expected_revision)
{
    struct arena arena = {0};
    Etcdserverpb__Compare *unchanged = ETCD_NEW(&arena, compare);
    unchanged->key = text("a");
    unchanged->target = ETCDSERVERPB__COMPARE__COMPARE_TARGET__MOD;
    unchanged->target_union_case = ETCDSERVERPB__COMPARE__TARGET_UNION_MOD_REVISION;
    unchanged->mod_revision = expected_revision;

    Etcdserverpb__RequestOp *last = make_put("z", &arena);
    Etcdserverpb__TxnRequest inner = ETCDSERVERPB__TXN_REQUEST__INIT;
    inner.n_compare = inner.n_success = 1;
    inner.compare = &unchanged;
    inner.success = &last;

    Etcdserverpb__RequestOp *both[] = {make_put("a", &arena), ETCD_NEW(&arena, request_op)};
    both[1]->request_case = ETCDSERVERPB__REQUEST_OP__REQUEST_REQUEST_TXN;
    both[1]->request_txn = &inner;
    Etcdserverpb__TxnRequest outer = inner;
    outer.success = both;
    outer.n_success = COUNT_OF(both);
    struct outcome *outcome = call(sim, node, &outer);
    arena_free(&arena);
    return outcome;
}

/* Returns the revision of the two. */
static int64_t check_range(const Etcdserverpb__RangeResponse *range, int64_t floor)
{
    assert_int_equal(range->count, BALLAST_COUNT + 2);
    assert_int_equal(range->n_kvs, BALLAST_COUNT + 2);
    int64_t revision = range->kvs[0]->mod_revision;
    assert_int_equal(range->kvs[BALLAST_COUNT + 1]->mod_revision, revision);
    assert_int_equal(range->header->revision, revision);
    assert_true(revision >= floor);
    return revision;
}

static void cause_fault(struct sim *sim, uint64_t node)
{
    if (rng_chance(&sim->rng, 10)) {
        node_crash(script_node(sim, node));
        node_start(script_node(sim, node));
    } else if (rng_chance(&sim->rng, 10)) {
        script_isolate(sim, node);
        sim_run_for(sim, 2 * SCRIPT_ELECTION_MS);
        script_heal(sim);
    }
}

static int64_t read_revision(struct sim *sim)
{
    Etcdserverpb__RangeRequest get = ETCDSERVERPB__RANGE_REQUEST__INIT;
    get.key = text("a");
    return ((const Etcdserverpb__RangeResponse *)succeed(sim, 1, &get))->header->revision;
}

SCRIPT(a_range_of_many_reads_is_of_one_revision, 3)
{
    static const uint8_t ballast[BALLAST_BYTES];
    create_tenant(sim);
    for (char key[] = "m0"; key[1] < '0' + BALLAST_COUNT; key[1]++) {
        put(sim, key, slice_make(ballast, sizeof ballast), 0);
    }
    script_succeed(sim, touch_both(sim, 1, 0), PATIENCE_MS);

    Etcdserverpb__RangeRequest all = ETCDSERVERPB__RANGE_REQUEST__INIT;
    all.key = text("a");
    all.range_end = text("zz");
    size_t overtaken_count = 0;
    for (size_t round = 0; round < ROUND_COUNT; round++) {
        int64_t floor = read_revision(sim);
        struct outcome *write = touch_both(sim, rng_between(&sim->rng, 1, 3), floor);
        script_run_events(sim, rng_below(&sim->rng, 20));
        struct outcome *range = call(sim, rng_between(&sim->rng, 1, 3), &all);
        cause_fault(sim, rng_between(&sim->rng, 1, 3));

        if (script_await(sim, range) == REASON_OK) {
            overtaken_count += check_range(range->response, floor) == floor;
        }
        if (script_await(sim, write) == REASON_OK) {
            assert_true(((const Etcdserverpb__TxnResponse *)write->response)->succeeded);
            assert_int_equal(read_revision(sim), floor + 1);
        } else if (reason_is_certain(write->reason)) {
            assert_int_equal(read_revision(sim), floor);
        }
        script_settle(sim);
    }
    assert_true(overtaken_count > 0);
}

/* With a limit it is one read for the first keys, and another to count the rest. */
SCRIPT(a_range_of_the_present_is_never_compacted, 3)
{
    create_tenant(sim);
    script_transfer(sim, SHARD, 1);
    put(sim, "m", SLICE_EMPTY, 0);
    script_succeed(sim, touch_both(sim, 1, 0), PATIENCE_MS);
    Etcdserverpb__RangeRequest first = ETCDSERVERPB__RANGE_REQUEST__INIT;
    first.key = text("a");
    first.range_end = text("zz");
    first.limit = 1;
    first.serializable = true;
    for (size_t round = 0; round < ROUND_COUNT; round++) {
        Etcdserverpb__CompactionRequest compaction = ETCDSERVERPB__COMPACTION_REQUEST__INIT;
        compaction.revision = read_revision(sim) + 1;
        touch_both(sim, 1, compaction.revision - 1);
        const struct outcome *compact = call(sim, 1, &compaction);
        struct outcome *ranges[64];
        size_t count = 0;
        while (!compact->answered && count < COUNT_OF(ranges)) {
            ranges[count++] = call(sim, 1, &first);
            script_run_events(sim, 3);
        }
        for (size_t i = 0; i < count; i++) {
            const Etcdserverpb__RangeResponse *range = script_succeed(sim, ranges[i], PATIENCE_MS);
            assert_int_equal(range->count, 3);
            assert_int_equal(range->kvs[0]->mod_revision, range->header->revision);
        }
        script_settle(sim);
    }
}

/* ---- A leader that is cut off for longer than a lease lasts ---- */

enum { TTL_SECONDS = 6, KEPT_LEASE = 1, LOST_LEASE = 2 };

static void grant_with_key(struct sim *sim, int64_t id, const char *key)
{
    Etcdserverpb__LeaseGrantRequest grant = ETCDSERVERPB__LEASE_GRANT_REQUEST__INIT;
    grant.id = id;
    grant.ttl = TTL_SECONDS;
    succeed(sim, 1, &grant);
    put(sim, key, SLICE_EMPTY, id);
}

static struct outcome *renew(struct sim *sim, uint64_t node, int64_t id)
{
    Etcdserverpb__LeaseKeepAliveRequest request = ETCDSERVERPB__LEASE_KEEP_ALIVE_REQUEST__INIT;
    request.id = id;
    return call(sim, node, &request);
}

static int64_t get_ttl(const struct outcome *renewal)
{
    return ((const Etcdserverpb__LeaseKeepAliveResponse *)renewal->response)->ttl;
}

static bool exists(struct sim *sim, uint64_t node, const char *key)
{
    Etcdserverpb__RangeRequest get = ETCDSERVERPB__RANGE_REQUEST__INIT;
    get.key = text(key);
    return ((const Etcdserverpb__RangeResponse *)succeed(sim, node, &get))->count == 1;
}

SCRIPT(an_old_leader_neither_ends_nor_renews_a_lease, 3)
{
    create_tenant(sim);
    script_transfer(sim, SHARD, 1);
    uint64_t granted_us = sim->now_us;
    grant_with_key(sim, KEPT_LEASE, "kept");
    grant_with_key(sim, LOST_LEASE, "lost");
    script_isolate(sim, 1);

    while (sim->now_us < granted_us + 3 * TTL_SECONDS * 1000 * US_PER_MS) {
        struct outcome *kept = renew(sim, 2, KEPT_LEASE);
        struct outcome *lost = renew(sim, 1, LOST_LEASE);
        assert_true(script_await(sim, kept) != REASON_OK || get_ttl(kept) == TTL_SECONDS);
        assert_true(exists(sim, 3, "lost") ||
                    sim->now_us >= granted_us + TTL_SECONDS * 1000 * US_PER_MS);
        assert_int_not_equal(script_await(sim, lost), REASON_OK);
    }
    script_heal(sim);
    sim_run_for(sim, SCRIPT_ELECTION_MS);

    struct outcome *kept = renew(sim, 1, KEPT_LEASE);
    struct outcome *lost = renew(sim, 1, LOST_LEASE);
    script_succeed(sim, kept, PATIENCE_MS);
    script_succeed(sim, lost, PATIENCE_MS);
    assert_int_equal(get_ttl(kept), TTL_SECONDS);
    assert_int_equal(get_ttl(lost), 0);
    assert_true(exists(sim, 1, "kept"));
    assert_false(exists(sim, 1, "lost"));
    sim_run_for(sim, 2 * TTL_SECONDS * 1000);
    assert_false(exists(sim, 1, "kept"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_range_of_many_reads_is_of_one_revision),
        cmocka_unit_test(a_range_of_the_present_is_never_compacted),
        cmocka_unit_test(an_old_leader_neither_ends_nor_renews_a_lease),
    };
    return cmocka_run_group_tests_name("etcd_kv", tests, NULL, NULL);
}
