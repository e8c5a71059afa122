/* Shows the client's calls, streams and failures, against our own server. */
#include "rpc/client.h"

#include <grpc/health/v1/health.pb-c.h>
#include <unistd.h>

#include "rpc/wire/text.h"
#include "tests/unit/rpc/fixture.h"

struct outcome {
    size_t end_count;
    size_t ok_count;
    size_t writable_count;
    enum rpc_code code;
    bool never_handled;
    char text[700]; /* "REASON: message" */
    struct buffer bytes;
};

static struct rpc_channel *channel;
static struct outcome outcome;

static void on_message(void *context, void *message, struct slice bytes)
{
    (void)context;
    (void)message;
    buffer_append(&outcome.bytes, bytes);
}

static void on_writable(void *context)
{
    (void)context;
    outcome.writable_count++;
}

static void on_end(void *context, const struct rpc_result *result)
{
    on_message(context, result->message, result->bytes);
    outcome.end_count++;
    outcome.ok_count += result->status.code == RPC_OK;
    outcome.code = result->status.code;
    outcome.never_handled = result->never_handled;
    snprintf(outcome.text, sizeof outcome.text, "%s: %s", result->status.reason,
             result->status.message);
}

static void start(struct rpc_server_options server, struct rpc_channel_options client)
{
    fixture_start(server);
    client.reason_trailer = "test-error";
    channel = rpc_channel_create(&fixture.loop, fixture.address, &client);
    outcome = (struct outcome){0};
}

static void start_plainly(void)
{
    start((struct rpc_server_options){0}, (struct rpc_channel_options){0});
}

static void stop(void)
{
    rpc_channel_destroy(channel);
    fixture_stop();
    buffer_free(&outcome.bytes);
}

static struct rpc_stream *call(const char *path, struct slice request, uint64_t timeout_ms)
{
    struct rpc_call_options options = {.path = path, .timeout_ms = timeout_ms};
    return rpc_channel_call_bytes(channel, &options, request, on_end, NULL);
}

static void expect_end(enum rpc_code code, bool never_handled)
{
    size_t count = outcome.end_count;
    RUN_UNTIL(outcome.end_count > count);
    assert_int_equal(outcome.code, code);
    assert_int_equal(outcome.never_handled, never_handled);
}

TEST(a_message_makes_the_round_trip_through_a_name)
{
    start_plainly();
    rpc_channel_destroy(channel);
    char address[32];
    snprintf(address, sizeof address, "localhost:%u", rpc_listener_get_port(fixture.listener));
    channel = rpc_channel_create(&fixture.loop, address, &(struct rpc_channel_options){0});
    Grpc__Health__V1__HealthCheckRequest request = GRPC__HEALTH__V1__HEALTH_CHECK_REQUEST__INIT;
    request.service = "hi";
    struct rpc_call_options options = {.path = "/t.T/Typed", .reply_type = request.base.descriptor};
    rpc_channel_call(channel, &options, &request.base, on_end, NULL);
    expect_end(RPC_OK, false);
    assert_slice_equal(buffer_slice(&outcome.bytes), TEXT("\x0a\2hi"));
    stop();
}

TEST(metadata_and_deadline_go_out_and_the_reason_comes_back)
{
    start_plainly();
    struct rpc_metadata metadata = {"key-bin", TEXT("\0\xff")};
    struct rpc_call_options options = {"/t.T/Hold", NULL, 90000, &metadata, 1};
    rpc_channel_call_bytes(channel, &options, SLICE_EMPTY, on_end, NULL);
    RUN_UNTIL(fixture.held_count == 1);
    struct slice value;
    assert_true(rpc_call_find_metadata(fixture.held[0], "key-bin", 0, &value));
    assert_slice_equal(value, metadata.value);
    assert_in_range(rpc_call_get_remaining_ms(fixture.held[0]), 60000, 90001);
    rpc_call_fail(fixture_take(0), &(struct rpc_status){RPC_ABORTED, "WHY", "100% caf\xc3\xa9"});
    expect_end(RPC_ABORTED, false);
    assert_string_equal(outcome.text, "WHY: 100% caf\xc3\xa9");
    stop();
}

TEST(calls_beyond_the_servers_limits_wait_their_turn)
{
    start((struct rpc_server_options){.max_streams = 8, .connection_request_bytes = MIB},
          (struct rpc_channel_options){0});
    for (int i = 0; i < 500; i++) {
        call("/t.T/Echo", fixture_get_bytes(i < 10 ? MIB : 10), 60000);
    }
    RUN_UNTIL(outcome.end_count == 500);
    assert_int_equal(outcome.ok_count, 500);
    stop();
}

TEST(a_stream_carries_large_messages_and_reports_writable)
{
    start((struct rpc_server_options){.max_message_bytes = 8 * MIB, .stream_window_bytes = MIB},
          (struct rpc_channel_options){0});
    static const struct rpc_stream_events events = {on_message, on_writable, on_end};
    struct rpc_stream *stream = rpc_channel_open_stream(
        channel, &(struct rpc_call_options){.path = "/t.T/Stream"}, &events, NULL);
    struct slice all = fixture_get_bytes(8 * MIB + 3);
    rpc_stream_send_bytes(stream, slice_make(all.data, 8 * MIB));
    assert_false(rpc_stream_is_writable(stream));
    RUN_UNTIL(outcome.writable_count == 1);
    rpc_stream_send_bytes(stream, slice_skip(all, 8 * MIB));
    RUN_UNTIL(outcome.bytes.size == all.size);
    rpc_stream_close_send(stream);
    expect_end(RPC_OK, false);
    assert_true(slice_equal(buffer_slice(&outcome.bytes), all));
    stop();
}

TEST(deadlines_and_cancellation_end_a_call_at_any_stage)
{
    start((struct rpc_server_options){.max_streams = 1}, (struct rpc_channel_options){0});
    rpc_stream_cancel(call("/t.T/Hold", SLICE_EMPTY, 0));
    expect_end(RPC_CANCELLED, true);
    struct rpc_stream *running = call("/t.T/Hold", SLICE_EMPTY, 0);
    RUN_UNTIL(fixture.held_count == 1);
    call("/t.T/Hold", SLICE_EMPTY, 5);
    expect_end(RPC_DEADLINE_EXCEEDED, true);
    rpc_stream_cancel(running);
    expect_end(RPC_CANCELLED, false);
    RUN_UNTIL(fixture.cancel_count == 1);
    rpc_call_finish(fixture_take(0));

    /* Submitted, but cancelled before its first frame is written: its place must come free. */
    rpc_stream_cancel(call("/t.T/Echo", SLICE_EMPTY, 0));
    expect_end(RPC_CANCELLED, false);
    call("/t.T/Echo", SLICE_EMPTY, 0);
    expect_end(RPC_OK, false);
    call("/t.T/Hold", SLICE_EMPTY, 20);
    expect_end(RPC_DEADLINE_EXCEEDED, false);
    stop();
}

TEST(only_a_call_that_was_not_sent_counts_as_never_handled)
{
    start_plainly();
    call("/t.T/Hold", SLICE_EMPTY, 0);
    RUN_UNTIL(fixture.held_count == 1);
    rpc_server_destroy(fixture.server);
    fixture.server = NULL;
    expect_end(RPC_UNAVAILABLE, false);
    rpc_call_finish(fixture_take(0));

    rpc_listener_close(fixture.listener);
    fixture.listener = NULL;
    call("/t.T/Echo", SLICE_EMPTY, 0);
    expect_end(RPC_UNAVAILABLE, true);
    assert_string_equal(outcome.text, ": cannot connect: connection refused");
    stop();
}

TEST(after_goaway_old_calls_finish_and_new_ones_reconnect)
{
    start_plainly();
    call("/t.T/Hold", SLICE_EMPTY, 0);
    RUN_UNTIL(fixture.held_count == 1);
    call("/t.T/Hold", SLICE_EMPTY, 0);
    RUN_UNTIL(fixture.held_count == 2);
    struct rpc_server *old = fixture.server;
    fixture_drain(FIXTURE_PATIENCE_MS * 2);
    fixture.server = rpc_server_create(&fixture.loop, &(struct rpc_server_options){0});
    rpc_call_reply_bytes(fixture_take(0), TEXT("behind the GOAWAY"));
    expect_end(RPC_OK, false);

    call("/grpc.health.v1.Health/Check", SLICE_EMPTY, 0);
    expect_end(RPC_OK, false);
    rpc_call_reply_bytes(fixture_take(1), TEXT("still open"));
    expect_end(RPC_OK, false);
    RUN_UNTIL(fixture.is_drained);
    rpc_server_destroy(old);
    stop();
}

/* A scripted server, whose every byte the test writes. */

#define SETTINGS_FRAME "\0\0\0\4\0\0\0\0\0"
#define STATUS_200_FRAME(id) "\0\0\1\1\4\0\0\0" id "\x88"
#define RESET_FRAME(id, code) "\0\0\4\3\0\0\0\0" id "\0\0\0" code
#define GOAWAY_FRAME(last_id) "\0\0\x08\7\0\0\0\0\0\0\0\0" last_id "\0\0\0\0"
#define INTERNAL_ERROR "\2"
#define REFUSED_STREAM "\7"

static struct {
    struct rpc_listener *listener;
    int fd;
    struct buffer heard;
} scripted;

static void keep_descriptor(void *context, int fd)
{
    (void)context;
    scripted.fd = fd;
}

static void start_scripted(struct rpc_channel_options options)
{
    start_plainly();
    rpc_channel_destroy(channel);
    scripted.fd = -1;
    assert_int_equal(
        rpc_listener_open(&fixture.loop, "127.0.0.1:0", keep_descriptor, NULL, &scripted.listener),
        0);
    char address[32];
    snprintf(address, sizeof address, "127.0.0.1:%u", rpc_listener_get_port(scripted.listener));
    channel = rpc_channel_create(&fixture.loop, address, &options);
}

static void stop_scripted(void)
{
    close(scripted.fd);
    buffer_free(&scripted.heard);
    rpc_listener_close(scripted.listener);
    stop();
}

static void say(struct slice frames)
{
    RUN_UNTIL(scripted.fd >= 0);
    assert_int_equal(write(scripted.fd, frames.data, frames.size), frames.size);
}

static bool has_heard(const char *text)
{
    uint8_t bytes[KIB];
    ssize_t size = read(scripted.fd, bytes, sizeof bytes);
    buffer_append(&scripted.heard, slice_make(bytes, MAX(size, 0)));
    return scripted.heard.size > 0 &&
           memmem(scripted.heard.data, scripted.heard.size, text, strlen(text)) != NULL;
}

/* Returns once the calls are on the wire, as streams 1, 3 and 5. */
static void send_three_calls(void)
{
    call("/t.T/Echo", TEXT("first"), 0);
    call("/t.T/Echo", TEXT("second"), 0);
    call("/t.T/Echo", TEXT("third"), 0);
    say(TEXT(SETTINGS_FRAME));
    RUN_UNTIL(has_heard("third"));
}

TEST(a_refused_stream_was_never_handled_unless_its_response_had_begun)
{
    start_scripted((struct rpc_channel_options){0});
    send_three_calls();
    say(TEXT(RESET_FRAME("\1", REFUSED_STREAM)));
    expect_end(RPC_UNAVAILABLE, true);
    assert_string_equal(outcome.text, ": the server refused the call");
    say(TEXT(STATUS_200_FRAME("\3") RESET_FRAME("\3", REFUSED_STREAM)));
    expect_end(RPC_UNAVAILABLE, false);
    say(TEXT(RESET_FRAME("\5", INTERNAL_ERROR)));
    expect_end(RPC_INTERNAL, false);

    /* The connection is still good. */
    call("/t.T/Echo", TEXT("fourth"), 0);
    RUN_UNTIL(has_heard("fourth"));
    stop_scripted();
}

TEST(only_the_calls_beyond_goaway_were_never_handled)
{
    start_scripted((struct rpc_channel_options){0});
    send_three_calls();
    say(TEXT(GOAWAY_FRAME("\3")));
    expect_end(RPC_UNAVAILABLE, true);
    assert_int_equal(outcome.end_count, 1);
    assert_int_equal(shutdown(scripted.fd, SHUT_WR), 0);
    expect_end(RPC_UNAVAILABLE, false);
    assert_int_equal(outcome.end_count, 3);
    stop_scripted();
}

static void expect_mute_server_to_fail(struct slice greeting, struct rpc_channel_options options)
{
    start_scripted(options);
    call("/t.T/Echo", SLICE_EMPTY, 0);
    say(greeting);
    expect_end(RPC_UNAVAILABLE, greeting.size == 0);
    stop_scripted();
}

TEST(a_server_that_never_greets_or_falls_silent_is_given_up)
{
    expect_mute_server_to_fail(TEXT(""), (struct rpc_channel_options){.connect_timeout_ms = 200});
    expect_mute_server_to_fail(
        TEXT(SETTINGS_FRAME),
        (struct rpc_channel_options){.keepalive_interval_ms = 20, .keepalive_timeout_ms = 20});
}

TEST(an_oversized_reply_fails_without_a_reason)
{
    start((struct rpc_server_options){0}, (struct rpc_channel_options){.max_message_bytes = 9});
    call("/t.T/Echo", fixture_get_bytes(10), 0);
    expect_end(RPC_RESOURCE_EXHAUSTED, false);
    assert_int_equal(outcome.text[0], ':');
    stop();
}

TEST(destroying_a_channel_cancels_its_calls)
{
    start((struct rpc_server_options){.max_streams = 1}, (struct rpc_channel_options){0});
    call("/t.T/Hold", SLICE_EMPTY, 60000);
    call("/t.T/Hold", SLICE_EMPTY, 60000);
    RUN_UNTIL(fixture.held_count == 1);
    stop();
    assert_int_equal(outcome.end_count, 2);
    assert_int_equal(outcome.code, RPC_CANCELLED);
}

static void answer_held_call(uv_prepare_t *prepare)
{
    rpc_call_reply_bytes(fixture_take(0), TEXT("late"));
    uv_close((uv_handle_t *)prepare, NULL);
}

TEST(an_answer_given_just_before_the_poll_keeps_the_loop_awake)
{
    start_plainly();
    call("/t.T/Hold", SLICE_EMPTY, 0);
    RUN_UNTIL(fixture.held_count == 1 && uv_backend_timeout(&fixture.loop) != 0);
    uv_prepare_t prepare;
    uv_prepare_init(&fixture.loop, &prepare);
    uv_prepare_start(&prepare, answer_held_call);
    uv_run(&fixture.loop, UV_RUN_NOWAIT);
    assert_int_equal(uv_backend_timeout(&fixture.loop), 0);
    expect_end(RPC_OK, false);
    stop();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_message_makes_the_round_trip_through_a_name),
        cmocka_unit_test(metadata_and_deadline_go_out_and_the_reason_comes_back),
        cmocka_unit_test(calls_beyond_the_servers_limits_wait_their_turn),
        cmocka_unit_test(a_stream_carries_large_messages_and_reports_writable),
        cmocka_unit_test(deadlines_and_cancellation_end_a_call_at_any_stage),
        cmocka_unit_test(only_a_call_that_was_not_sent_counts_as_never_handled),
        cmocka_unit_test(after_goaway_old_calls_finish_and_new_ones_reconnect),
        cmocka_unit_test(a_refused_stream_was_never_handled_unless_its_response_had_begun),
        cmocka_unit_test(only_the_calls_beyond_goaway_were_never_handled),
        cmocka_unit_test(a_server_that_never_greets_or_falls_silent_is_given_up),
        cmocka_unit_test(an_oversized_reply_fails_without_a_reason),
        cmocka_unit_test(destroying_a_channel_cancels_its_calls),
        cmocka_unit_test(an_answer_given_just_before_the_poll_keeps_the_loop_awake),
    };
    return cmocka_run_group_tests_name("rpc client", tests, NULL, NULL);
}
