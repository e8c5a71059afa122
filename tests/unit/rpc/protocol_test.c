/* Shows that the server speaks gRPC over HTTP/2 as the protocol asks, edge cases included. */
#define ZLIB_CONST
#include <zlib.h>

#include "base/fields.h"
#include "rpc/wire/text.h"
#include "tests/unit/rpc/raw_client.h"

static struct raw *raw;

static int start(void **state)
{
    (void)state;
    fixture_start((struct rpc_server_options){.max_message_bytes = 100 * KIB});
    raw = raw_connect();
    return 0;
}

static int stop(void **state)
{
    (void)state;
    raw_close(raw);
    fixture_stop();
    return 0;
}

TEST(settings_come_first_and_trailers_end_a_success)
{
    int id = raw_call(raw, "/t.T/Echo", TEXT("hello"));
    raw_expect_reply(raw, id, TEXT("hello"));
    assert_int_equal(raw->first_frame_type, NGHTTP2_SETTINGS);
    assert_int_equal(raw_get(raw, id)->header_blocks, 2);
    assert_true(raw_has_header(raw, id, ":status: 200\ncontent-type: application/grpc\n"));
}

TEST(only_posts_of_grpc_content_are_served)
{
    const char *cases[][3] = {
        {"POST", "application/grpc+proto", ":status: 200"},
        {"POST", "application/grpc;v=1", ":status: 200"},
        {"POST", "application/grpc-web", ":status: 415"},
        {"POST", "application/grpc+json", ":status: 415"},
        {"GET", "application/grpc", ":status: 405"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int id = raw_open_exactly(raw, (const char *[]){":method", cases[i][0], ":scheme", "http",
                                                        ":path", "/t.T/Echo", "content-type",
                                                        cases[i][1], NULL});
        raw_send_message(raw, id, 0, SLICE_EMPTY, true);
        RUN_UNTIL(raw_get(raw, id)->has_ended);
        assert_true(raw_has_header(raw, id, cases[i][2]));
    }
}

TEST(malformed_headers_reset_only_their_stream)
{
    int ids[] = {
        raw_open(raw, "/t.T/Echo", "Capital", "x"),
        raw_open(raw, "/t.T/Echo", "key", "line\nbreak"),
        raw_open(raw, "/t.T/Echo", ":path", "/t.T/Hold"),
        raw_open_exactly(raw, (const char *[]){":method", "POST", NULL}),
    };
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        RUN_UNTIL(raw_get(raw, ids[i])->is_reset);
        assert_int_equal(raw_get(raw, ids[i])->reset_code, NGHTTP2_PROTOCOL_ERROR);
    }
    raw_expect_reply(raw, raw_call(raw, "/t.T/Echo", TEXT("on")), TEXT("on"));
}

TEST(messages_are_found_however_frames_cut_them)
{
    struct slice three = TEXT("\0\0\0\0\2hi\0\0\0\0\0\0\0\0\0\1!");
    for (size_t cut = 0; cut <= three.size; cut++) {
        int id = raw_open(raw, "/t.T/Stream", NULL, NULL);
        raw_send_data(raw, id, slice_make(three.data, cut), false);
        raw_send_data(raw, id, slice_skip(three, cut), false);
        raw_send_data(raw, id, SLICE_EMPTY, true);
        raw_expect_status(raw, id, RPC_OK, NULL);
        assert_slice_equal(buffer_slice(&raw_get(raw, id)->data), three);
    }
}

TEST(a_unary_request_is_exactly_one_whole_message)
{
    const struct slice bodies[] = {SLICE_EMPTY, TEXT("\0\0\0\0\0\0\0\0\0\0"), TEXT("\0\0"),
                                   TEXT("\0\0\0\0\2h")};
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        int id = raw_open(raw, "/t.T/Hold", NULL, NULL);
        raw_send_data(raw, id, bodies[i], true);
        raw_expect_status(raw, id, i < 2 ? RPC_UNIMPLEMENTED : RPC_INTERNAL, "INVALID_ARGUMENT");
    }
    assert_int_equal(fixture.held_count, 0);
}

TEST(a_refused_message_ends_a_stream_after_the_earlier_answers)
{
    int id = raw_open(raw, "/t.T/Stream", NULL, NULL);
    raw_send_data(raw, id, TEXT("\0\0\0\0\1a\0\xff\xff\xff\xff"), false);
    raw_expect_status(raw, id, RPC_RESOURCE_EXHAUSTED, "TOO_LARGE");
    assert_slice_equal(buffer_slice(&raw_get(raw, id)->data), TEXT("\0\0\0\0\1a"));
}

TEST(an_unknown_method_gets_trailers_only_and_then_a_reset)
{
    int id = raw_open(raw, "/t.T/echo", NULL, NULL);
    raw_expect_status(raw, id, RPC_UNIMPLEMENTED, "UNIMPLEMENTED");
    assert_int_equal(raw_get(raw, id)->header_blocks, 1);
    RUN_UNTIL(raw_get(raw, id)->is_reset);
    assert_int_equal(raw_get(raw, id)->reset_code, NGHTTP2_NO_ERROR);
}

TEST(an_unparsable_request_is_internal_and_names_the_cause)
{
    int id = raw_call(raw, "/t.T/Typed", TEXT("\x0a\x05hi"));
    raw_expect_status(raw, id, RPC_INTERNAL, "INVALID_ARGUMENT");
    assert_true(raw_has_header(raw, id, "malformed or truncated"));
    id = raw_call(raw, "/t.T/Typed", TEXT("\x0a\x01\xff"));
    raw_expect_status(raw, id, RPC_INTERNAL, "INVALID_ARGUMENT");
    assert_true(raw_has_header(raw, id, "service must be UTF-8"));
}

static int fail_call_with(const char *message)
{
    int id = raw_call(raw, "/t.T/Hold", SLICE_EMPTY);
    RUN_UNTIL(fixture.held_count == 1);
    rpc_call_fail(fixture_take(0), &(struct rpc_status){RPC_ABORTED, "WHY", message});
    raw_expect_status(raw, id, RPC_ABORTED, "WHY");
    return id;
}

TEST(an_error_has_an_encoded_message_and_matching_details)
{
    int id = fail_call_with(" 5% \xc3\xa9\xff\n ");
    assert_true(raw_has_header(raw, id, "grpc-message: %205%25 %C3%A9%EF%BF%BD%0A%20\n"));

    const char *key = "grpc-status-details-bin: ";
    const char *value = strstr((char *)raw_get(raw, id)->headers.data, key) + strlen(key);
    struct buffer status = {0};
    assert_true(rpc_text_append_base64_decoded(&status, slice_make(value, strcspn(value, "=\n"))));
    assert_true(slice_starts_with(buffer_slice(&status), TEXT("\x08\x0a")));
    struct slice any = fields_find(buffer_slice(&status), 3);
    assert_slice_equal(fields_find(any, 1), TEXT("type.googleapis.com/google.rpc.ErrorInfo"));
    assert_slice_equal(fields_find(any, 2), TEXT("\x0a\x03WHY\x12\x0ctest.example"));
    buffer_free(&status);
}

TEST(a_long_message_is_cut_to_keep_trailers_small)
{
    char message[9000] = "";
    memset(message, '\xff', sizeof message - 1);
    assert_true(raw_get(raw, fail_call_with(message))->headers.size < 4 * KIB);
}

TEST(binary_metadata_is_split_and_decoded)
{
    int id = raw_open(raw, "/t.T/Stream", "key-bin", "YQ==, YWI,YWJj");
    RUN_UNTIL(fixture.held_count == 1);
    struct slice value;
    for (size_t i = 0; i < 3; i++) {
        assert_true(rpc_call_find_metadata(fixture.held[0], "key-bin", i, &value));
        assert_slice_equal(value, slice_make("abc", i + 1));
    }
    assert_false(rpc_call_find_metadata(fixture.held[0], "key-bin", 3, &value));
    assert_false(raw_get(raw, id)->has_ended);
    raw_expect_status(raw, raw_open(raw, "/t.T/Echo", "key-bin", "*"), RPC_INTERNAL,
                      "INVALID_ARGUMENT");
}

TEST(deadlines_are_read_and_expiry_cancels)
{
    raw_open(raw, "/t.T/Stream", NULL, NULL);
    raw_open(raw, "/t.T/Stream", "grpc-timeout", "99999999H");
    int id = raw_open(raw, "/t.T/Stream", "grpc-timeout", "20000u");
    RUN_UNTIL(raw_get(raw, id)->is_reset);
    assert_int_equal(raw_get(raw, id)->reset_code, NGHTTP2_CANCEL);
    assert_int_equal(fixture.cancel_count, 1);
    assert_true(rpc_call_get_remaining_ms(fixture.held[0]) == RPC_NO_DEADLINE);
    assert_true(rpc_call_get_remaining_ms(fixture.held[1]) > 99999998ULL * 3600000);
    assert_int_equal(rpc_call_get_remaining_ms(fixture.held[2]), 0);
    raw_expect_status(raw, raw_open(raw, "/t.T/Echo", "grpc-timeout", "1x"), RPC_INTERNAL,
                      "INVALID_ARGUMENT");
}

TEST(a_call_outlives_its_stream_its_connection_and_its_server)
{
    int id = raw_call(raw, "/t.T/Hold", TEXT("first"));
    raw_call(raw, "/t.T/Hold", TEXT("second"));
    raw_send_u32(raw, NGHTTP2_RST_STREAM, id, NGHTTP2_CANCEL);
    RUN_UNTIL(fixture.cancel_count == 1);
    assert_true(rpc_call_is_cancelled(fixture.held[0]));
    rpc_call_reply_bytes(fixture_take(0), TEXT("dropped"));

    rpc_server_destroy(fixture.server);
    fixture.server = NULL;
    RUN_UNTIL(raw_poll(raw)->is_closed);
    assert_int_equal(fixture.cancel_count, 2);
    assert_slice_equal(rpc_call_get_request_bytes(fixture.held[1]), TEXT("second"));
    rpc_call_reply_bytes(fixture_take(1), TEXT("dropped"));
}

TEST(many_cancellations_do_not_end_the_connection)
{
    for (int i = 0; i < 1500; i++) {
        raw_send_u32(raw, NGHTTP2_RST_STREAM, raw_open(raw, "/t.T/Echo", NULL, NULL),
                     NGHTTP2_CANCEL);
    }
    raw_expect_reply(raw, raw_call(raw, "/t.T/Echo", TEXT("on")), TEXT("on"));
    assert_int_equal(raw->goaways, 0);
}

static int send_compressed(const char *encoding, int window_bits, struct slice plain, size_t cut)
{
    uint8_t packed[8 * KIB];
    z_stream zlib = {.next_in = plain.data,
                     .avail_in = plain.size,
                     .next_out = packed,
                     .avail_out = sizeof packed};
    assert_int_equal(deflateInit2(&zlib, 6, Z_DEFLATED, window_bits, 8, 0), Z_OK);
    assert_int_equal(deflate(&zlib, Z_FINISH), Z_STREAM_END);
    deflateEnd(&zlib);
    int id = raw_open(raw, "/t.T/Echo", "grpc-encoding", encoding);
    raw_send_message(raw, id, 1, slice_make(packed, zlib.total_out - cut), true);
    return id;
}

TEST(each_message_is_inflated_as_its_flag_says)
{
    struct slice plain = fixture_get_bytes(20000);
    raw_expect_reply(raw, send_compressed("gzip", 31, plain, 0), plain);
    raw_expect_reply(raw, send_compressed("deflate", 15, plain, 0), plain);
    int id = raw_open(raw, "/t.T/Echo", "grpc-encoding", "gzip");
    raw_send_message(raw, id, 0, TEXT("plain"), true);
    raw_expect_reply(raw, id, TEXT("plain"));
}

TEST(bad_compression_is_refused)
{
    int id = send_compressed("snappy", 15, TEXT("x"), 0);
    raw_expect_status(raw, id, RPC_UNIMPLEMENTED, "UNIMPLEMENTED");
    assert_true(raw_has_header(raw, id, "grpc-accept-encoding: identity,deflate,gzip\n"));
    raw_expect_status(raw, send_compressed("identity", 15, TEXT("x"), 0), RPC_INTERNAL,
                      "INVALID_ARGUMENT");
    raw_expect_status(raw, send_compressed("gzip", 31, TEXT("x"), 1), RPC_INTERNAL,
                      "INVALID_ARGUMENT");
}

TEST(sizes_are_checked_on_the_prefix_while_inflating_and_on_headers)
{
    int id = raw_open(raw, "/t.T/Echo", NULL, NULL);
    raw_send_prefix(raw, id, 0, 100 * KIB + 1);
    raw_expect_status(raw, id, RPC_RESOURCE_EXHAUSTED, "TOO_LARGE");
    raw_expect_status(raw, send_compressed("gzip", 31, fixture_get_bytes(100 * KIB + 1), 0),
                      RPC_RESOURCE_EXHAUSTED, "TOO_LARGE");
    char value[9000] = "";
    memset(value, 'v', sizeof value - 1);
    raw_expect_status(raw, raw_open(raw, "/t.T/Echo", "key", value), RPC_RESOURCE_EXHAUSTED,
                      "TOO_LARGE");
}

TEST(a_paused_call_gets_no_window_and_blocks_no_other)
{
    int id = raw_open(raw, "/t.T/Stream", NULL, NULL);
    RUN_UNTIL(fixture.held_count == 1);
    rpc_call_pause(fixture.held[0]);
    raw_send_message(raw, id, 0, fixture_get_bytes(RAW_WINDOW_BYTES - 5), false);
    raw_expect_reply(raw, raw_call(raw, "/t.T/Echo", TEXT("on")), TEXT("on"));
    assert_int_equal(fixture.message_count + raw_get(raw, id)->credit_bytes, 0);

    rpc_call_resume(fixture.held[0]);
    RUN_UNTIL(raw_get(raw, id)->credit_bytes == RAW_WINDOW_BYTES);
    assert_int_equal(fixture.message_count, 1);
}

TEST(a_ping_flood_ends_in_goaway)
{
    raw_sync(raw);
    for (int i = 0; i < 1000; i++) {
        raw_send_frame(raw, NGHTTP2_PING, 0, 0, TEXT("12345678"));
    }
    RUN_UNTIL(raw_poll(raw)->is_closed);
    assert_int_equal(raw->goaway_code, NGHTTP2_ENHANCE_YOUR_CALM);
    assert_string_equal(raw->goaway_text, "too_many_pings");
}

TEST(a_drain_serves_the_calls_that_are_open_or_on_their_way)
{
    int open = raw_call(raw, "/t.T/Hold", SLICE_EMPTY);
    int watch = raw_call(raw, "/grpc.health.v1.Health/Watch", SLICE_EMPTY);
    raw_sync(raw);
    fixture_drain(FIXTURE_PATIENCE_MS * 2);
    int late = raw_call(raw, "/t.T/Echo", TEXT("late"));
    RUN_UNTIL(raw_poll(raw)->pings == 1);
    assert_int_equal(raw->goaway_last_id, INT32_MAX);
    raw_expect_reply(raw, late, TEXT("late"));
    raw_expect_status(raw, watch, RPC_UNAVAILABLE, "CLOSED");
    assert_slice_equal(buffer_slice(&raw_get(raw, watch)->data),
                       TEXT("\0\0\0\0\2\x08\1\0\0\0\0\2\x08\2"));

    raw_send_frame(raw, NGHTTP2_PING, NGHTTP2_FLAG_ACK, 0, slice_make(raw->last_ping, 8));
    RUN_UNTIL(raw_poll(raw)->goaways == 2);
    assert_int_equal(raw->goaway_last_id, late);
    assert_false(fixture.is_drained);
    rpc_call_reply_bytes(fixture_take(0), TEXT("done"));
    raw_expect_reply(raw, open, TEXT("done"));
    RUN_UNTIL(fixture.is_drained);
}

TEST(the_end_of_grace_never_calls_a_started_write_closed)
{
    int write = raw_call(raw, "/t.T/Hold", SLICE_EMPTY);
    int read = raw_call(raw, "/t.T/HoldSafe", SLICE_EMPTY);
    int unstarted = raw_open(raw, "/t.T/Hold", NULL, NULL);
    raw_sync(raw);
    fixture_drain(10);
    raw_expect_status(raw, write, RPC_UNKNOWN, "OUTCOME_UNKNOWN");
    raw_expect_status(raw, read, RPC_UNAVAILABLE, "CLOSED");
    raw_expect_status(raw, unstarted, RPC_UNAVAILABLE, "CLOSED");
    RUN_UNTIL(fixture.is_drained);
    assert_int_equal(fixture.cancel_count, 2);
}

TEST(health_answers_for_the_server_and_its_services)
{
    const char *check = "/grpc.health.v1.Health/Check";
    raw_expect_reply(raw, raw_call(raw, check, SLICE_EMPTY), TEXT("\x08\1"));
    raw_expect_status(raw, raw_call(raw, check, TEXT("\x0a\1x")), RPC_NOT_FOUND, "NOT_FOUND");
    int unknown = raw_call(raw, "/grpc.health.v1.Health/Watch", TEXT("\x0a\1x"));
    raw_sync(raw);
    rpc_server_set_serving(fixture.server, false);
    raw_expect_reply(raw, raw_call(raw, check, TEXT("\x0a\3t.T")), TEXT("\x08\2"));
    assert_slice_equal(buffer_slice(&raw_get(raw, unknown)->data), TEXT("\0\0\0\0\2\x08\3"));
    assert_false(raw_get(raw, unknown)->has_ended);
}

/* Returns one field of the answer. */
static struct slice reflect(int id, uint32_t question, const char *name, uint32_t answer)
{
    struct buffer request = {0};
    fields_append_sized(&request, question, slice_from_text(name));
    buffer_clear(&raw_get(raw, id)->data);
    raw_send_message(raw, id, 0, buffer_slice(&request), false);
    buffer_free(&request);
    raw_sync(raw);
    return fields_find(slice_skip(buffer_slice(&raw_get(raw, id)->data), 5), answer);
}

TEST(reflection_answers_each_request_and_survives_a_miss)
{
    const char *paths[] = {"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
                           "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"};
    const char *file = "grpc/health/v1/health.proto";
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        int id = raw_open(raw, paths[i], NULL, NULL);
        assert_true(slice_starts_with(reflect(id, 4, "grpc.health.v1.Heal", 7), TEXT("\x08\5")));
        assert_slice_equal(fields_find(fields_find(reflect(id, 7, "", 6), 1), 1),
                           TEXT("grpc.health.v1.Health"));
        struct slice found = reflect(id, 4, "grpc.health.v1.Health.Check", 4);
        assert_slice_equal(fields_find(fields_find(found, 1), 1), slice_from_text(file));
        assert_true(reflect(id, 4, "grpc.health.v1.HealthCheckResponse.ServingStatus", 4).size > 0);
        assert_true(reflect(id, 3, file, 4).size > 0);
        raw_send_data(raw, id, SLICE_EMPTY, true);
        raw_expect_status(raw, id, RPC_OK, NULL);
    }
}

#define WITH_SERVER(test) cmocka_unit_test_setup_teardown(test, start, stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_SERVER(settings_come_first_and_trailers_end_a_success),
        WITH_SERVER(only_posts_of_grpc_content_are_served),
        WITH_SERVER(malformed_headers_reset_only_their_stream),
        WITH_SERVER(messages_are_found_however_frames_cut_them),
        WITH_SERVER(a_unary_request_is_exactly_one_whole_message),
        WITH_SERVER(a_refused_message_ends_a_stream_after_the_earlier_answers),
        WITH_SERVER(an_unknown_method_gets_trailers_only_and_then_a_reset),
        WITH_SERVER(an_unparsable_request_is_internal_and_names_the_cause),
        WITH_SERVER(an_error_has_an_encoded_message_and_matching_details),
        WITH_SERVER(a_long_message_is_cut_to_keep_trailers_small),
        WITH_SERVER(binary_metadata_is_split_and_decoded),
        WITH_SERVER(deadlines_are_read_and_expiry_cancels),
        WITH_SERVER(a_call_outlives_its_stream_its_connection_and_its_server),
        WITH_SERVER(many_cancellations_do_not_end_the_connection),
        WITH_SERVER(each_message_is_inflated_as_its_flag_says),
        WITH_SERVER(bad_compression_is_refused),
        WITH_SERVER(sizes_are_checked_on_the_prefix_while_inflating_and_on_headers),
        WITH_SERVER(a_paused_call_gets_no_window_and_blocks_no_other),
        WITH_SERVER(a_ping_flood_ends_in_goaway),
        WITH_SERVER(a_drain_serves_the_calls_that_are_open_or_on_their_way),
        WITH_SERVER(the_end_of_grace_never_calls_a_started_write_closed),
        WITH_SERVER(health_answers_for_the_server_and_its_services),
        WITH_SERVER(reflection_answers_each_request_and_survives_a_miss),
    };
    return cmocka_run_group_tests_name("rpc protocol", tests, NULL, NULL);
}
