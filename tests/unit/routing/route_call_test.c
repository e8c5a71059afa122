/* Shows which entry a read waits for, given its tokens, and what a refused write's caller hears. */
#include "groups/routing/kv_courier.h"
#include "groups/routing/route_call.h"
#include "groups/routing/router_parts.h"
#include "tests/support/unit.h"
#include "tests/unit/routing/group_records.h"

enum { CLUSTER_ID = 9, EPOCH = 40, GROUP_ID = 4, MAX_TOKENS = 4 };

static const struct directory_group group = {.id = GROUP_ID, .lineage = {CLUSTER_ID, EPOCH}};

static enum reason prepare(Flotilla__V1__Consistency consistency, const struct token *tokens,
                           size_t count, struct host_request *request)
{
    struct arena arena = {0};
    ProtobufCBinaryData encoded[MAX_TOKENS] = {0};
    for (size_t i = 0; i < count; i++) {
        encoded[i] = slice_to_field(token_encode(&tokens[i], &arena));
    }
    struct status status = {0};
    struct router router = {
        .cluster_id = CLUSTER_ID, .directory = directory_create(), .last_group_id = GROUP_ID + 1};
    struct route_call call = {.router = &router, .arena = &arena};
    struct route_freshness freshness;
    bool prepared = route_read_freshness(&call, consistency, encoded, count, &freshness, &status) &&
                    route_prepare_read(&group, &freshness, request, &status);
    assert_int_equal(prepared, status_is_ok(&status));
    directory_destroy(router.directory);
    arena_free(&arena);
    return status.reason;
}

static void a_read_is_linearizable_unless_it_asks_to_be_stale(void **state)
{
    (void)state;
    struct host_request request = {0};
    prepare(FLOTILLA__V1__CONSISTENCY__CONSISTENCY_UNSPECIFIED, NULL, 0, &request);
    assert_int_equal(request.kind, HOST_READ);
    prepare(FLOTILLA__V1__CONSISTENCY__CONSISTENCY_STALE, NULL, 0, &request);
    assert_int_equal(request.kind, HOST_STALE_READ);
    assert_int_equal(prepare(99, NULL, 0, &request), REASON_INVALID_ARGUMENT);
}

static void a_read_waits_for_the_latest_token_of_its_own_group(void **state)
{
    (void)state;
    const struct token tokens[] = {
        {.lineage = group.lineage, .group_id = GROUP_ID, .position = {3, 20}},
        {.lineage = {CLUSTER_ID, EPOCH + 1}, .group_id = GROUP_ID + 1, .position = {9, 90}},
        {.lineage = group.lineage, .group_id = GROUP_ID, .position = {2, 10}},
        {.lineage = {CLUSTER_ID, EPOCH - 1}, .group_id = GROUP_ID - 1, .position = {8, 80}},
    };
    struct host_request request = {0};
    assert_int_equal(
        prepare(FLOTILLA__V1__CONSISTENCY__CONSISTENCY_STALE, tokens, COUNT_OF(tokens), &request),
        REASON_OK);
    assert_int_equal(request.after.term, 3);
    assert_int_equal(request.after.index, 20);
}

static void a_token_of_another_cluster_or_history_is_refused(void **state)
{
    (void)state;
    const struct token foreign[] = {
        {.lineage = {CLUSTER_ID + 1, EPOCH}, .group_id = GROUP_ID + 1, .position = {1, 1}},
        {.lineage = {CLUSTER_ID, EPOCH + 1}, .group_id = GROUP_ID, .position = {1, 1}},
    };
    for (size_t i = 0; i < COUNT_OF(foreign); i++) {
        struct host_request request = {0};
        assert_int_equal(
            prepare(FLOTILLA__V1__CONSISTENCY__CONSISTENCY_STALE, &foreign[i], 1, &request),
            REASON_LINEAGE_MISMATCH);
    }
}

static void a_token_of_a_source_that_the_node_has_yet_to_hear_of_needs_the_catalog(void **state)
{
    (void)state;
    const struct token later = {
        .lineage = group.lineage, .group_id = GROUP_ID + 2, .position = {1, 1}};
    struct host_request request = {0};
    assert_int_equal(prepare(FLOTILLA__V1__CONSISTENCY__CONSISTENCY_STALE, &later, 1, &request),
                     REASON_STALE_ROUTE);
}

/* The call began before the node knew the group, which it now knows as it was before a recovery. */
static void a_token_is_foreign_only_by_a_current_catalog(void **state)
{
    (void)state;
    struct arena arena = {0};
    struct router router = {.directory = directory_create()};
    announce_group(router.directory, make_group_record(GROUP_ID, "s:2", &arena));
    struct directory_shard shard = {.group = directory_get_group(router.directory, GROUP_ID)};
    struct token token = {.lineage = shard.group->lineage, .group_id = GROUP_ID};
    token.lineage.epoch++;
    router.cluster_id = token.lineage.cluster_id;
    struct route_call call = {.router = &router, .arena = &arena};
    struct route_freshness freshness = {.tokens = &token, .token_count = 1};
    struct kv_dispatch dispatch = {.shard = &shard};
    struct status status;

    assert_false(kv_courier_read(&call, &dispatch, &freshness, &status));
    assert_int_equal(status.reason, REASON_STALE_ROUTE);
    call.catalog_refreshed = true;
    assert_false(kv_courier_read(&call, &dispatch, &freshness, &status));
    assert_int_equal(status.reason, REASON_LINEAGE_MISMATCH);
    directory_destroy(router.directory);
    arena_free(&arena);
}

static enum reason heard_reason;

static void hear(struct route_call *call, const struct status *status,
                 const ProtobufCMessage *response)
{
    (void)call;
    (void)response;
    heard_reason = status->reason;
}

static void no_refusal_of_a_command_is_certain_after_a_lost_attempt(void **state)
{
    (void)state;
    for (int reason = REASON_OK + 1; reason < REASON_COUNT; reason++) {
        struct status status = {.reason = (enum reason)reason};
        struct host_reply reply = {.status = &status, .after_lost_attempt = true};
        heard_reason = REASON_OK;
        assert_true(route_end_on_failure(&(struct route_call){.finish = hear}, &reply));
        assert_int_equal(heard_reason, REASON_OUTCOME_UNKNOWN);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_read_is_linearizable_unless_it_asks_to_be_stale),
        cmocka_unit_test(a_read_waits_for_the_latest_token_of_its_own_group),
        cmocka_unit_test(a_token_of_another_cluster_or_history_is_refused),
        cmocka_unit_test(a_token_of_a_source_that_the_node_has_yet_to_hear_of_needs_the_catalog),
        cmocka_unit_test(a_token_is_foreign_only_by_a_current_catalog),
        cmocka_unit_test(no_refusal_of_a_command_is_certain_after_a_lost_attempt),
    };
    return cmocka_run_group_tests_name("route_call", tests, NULL, NULL);
}
