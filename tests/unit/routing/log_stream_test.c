/* Shows how a ProposeStream orders, gathers and ends. The test stands in for the host. */
#include <inttypes.h>

#include "groups/machines/log/log_command.h"
#include "groups/routing/log_stream.h"
#include "groups/routing/router_parts.h"
#include "tests/support/unit.h"
#include "tests/unit/routing/group_records.h"

enum { ADA = 2, BEN = 3, MAX_WRITES = 16 };

struct write {
    struct host_request request;
    size_t proposal_count;
};

static struct router router;
static struct log_stream *stream;
static struct write writes[MAX_WRITES];
static size_t write_count;
static struct buffer heard; /* A word for each call on the owner. */
static bool abandon_on_response;
static bool holds_turns;
static host_later_handler *turn_handler;
static void *turn_context;

/* These four keep the real host and router out of the program. */
void host_submit(struct host *host, const struct host_request *request)
{
    (void)host;
    assert_true(write_count < MAX_WRITES);
    struct write *write = &writes[write_count++];
    *write = (struct write){.request = *request};
    struct log_operation proposal;
    for (struct reader command = reader_make(request->payload); command.rest.size > 0;) {
        assert_true(log_operation_take(&command, &proposal));
        write->proposal_count++;
    }
}

void host_call_later(struct host *host, uint64_t due_ms, host_later_handler *handler, void *context)
{
    (void)due_ms;
    host_call_soon(host, handler, context);
}

void host_call_soon(struct host *host, host_later_handler *handler, void *context)
{
    (void)host;
    assert_null(turn_handler);
    turn_handler = handler;
    turn_context = context;
}

void router_start_call(struct route_call *call)
{
    call->handler(call);
}

static void take_turn(void)
{
    host_later_handler *handler = turn_handler;
    turn_handler = NULL;
    if (handler != NULL) {
        handler(turn_context, false);
    }
}

static void respond(struct log_stream_owner *owner,
                    const Flotilla__V1__ProposeStreamResponse *response)
{
    (void)owner;
    if (response->outcome_case == FLOTILLA__V1__PROPOSE_STREAM_RESPONSE__OUTCOME_APPENDED) {
        buffer_append_format(&heard, "%" PRIu64 " ", response->appended->first_offset);
    } else {
        buffer_append_format(&heard, "%s ", response->error->reason);
    }
    if (abandon_on_response) {
        log_stream_abandon(stream);
        stream = NULL;
    }
}

static void set_paused(struct log_stream_owner *owner, bool paused)
{
    (void)owner;
    buffer_append_format(&heard, "%s ", paused ? "pause" : "resume");
}

static void finish(struct log_stream_owner *owner, const struct status *status)
{
    (void)owner;
    buffer_append_format(&heard, "end:%s ", reason_get_name(status->reason));
    stream = NULL;
}

static uint64_t read_clock(struct platform *platform)
{
    (void)platform;
    return 1;
}

static int set_up(void **state)
{
    (void)state;
    static struct platform platform = {.now_ms = read_clock};
    static struct log_stream_owner owner = {
        .respond = respond, .set_paused = set_paused, .finish = finish};
    router = (struct router){.platform = &platform, .directory = directory_create()};
    add_group(router.directory, ADA, "ada");
    add_group(router.directory, BEN, "ben");
    write_count = 0;
    abandon_on_response = false;
    holds_turns = false;
    stream = log_stream_open(&router, &platform, &owner);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    if (stream != NULL) {
        log_stream_abandon(stream);
    }
    memset(writes, 0, sizeof writes);
    directory_destroy(router.directory);
    buffer_free(&heard);
    return 0;
}

static void push_record(char *group, size_t record_bytes, const char *request_id)
{
    static uint8_t bytes[2 * MIB];
    ProtobufCBinaryData record = {record_bytes, bytes};
    Flotilla__V1__ProposeRequest proposal = FLOTILLA__V1__PROPOSE_REQUEST__INIT;
    proposal.group = group;
    proposal.records = &record;
    proposal.n_records = 1;
    proposal.request_id = slice_to_field(slice_from_text(request_id));
    Flotilla__V1__ProposeStreamRequest request = FLOTILLA__V1__PROPOSE_STREAM_REQUEST__INIT;
    request.proposal = &proposal;
    log_stream_push(stream, &request);
    if (!holds_turns) {
        take_turn();
    }
}

static void push(char *group)
{
    push_record(group, 1, "");
}

static void fail_write(size_t number, enum reason reason)
{
    struct status status = {.reason = reason};
    struct host_reply reply = {.status = &status};
    writes[number].request.on_reply(writes[number].request.context, &reply);
}

/* Gives each proposal this outcome, at rising offsets. */
static void answer_write(size_t number, struct log_outcome outcome, bool after_lost_attempt)
{
    struct buffer body = {0};
    for (size_t i = 0; i < writes[number].proposal_count; i++) {
        log_outcome_append(&outcome, &body);
        outcome.effect.first_offset++;
    }
    struct status status = {0};
    struct host_reply reply = {
        .status = &status, .body = buffer_slice(&body), .after_lost_attempt = after_lost_attempt};
    writes[number].request.on_reply(writes[number].request.context, &reply);
    buffer_free(&body);
}

static void commit_write(size_t number, uint64_t first_offset)
{
    answer_write(number, (struct log_outcome){.effect.first_offset = first_offset}, false);
}

static void expect_heard(const char *words)
{
    assert_slice_equal(buffer_slice(&heard), slice_from_text(words));
    buffer_clear(&heard);
}

static void responses_keep_request_order_and_waiting_proposals_share_an_entry(void **state)
{
    (void)state;
    push("ada");
    push("ben");
    push("ada");
    push("ada");
    log_stream_end_input(stream);
    assert_int_equal(write_count, 2);

    commit_write(1, 50);
    expect_heard("");
    commit_write(0, 0);
    expect_heard("0 50 ");
    assert_int_equal(writes[2].request.group_id, ADA);
    assert_int_equal(writes[2].proposal_count, 2);
    commit_write(2, 1);
    expect_heard("1 2 end:OK ");
}

static void certain_refusals_are_answered_and_the_stream_goes_on(void **state)
{
    (void)state;
    push("ada");
    push_record("ada", 0, "");
    push("no such name");
    Flotilla__V1__ProposeStreamRequest empty = FLOTILLA__V1__PROPOSE_STREAM_REQUEST__INIT;
    log_stream_push(stream, &empty);
    push("ada");
    fail_write(0, REASON_NO_QUORUM);
    commit_write(1, 0);
    expect_heard("NO_QUORUM INVALID_ARGUMENT INVALID_ARGUMENT INVALID_ARGUMENT 0 ");

    push("absent");
    assert_int_equal(writes[2].request.group_id, CATALOG_GROUP_ID);
    commit_write(2, 0);
    expect_heard("NOT_FOUND ");
}

static void unknown_outcome_ends_the_stream_and_nothing_more_is_sent(void **state)
{
    (void)state;
    push("ben");
    push("ada");
    push("ada");
    fail_write(1, REASON_OUTCOME_UNKNOWN);
    push("ben");
    commit_write(0, 7);
    expect_heard("7 end:OUTCOME_UNKNOWN ");
    assert_int_equal(write_count, 2);
}

static void refusal_after_a_lost_attempt_counts_only_if_remembered(void **state)
{
    (void)state;
    push_record("ada", 1, "a");
    push_record("ada", 1, "b");
    assert_true(writes[0].request.repeatable);
    answer_write(
        0, (struct log_outcome){.status.reason = REASON_PRECONDITION_FAILED, .remembered = true},
        true);
    answer_write(1, (struct log_outcome){.status.reason = REASON_OVERLOADED}, true);
    expect_heard("PRECONDITION_FAILED end:OUTCOME_UNKNOWN ");
}

static void entry_is_repeatable_only_if_every_proposal_has_an_id(void **state)
{
    (void)state;
    push("ada");
    push("ada");
    push_record("ada", 1, "a");
    commit_write(0, 0);
    assert_false(writes[1].request.repeatable);
    commit_write(1, 1);
}

static void full_stream_pauses_until_there_is_room(void **state)
{
    (void)state;
    for (size_t i = 0; i < LOG_STREAM_MAX_BYTES / (2 * MIB); i++) {
        expect_heard("");
        push_record("ada", 2 * MIB, "");
    }
    expect_heard("pause ");
    commit_write(0, 0);
    expect_heard("0 resume ");
    assert_int_equal(writes[1].proposal_count, 1);

    for (size_t i = 0; i < LOG_STREAM_MAX_REQUESTS; i++) {
        push("ada");
    }
    expect_heard("pause ");
    log_stream_abandon(stream);
    stream = NULL;
    commit_write(1, 1);
    expect_heard("");
    assert_int_equal(write_count, 2);
}

static void owner_may_leave_from_inside_a_response(void **state)
{
    (void)state;
    push("ada");
    push_record("ada", 0, "");
    push("ben");
    abandon_on_response = true;
    commit_write(0, 0);
    commit_write(1, 0);
    expect_heard("0 ");
}

#define STREAM_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

static void proposals_of_one_turn_share_a_write(void **state)
{
    (void)state;
    holds_turns = true;
    push("ben");
    push("ada");
    push("ada");
    log_stream_end_input(stream);
    assert_int_equal(write_count, 1);
    take_turn();
    assert_int_equal(write_count, 2);
    assert_int_equal(writes[1].proposal_count, 2);
    answer_write(0, (struct log_outcome){0}, false);
    answer_write(1, (struct log_outcome){0}, false);
    assert_string_equal((char *)heard.data, "0 0 1 end:OK ");
}

static void stream_abandoned_before_its_turn_writes_nothing(void **state)
{
    (void)state;
    holds_turns = true;
    push("ben");
    push("ada");
    log_stream_abandon(stream);
    stream = NULL;
    fail_write(0, REASON_NO_QUORUM);
    take_turn();
    assert_int_equal(write_count, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(proposals_of_one_turn_share_a_write, set_up, tear_down),
        cmocka_unit_test_setup_teardown(stream_abandoned_before_its_turn_writes_nothing, set_up,
                                        tear_down),
        STREAM_TEST(responses_keep_request_order_and_waiting_proposals_share_an_entry),
        STREAM_TEST(certain_refusals_are_answered_and_the_stream_goes_on),
        STREAM_TEST(unknown_outcome_ends_the_stream_and_nothing_more_is_sent),
        STREAM_TEST(refusal_after_a_lost_attempt_counts_only_if_remembered),
        STREAM_TEST(entry_is_repeatable_only_if_every_proposal_has_an_id),
        STREAM_TEST(full_stream_pauses_until_there_is_room),
        STREAM_TEST(owner_may_leave_from_inside_a_response),
    };
    return cmocka_run_group_tests_name("log_stream", tests, NULL, NULL);
}
