/* Shows where requests go while shards split and merge. The test stands in for the host. */
#include "flotilla/v1/log.pb-c.h"
#include "groups/machines/catalog/catalog.h"
#include "groups/machines/kv/kv_command.h"
#include "groups/routing/kv_routes.h"
#include "groups/routing/log_routes.h"
#include "groups/routing/route_call.h"
#include "groups/routing/router_parts.h"
#include "tests/support/unit.h"
#include "tests/unit/routing/group_records.h"

enum { KEYSPACE_ID = 1, LOWER = 5, UPPER = 6, CHILD = 7, TIMEOUT_MS = 10 * 1000, MAX_OPEN = 4 };

#define FIELD(text) slice_to_field(slice_from_text(text))
#define NEW(name) message_create(&flotilla__v1__##name##__descriptor, &arena)

static struct router router;
static struct arena arena;
static uint64_t now_ms;
static bool nodes_are_live;

/* What the routes have asked of shards, oldest first. The catalog never answers. */
static struct host_request asked[MAX_OPEN];
static size_t asked_count;
static host_later_handler *paused;
static void *paused_context;

static bool finished;
static enum reason reason;
static const void *response;

void host_submit(struct host *host, const struct host_request *request)
{
    (void)host;
    if (request->group_id != CATALOG_GROUP_ID) {
        assert_true(asked_count < MAX_OPEN);
        asked[asked_count] = *request;
        asked[asked_count++].payload = arena_copy(&arena, request->payload);
    }
}

void host_call_later(struct host *host, uint64_t due_ms, host_later_handler *handler, void *context)
{
    (void)host;
    now_ms = due_ms;
    paused = handler;
    paused_context = context;
}

bool host_is_node_live(const struct host *host, uint64_t node_id)
{
    (void)host;
    (void)node_id;
    return nodes_are_live;
}

static uint64_t read_clock(struct platform *platform)
{
    (void)platform;
    return now_ms;
}

static void set_shard(uint64_t id, const char *start, const char *end, uint64_t keeper_id)
{
    char *name = (char *[]){"lower", "upper", "child"}[id - LOWER];
    Flotilla__Disk__V1__CatalogGroup *record =
        make_shard_record(id, name, KEYSPACE_ID, start, end, &arena);
    if (keeper_id != 0) {
        record->reshaping = message_create(&flotilla__disk__v1__reshaping__descriptor, &arena);
        record->reshaping->id = 1;
        record->reshaping->role = FLOTILLA__DISK__V1__RESHAPING_ROLE__RESHAPING_ROLE_DONATING;
        record->reshaping->other_group_id = keeper_id;
    }
    announce_group(router.directory, record);
}

static void split_upper(void)
{
    set_shard(CHILD, "t", "", 0);
    set_shard(UPPER, "m", "t", 0);
}

static int open_keyspace(void **state)
{
    (void)state;
    static struct platform platform = {.now_ms = read_clock};
    router = (struct router){
        .platform = &platform, .directory = directory_create(), .last_group_id = CHILD + 1};
    nodes_are_live = true;
    set_shard(LOWER, "", "m", 0);
    set_shard(UPPER, "m", "", 0);
    announce_keyspace(router.directory, KEYSPACE_ID, "default", false);
    return 0;
}

static int close_keyspace(void **state)
{
    (void)state;
    directory_destroy(router.directory);
    arena_free(&arena);
    return finished && asked_count == 0 ? 0 : 1;
}

static void finish(struct route_call *call, const struct status *status,
                   const ProtobufCMessage *message)
{
    (void)call;
    finished = true;
    reason = status->reason;
    response = message != NULL
                   ? message_unpack(message->descriptor, message_pack(message, &arena), &arena)
                   : NULL;
}

static void start(route_handler *handler, const void *request)
{
    struct route_call *call = ARENA_NEW(&arena, struct route_call);
    *call = (struct route_call){.router = &router,
                                .handler = handler,
                                .request = request,
                                .arena = &arena,
                                .deadline_ms = now_ms + TIMEOUT_MS,
                                .finish = finish};
    finished = false;
    handler(call);
}

/* The oldest open request, which must be for this group. A pause ends if there is none. */
static const KvCommand *expect(uint64_t group_id, enum host_request_kind kind)
{
    assert_false(finished);
    if (asked_count == 0) {
        host_later_handler *resume = paused;
        assert_non_null(resume);
        paused = NULL;
        resume(paused_context, false);
    }
    assert_true(asked_count > 0);
    assert_int_equal(asked[0].group_id, group_id);
    assert_int_equal(asked[0].kind, kind);
    return message_unpack(&flotilla__disk__v1__kv_command__descriptor, asked[0].payload, &arena);
}

static void reply(enum reason with, const ProtobufCMessage *body, bool after_lost_attempt)
{
    struct host_request request = asked[0];
    memmove(asked, asked + 1, --asked_count * sizeof *asked);
    request.on_reply(request.context,
                     &(struct host_reply){.status = &(struct status){.reason = with},
                                          .body = body ? message_pack(body, &arena) : SLICE_EMPTY,
                                          .after_lost_attempt = after_lost_attempt});
}

static KvOutcome *make_outcome(enum reason with, uint64_t revision)
{
    KvOutcome *outcome = KV_NEW(&arena, outcome);
    outcome->reason = with;
    outcome->revision = revision;
    outcome->results = ARENA_NEW(&arena, KvResult *);
    outcome->results[outcome->n_results++] = KV_NEW(&arena, result);
    outcome->results[0]->count = 1;
    return outcome;
}

static void answer_each(KvOutcome **outcomes, size_t count, bool after_lost_attempt)
{
    KvReply body = FLOTILLA__DISK__V1__KV_REPLY__INIT;
    body.outcomes = outcomes;
    body.n_outcomes = count;
    reply(REASON_OK, &body.base, after_lost_attempt);
}

static void answer(uint64_t revision)
{
    answer_each((KvOutcome *[]){make_outcome(REASON_OK, revision)}, 1, false);
}

static void refuse(enum reason with, bool after_lost_attempt)
{
    answer_each((KvOutcome *[]){make_outcome(with, 0)}, 1, after_lost_attempt);
}

static void describe(Flotilla__Disk__V1__KvPhase phase)
{
    KvReshapeReply body = FLOTILLA__DISK__V1__KV_RESHAPE_REPLY__INIT;
    body.shape = KV_NEW(&arena, shape);
    body.shape->phase = phase;
    reply(REASON_OK, &body.base, false);
}

static Flotilla__V1__PutRequest *make_put(const char *key, const char *request_id)
{
    Flotilla__V1__PutRequest *put = NEW(put_request);
    put->key = FIELD(key);
    put->request_id = FIELD(request_id);
    return put;
}

static void a_write_seeks_its_owner_until_the_deadline(void **state)
{
    (void)state;
    for (int lost = 0; lost < 2; lost++) {
        uint64_t deadline_ms = now_ms + TIMEOUT_MS;
        start(route_kv_put, make_put("x", "id"));
        for (bool first = true; !finished; first = false) {
            expect(UPPER, HOST_WRITE);
            refuse(REASON_STALE_ROUTE, lost && first);
        }
        assert_in_range(now_ms, deadline_ms - 100, deadline_ms);
        assert_int_equal(reason, lost ? REASON_OUTCOME_UNKNOWN : REASON_STALE_ROUTE);
    }
}

static void a_lost_attempt_is_remembered_at_the_new_owner(void **state)
{
    (void)state;
    start(route_kv_put, make_put("x", "id"));
    struct slice first = asked[0].payload;
    refuse(REASON_STALE_ROUTE, true);
    split_upper();
    expect(CHILD, HOST_WRITE);
    assert_slice_equal(asked[0].payload, first);
    reply(REASON_NO_QUORUM, NULL, false);
    assert_int_equal(reason, REASON_OUTCOME_UNKNOWN);
}

static void only_a_write_with_an_id_outlives_its_replica(void **state)
{
    (void)state;
    start(route_kv_put, make_put("x", ""));
    reply(REASON_OUTCOME_UNKNOWN, NULL, false);
    assert_true(finished);
    assert_int_equal(reason, REASON_OUTCOME_UNKNOWN);

    start(route_kv_put, make_put("x", "id"));
    reply(REASON_OUTCOME_UNKNOWN, NULL, false);
    set_shard(LOWER, "", "", 0);
    expect(LOWER, HOST_WRITE);
    answer(9);
    assert_int_equal(reason, REASON_OK);
}

static void a_write_without_an_id_is_kept_from_a_frozen_donor(void **state)
{
    (void)state;
    set_shard(UPPER, "m", "", LOWER);
    start(route_kv_put, make_put("x", ""));
    for (int frozen = 1; frozen >= 0; frozen--) {
        expect(LOWER, HOST_WRITE);
        refuse(REASON_STALE_ROUTE, false);
        assert_non_null(expect(UPPER, HOST_READ)->reshape);
        describe(frozen ? KV_PHASE(FROZEN) : KV_PHASE(ABORTED));
    }
    expect(UPPER, HOST_WRITE);
    answer(9);
    assert_int_equal(reason, REASON_OK);
}

static void a_keeper_serves_and_names_the_donors_keys_before_the_catalog_knows(void **state)
{
    (void)state;
    set_shard(UPPER, "m", "", LOWER);
    start(route_kv_put, make_put("x", "id"));
    expect(LOWER, HOST_WRITE);
    answer(9);
    struct token token;
    struct status status;
    const Flotilla__V1__PutResponse *put = response;
    assert_true(token_decode(slice_from_field(put->token), &token, &status));
    assert_int_equal(token.group_id, LOWER);
    assert_int_equal(token.keyspace_id, KEYSPACE_ID);
    assert_slice_equal(token.range_start, slice_from_text("m"));
}

static void a_donor_serves_while_its_keeper_is_down(void **state)
{
    (void)state;
    set_shard(UPPER, "m", "", LOWER);
    nodes_are_live = false;
    start(route_kv_put, make_put("x", "id"));
    expect(UPPER, HOST_WRITE);
    answer(9);
    assert_int_equal(reason, REASON_OK);
}

static ProtobufCBinaryData *make_token(uint64_t keyspace_id, const char *start, const char *end)
{
    struct token token = {.group_id = CHILD + 1,
                          .position = {3, 30},
                          .keyspace_id = keyspace_id,
                          .revision = 10,
                          .range_start = slice_from_text(start),
                          .range_end = slice_from_text(end)};
    ProtobufCBinaryData *encoded = ARENA_NEW(&arena, ProtobufCBinaryData);
    *encoded = slice_to_field(token_encode(&token, &arena));
    return encoded;
}

static void a_stale_read_needs_a_quorum_only_below_a_token_for_its_keys(void **state)
{
    (void)state;
    const struct {
        ProtobufCBinaryData *token;
        uint64_t revision;
        bool needs_quorum;
    } cases[] = {
        {make_token(KEYSPACE_ID, "t", ""), 9, true},
        {make_token(KEYSPACE_ID, "t", ""), 10, false},
        {make_token(KEYSPACE_ID, "", "m"), 9, false},
        {make_token(KEYSPACE_ID + 1, "t", ""), 9, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Flotilla__V1__GetRequest *get = NEW(get_request);
        get->key = FIELD("x");
        get->consistency = FLOTILLA__V1__CONSISTENCY__CONSISTENCY_STALE;
        get->tokens = cases[i].token;
        get->n_tokens = 1;
        start(route_kv_get, get);
        expect(UPPER, HOST_STALE_READ);
        assert_int_equal(asked[0].after.index, 0);
        answer(cases[i].revision);
        if (cases[i].needs_quorum) {
            expect(UPPER, HOST_READ);
            answer(cases[i].revision);
        }
        assert_true(finished);
        assert_int_equal(reason, REASON_OK);
    }
}

static void waiting_for_a_vanished_shards_token_waits_for_all_its_heirs(void **state)
{
    (void)state;
    split_upper();
    Flotilla__V1__WaitAppliedRequest *wait = NEW(wait_applied_request);
    wait->token = *make_token(KEYSPACE_ID, "p", "w");
    start(route_log_wait_applied, wait);
    expect(UPPER, HOST_STALE_READ);
    answer(11);
    expect(CHILD, HOST_STALE_READ);
    answer(9);
    expect(CHILD, HOST_READ);
    answer(11);
    assert_true(finished);
    assert_int_equal(reason, REASON_OK);
}

static void a_batch_sends_again_only_what_met_no_owner(void **state)
{
    (void)state;
    Flotilla__V1__Operation *operations[2];
    for (size_t i = 0; i < COUNT_OF(operations); i++) {
        operations[i] = NEW(operation);
        operations[i]->kind_case = FLOTILLA__V1__OPERATION__KIND_PUT;
        operations[i]->put = make_put(i == 0 ? "x" : "n", "");
    }
    Flotilla__V1__BatchRequest *batch = NEW(batch_request);
    batch->operations = operations;
    batch->n_operations = COUNT_OF(operations);
    start(route_kv_batch, batch);
    answer_each((KvOutcome *[]){make_outcome(REASON_STALE_ROUTE, 0), make_outcome(REASON_OK, 9)}, 2,
                false);
    split_upper();
    assert_int_equal(expect(CHILD, HOST_WRITE)->n_requests, 1);
    answer(9);

    const Flotilla__V1__BatchResponse *results = response;
    assert_int_equal(results->n_tokens, 2);
    assert_int_equal(results->results[0]->kind_case, FLOTILLA__V1__OPERATION_RESULT__KIND_PUT);
    assert_int_equal(results->results[1]->kind_case, FLOTILLA__V1__OPERATION_RESULT__KIND_PUT);
}

static void all_steps_of_a_delete_share_an_id_through_a_split(void **state)
{
    (void)state;
    Flotilla__V1__DeleteRequest *deletion = NEW(delete_request);
    deletion->target_case = FLOTILLA__V1__DELETE_REQUEST__TARGET_PREFIX;
    deletion->request_id = FIELD("id");
    start(route_kv_delete, deletion);
    struct slice id = slice_from_field(expect(LOWER, HOST_WRITE)->requests[0]->request_id);
    answer(9);
    expect(UPPER, HOST_WRITE);
    refuse(REASON_STALE_ROUTE, true);
    split_upper();
    for (uint64_t group_id = UPPER; group_id <= CHILD; group_id++) {
        const KvRequest *step = expect(group_id, HOST_WRITE)->requests[0];
        assert_slice_equal(slice_from_field(step->request_id), id);
        assert_int_equal(step->unit.len, 0);
        answer(9);
    }
    const Flotilla__V1__DeleteResponse *deleted = response;
    assert_int_equal(deleted->deleted, 3);
    assert_int_equal(deleted->n_tokens, 3);
}

static void a_scan_at_a_revision_does_not_mix_the_halves_of_a_split(void **state)
{
    (void)state;
    Flotilla__V1__ScanRequest *scan = NEW(scan_request);
    scan->start_after = FIELD("n");
    scan->revision = 9;
    start(route_kv_scan, scan);
    refuse(REASON_STALE_ROUTE, false);
    split_upper();
    paused(paused_context, false);
    assert_int_equal(reason, REASON_COMPACTED);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_keyspace, close_keyspace)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_write_seeks_its_owner_until_the_deadline),
        TEST(a_lost_attempt_is_remembered_at_the_new_owner),
        TEST(only_a_write_with_an_id_outlives_its_replica),
        TEST(a_write_without_an_id_is_kept_from_a_frozen_donor),
        TEST(a_keeper_serves_and_names_the_donors_keys_before_the_catalog_knows),
        TEST(a_donor_serves_while_its_keeper_is_down),
        TEST(a_stale_read_needs_a_quorum_only_below_a_token_for_its_keys),
        TEST(waiting_for_a_vanished_shards_token_waits_for_all_its_heirs),
        TEST(a_batch_sends_again_only_what_met_no_owner),
        TEST(all_steps_of_a_delete_share_an_id_through_a_split),
        TEST(a_scan_at_a_revision_does_not_mix_the_halves_of_a_split),
    };
    return cmocka_run_group_tests_name("kv_reshaping", tests, NULL, NULL);
}
