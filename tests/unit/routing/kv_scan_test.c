/* Shows that a scan which cannot end in one call returns a page. The test stands in for the host.
 */
#include "flotilla/v1/kv.pb-c.h"
#include "groups/machines/kv/kv_command.h"
#include "groups/routing/kv_routes.h"
#include "groups/routing/router_parts.h"
#include "tests/support/unit.h"
#include "tests/unit/routing/group_records.h"

enum { SHARD_COUNT = 2, FIRST_GROUP_ID = 5, TIMEOUT_MS = 10 * 1000, MANY_STEPS = 1000 };

static struct router router;
static struct arena arena;
static uint64_t now_ms;
static struct host_request query; /* The latest. */
static const KvSpan *queried_span;
static const Flotilla__V1__ScanResponse *page;

/* This keeps the real host out of the program. */
void host_submit(struct host *host, const struct host_request *request)
{
    (void)host;
    query = *request;
    const KvCommand *command =
        message_unpack(&flotilla__disk__v1__kv_command__descriptor, request->payload, &arena);
    queried_span = command->requests[0]->operation->scan->span;
}

void host_call_later(struct host *host, uint64_t due_ms, host_later_handler *handler, void *context)
{
    (void)host;
    now_ms = due_ms;
    handler(context, false);
}

bool host_is_node_live(const struct host *host, uint64_t node_id)
{
    (void)host;
    (void)node_id;
    return true;
}

static uint64_t read_clock(struct platform *platform)
{
    (void)platform;
    return now_ms;
}

static void open_keyspace(bool hashed)
{
    static struct platform platform = {.now_ms = read_clock};
    router = (struct router){.platform = &platform, .directory = directory_create()};
    add_shard(router.directory, FIRST_GROUP_ID, "space:0", 1, "", "m");
    add_shard(router.directory, FIRST_GROUP_ID + 1, "space:1", 1, "m", "");
    announce_keyspace(router.directory, 1, "default", hashed);
}

static void close_keyspace(void)
{
    directory_destroy(router.directory);
    arena_free(&arena);
    page = NULL;
}

static void keep_page(struct route_call *call, const struct status *status,
                      const ProtobufCMessage *response)
{
    (void)call;
    assert_int_equal(status->reason, REASON_OK);
    page = message_unpack(response->descriptor, message_pack(response, &arena), &arena);
}

/* Goes on from the last page, if there is one. */
static void start_scan(bool count_only)
{
    Flotilla__V1__ScanRequest *request =
        message_create(&flotilla__v1__scan_request__descriptor, &arena);
    request->count_only = count_only;
    if (page != NULL) {
        request->page_token = page->next_page_token;
    }
    page = NULL;
    static struct route_call call;
    call = (struct route_call){.router = &router,
                               .request = &request->base,
                               .arena = &arena,
                               .deadline_ms = now_ms + TIMEOUT_MS,
                               .finish = keep_page};
    route_kv_scan(&call);
}

static void answer(KvResult *result)
{
    KvOutcome *outcome = KV_NEW(&arena, outcome);
    outcome->results = &result;
    outcome->n_results = 1;
    KvReply reply = FLOTILLA__DISK__V1__KV_REPLY__INIT;
    reply.outcomes = &outcome;
    reply.n_outcomes = 1;
    query.on_reply(query.context, &(struct host_reply){.status = &(struct status){0},
                                                       .body = message_pack(&reply.base, &arena)});
}

static void answer_count(uint64_t count, const char *stopped_after)
{
    KvResult *result = KV_NEW(&arena, result);
    result->count = count;
    result->stopped_after = slice_to_field(slice_from_text(stopped_after));
    answer(result);
}

static void slow_count_pauses_inside_a_shard_and_goes_on_from_there(void **state)
{
    (void)state;
    for (int hashed = 0; hashed < 2; hashed++) {
        open_keyspace(hashed);
        start_scan(true);
        answer_count(2, "b");
        assert_null(page);
        now_ms += TIMEOUT_MS / 2;
        answer_count(2, "d");
        assert_non_null(page);
        assert_int_equal(page->count, 4);

        start_scan(true);
        assert_int_equal(query.group_id, FIRST_GROUP_ID);
        assert_slice_equal(slice_from_field(queried_span->start), slice_make("d", sizeof "d"));
        answer_count(1, "");
        assert_int_equal(query.group_id, FIRST_GROUP_ID + 1);
        assert_slice_equal(slice_from_field(queried_span->start),
                           slice_from_text(hashed ? "" : "m"));
        answer_count(7, "");
        assert_int_equal(page->count, 8);
        assert_int_equal(page->next_page_token.len, 0);
        close_keyspace();
    }
}

static void count_of_few_large_values_takes_a_bounded_number_of_steps(void **state)
{
    (void)state;
    open_keyspace(true);
    start_scan(true);
    for (size_t i = 0; i < MANY_STEPS && page == NULL; i++) {
        answer_count(1, "b");
    }
    assert_non_null(page);
    assert_int_not_equal(page->next_page_token.len, 0);
    close_keyspace();
}

static void slow_list_returns_what_it_has(void **state)
{
    (void)state;
    open_keyspace(false);
    start_scan(false);
    KvItem *item = KV_NEW(&arena, item);
    item->key = slice_to_field(slice_from_text("b"));
    KvResult *result = KV_NEW(&arena, result);
    result->items = &item;
    result->n_items = 1;
    now_ms += TIMEOUT_MS / 2;
    answer(result);
    assert_non_null(page);
    assert_int_equal(page->n_items, 1);

    start_scan(false);
    assert_int_equal(query.group_id, FIRST_GROUP_ID + 1);
    answer_count(0, "");
    assert_int_equal(page->next_page_token.len, 0);
    close_keyspace();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slow_count_pauses_inside_a_shard_and_goes_on_from_there),
        cmocka_unit_test(count_of_few_large_values_takes_a_bounded_number_of_steps),
        cmocka_unit_test(slow_list_returns_what_it_has),
    };
    return cmocka_run_group_tests_name("kv_scan", tests, NULL, NULL);
}
