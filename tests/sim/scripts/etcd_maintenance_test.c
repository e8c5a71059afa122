/* A tenant's status, hashes and snapshots, while it is written to and its nodes fail. */
#include "groups/routing/admin_routes.h"
#include "groups/routing/etcd/call.h"
#include "groups/routing/etcd/snapshot.h"
#include "groups/routing/router_parts.h"
#include "tests/sim/checks/backup_rules.h"
#include "tests/sim/checks/chronicle.h"
#include "tests/sim/scripts/script.h"
#include "tests/sim/world/as_etcd.h"

enum { PATIENCE_MS = 5 * SCRIPT_ELECTION_MS, ROUND_COUNT = 12 };

static uint64_t pick_node(struct sim *sim)
{
    return rng_between(&sim->rng, 1, 3);
}

static struct outcome *call(struct sim *sim, uint64_t node, const void *request)
{
    return script_call(sim, node, route_as_etcd, request);
}

static struct outcome *put(struct sim *sim, const char *key, struct slice value)
{
    Etcdserverpb__PutRequest request = ETCDSERVERPB__PUT_REQUEST__INIT;
    request.key = slice_to_field(slice_from_text(key));
    request.value = slice_to_field(value);
    return call(sim, pick_node(sim), &request);
}

/* The keys `a` and `z` are then two pages apart. */
static void fill_tenant(struct sim *sim, size_t page_bytes)
{
    static const uint8_t ballast[MIB];
    script_succeed(sim, put(sim, "m", slice_make(ballast, page_bytes)), PATIENCE_MS);
    script_succeed(sim, put(sim, "a", SLICE_EMPTY), PATIENCE_MS);
    script_succeed(sim, put(sim, "z", SLICE_EMPTY), PATIENCE_MS);
}

static int64_t read_revision(struct sim *sim)
{
    Etcdserverpb__RangeRequest get = ETCDSERVERPB__RANGE_REQUEST__INIT;
    get.key = slice_to_field(slice_from_text("a"));
    const Etcdserverpb__RangeResponse *range = script_succeed(sim, call(sim, 1, &get), PATIENCE_MS);
    return range->header->revision;
}

/* Writes at both ends, perhaps compacts, and perhaps crashes a node or cuts it off. */
static void disturb(struct sim *sim, int64_t revision)
{
    for (int i = 0; i < 4; i++) {
        put(sim, i % 2 == 0 ? "z" : "a", SLICE_EMPTY);
        script_run_events(sim, rng_below(&sim->rng, 40));
    }
    if (rng_chance(&sim->rng, 50)) {
        Etcdserverpb__CompactionRequest compaction = ETCDSERVERPB__COMPACTION_REQUEST__INIT;
        compaction.revision = revision + 1;
        call(sim, pick_node(sim), &compaction);
    }
    uint64_t node = pick_node(sim);
    if (rng_chance(&sim->rng, 25)) {
        node_crash(script_node(sim, node));
        node_start(script_node(sim, node));
    } else if (rng_chance(&sim->rng, 25)) {
        script_isolate(sim, node);
        sim_run_for(sim, 2 * SCRIPT_ELECTION_MS);
        script_heal(sim);
    }
}

SCRIPT(a_node_that_is_cut_off_still_gives_its_status, 3)
{
    fill_tenant(sim, 1);
    script_settle(sim);
    uint64_t node = pick_node(sim);
    script_isolate(sim, node);
    Etcdserverpb__StatusRequest request = ETCDSERVERPB__STATUS_REQUEST__INIT;
    sim_run_for(sim, 3 * SCRIPT_ELECTION_MS);
    const Etcdserverpb__StatusResponse *status =
        script_succeed(sim, call(sim, node, &request), 100);
    assert_int_equal(status->header->revision, 4);
    assert_int_equal(status->leader, 0);
    assert_int_equal(status->n_errors, 1);
    assert_string_equal(status->errors[0], "etcdserver: no leader");
    script_heal(sim);
}

/* ---- Hashes ---- */

static struct outcome *hash(struct sim *sim, uint64_t node, int64_t revision)
{
    Etcdserverpb__HashKVRequest request = ETCDSERVERPB__HASH_KVREQUEST__INIT;
    request.revision = revision;
    return call(sim, node, &request);
}

SCRIPT(a_hash_is_that_of_its_revision_whoever_gives_it_and_when, 3)
{
    fill_tenant(sim, MIB);
    const Etcdserverpb__HashKVResponse *answers[ROUND_COUNT * 6];
    size_t answer_count = 0;
    size_t overtaken_count = 0;
    for (size_t round = 0; round < ROUND_COUNT; round++) {
        script_settle(sim);
        int64_t revision = read_revision(sim);
        struct outcome *hashes[6];
        for (size_t i = 0; i < COUNT_OF(hashes); i++) {
            put(sim, "z", SLICE_EMPTY);
            script_run_events(sim, rng_below(&sim->rng, 20));
            hashes[i] = hash(sim, 1 + i / 2, i % 2 == 0 ? 0 : revision);
        }
        disturb(sim, revision);
        for (size_t i = 0; i < COUNT_OF(hashes); i++) {
            if (script_await(sim, hashes[i]) == REASON_OK) {
                const Etcdserverpb__HashKVResponse *answer = hashes[i]->response;
                answers[answer_count++] = answer;
                overtaken_count += i % 2 == 0 && answer->header->revision > answer->hash_revision;
                assert_true(i % 2 == 0 || answer->hash_revision == revision);
            }
            assert_true(i % 2 == 1 || hashes[i]->reason != REASON_COMPACTED);
        }
    }
    for (size_t i = 0; i < answer_count; i++) {
        for (size_t j = 0; j < i; j++) {
            assert_int_equal(answers[i]->hash == answers[j]->hash,
                             answers[i]->hash_revision == answers[j]->hash_revision);
        }
    }
    assert_true(answer_count > ROUND_COUNT * 3);
    assert_true(overtaken_count > 0);
}

/* ---- Snapshots, for a client that has room for one page at a time ---- */

static struct download {
    struct etcd_stream_owner owner;
    struct route_call *call;
    struct etcd_stream *stream; /* NULL before its start, and after its end. */
    struct buffer file;
    size_t unread_bytes;
    bool is_refused_room;
    bool is_paused;
} download;

static void take_response(struct etcd_stream_owner *owner, struct slice packed)
{
    (void)owner;
    const Etcdserverpb__SnapshotResponse *response =
        message_unpack(&etcdserverpb__snapshot_response__descriptor, packed, download.call->arena);
    assert_false(download.is_refused_room);
    buffer_append(&download.file, slice_from_field(response->blob));
    download.unread_bytes += response->blob.len;
}

static void read_later(void *context, bool closed);

static bool has_room(struct etcd_stream_owner *owner)
{
    (void)owner;
    download.is_refused_room = download.unread_bytes > 0;
    if (download.is_refused_room) {
        struct router *router = download.call->router;
        host_call_later(router->host, router->platform->now_ms(router->platform) + 2, read_later,
                        NULL);
    }
    return !download.is_refused_room;
}

static void finish(struct etcd_stream_owner *owner, const struct status *status)
{
    (void)owner;
    download.stream = NULL;
    download.call->finish(download.call, status, NULL);
}

static void read_later(void *context, bool closed)
{
    (void)context;
    if (closed) {
        download.stream->type->abandon(download.stream);
        finish(NULL, &(struct status){REASON_CLOSED, "the connection broke"});
    } else if (download.is_paused) {
        has_room(NULL);
    } else {
        download.unread_bytes = 0;
        download.stream->type->resume(download.stream);
    }
}

static void route_download(struct route_call *call)
{
    const struct directory_keyspace *keyspace = route_find_keyspace(call, "etcd");
    if (keyspace != NULL) {
        download.call = call;
        download.stream = etcd_snapshot_stream.open(
            call->router, (struct etcd_visitor){.keyspace_id = keyspace->id}, &download.owner);
        etcd_snapshot_stream.push(download.stream, call->request);
    }
}

static struct outcome *start_download(struct sim *sim, bool is_paused)
{
    buffer_free(&download.file);
    download =
        (struct download){.owner = {take_response, has_room, NULL, finish}, .is_paused = is_paused};
    Etcdserverpb__SnapshotRequest request = ETCDSERVERPB__SNAPSHOT_REQUEST__INIT;
    return script_call(sim, pick_node(sim), route_download, &request.base);
}

SCRIPT(a_snapshot_is_the_tenant_at_one_moment_after_it_began, 3)
{
    fill_tenant(sim, 300 * KIB);
    size_t whole_count = 0;
    for (size_t round = 0; round < ROUND_COUNT; round++) {
        script_settle(sim);
        int64_t revision = read_revision(sim);
        uint64_t first_serial = chronicle_get_serial(sim);
        struct outcome *outcome = start_download(sim, false);
        disturb(sim, revision);
        disturb(sim, revision + 4);
        if (script_await(sim, outcome) != REASON_OK) {
            /* Only the crash of its own node ends it. */
            assert_true(outcome->reason == REASON_OUTCOME_UNKNOWN ||
                        outcome->reason == REASON_CLOSED);
            continue;
        }
        struct backup_image *image = backup_image_create(buffer_slice(&download.file));
        assert_int_equal(image->outline.entries.count, 1);
        backup_check_cuts(sim, image, first_serial);
        backup_image_destroy(image);
        whole_count++;
    }
    assert_true(whole_count >= ROUND_COUNT / 2);
    buffer_free(&download.file);
}

SCRIPT(a_snapshot_gives_nothing_of_a_later_tenant_of_the_same_name, 3)
{
    fill_tenant(sim, 300 * KIB);
    struct outcome *outcome = start_download(sim, true);
    sim_run_for(sim, SCRIPT_ELECTION_MS);
    size_t sent_bytes = download.file.size;
    assert_true(sent_bytes > 0 && !outcome->answered);

    Flotilla__V1__DeleteKeyspaceRequest deletion = FLOTILLA__V1__DELETE_KEYSPACE_REQUEST__INIT;
    deletion.name = "etcd";
    deletion.confirm = true;
    script_succeed(sim, script_call(sim, 1, route_admin_delete_keyspace, &deletion.base),
                   PATIENCE_MS);
    fill_tenant(sim, 1);
    download.is_paused = false;
    assert_int_not_equal(script_await(sim, outcome), REASON_OK);
    assert_int_equal(download.file.size, sent_bytes);
    buffer_free(&download.file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_node_that_is_cut_off_still_gives_its_status),
        cmocka_unit_test(a_hash_is_that_of_its_revision_whoever_gives_it_and_when),
        cmocka_unit_test(a_snapshot_is_the_tenant_at_one_moment_after_it_began),
        cmocka_unit_test(a_snapshot_gives_nothing_of_a_later_tenant_of_the_same_name),
    };
    return cmocka_run_group_tests_name("etcd_maintenance", tests, NULL, NULL);
}
