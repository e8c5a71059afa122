/* Shows plain HTTP on a gRPC server's port: HTTP/1.1 byte for byte, and the same over HTTP/2. */
#include "rpc/plain.h"

#include <errno.h>

#include "rpc/wire/text.h"
#include "tests/unit/rpc/raw_client.h"

#define HEAD(status, type) \
    "HTTP/1.1 " status "\r\nContent-Type: " type "\r\nX-Content-Type-Options: nosniff\r\n"
#define OK HEAD("200 OK", "text/test")
#define OK_CHUNKED OK "Transfer-Encoding: chunked\r\n\r\n"
#define CLOSE "Connection: close\r\n"
#define POST(path, more) "POST " path " HTTP/1.1\r\n" more "\r\n"
#define POST_CHUNKED(path) POST(path, "Transfer-Encoding: chunked\r\n")

static struct raw *raw;

static void start(struct rpc_server_options options)
{
    fixture_start(options);
    fixture_add_plain_methods();
    raw = raw_connect_silently();
}

static int stop(void **state)
{
    (void)state;
    raw_close(raw);
    fixture_stop();
    return 0;
}

static void say(const char *text)
{
    raw_write(raw, slice_from_text(text));
}

static void expect_bytes(struct slice bytes)
{
    RUN_UNTIL(raw_receive(raw)->input.size >= bytes.size || raw->is_closed);
    if (!slice_starts_with(buffer_slice(&raw->input), bytes)) {
        fail_msg("got: %.*s", (int)MIN(raw->input.size, 400), raw->input.data);
    }
    buffer_drop_front(&raw->input, bytes.size);
}

static void expect(const char *text)
{
    expect_bytes(slice_from_text(text));
}

static void expect_end(void)
{
    RUN_UNTIL(raw_receive(raw)->is_closed);
    assert_int_equal(raw->input.size, 0);
}

/* Of a response that ends its connection, which is then made anew. */
static void expect_last(const char *status, const char *part)
{
    RUN_UNTIL(raw_receive(raw)->is_closed);
    buffer_append_u8(&raw->input, '\0');
    const char *text = (const char *)raw->input.data;
    if (strncmp(text + strlen("HTTP/1.1 "), status, 3) != 0 || strstr(text, part) == NULL) {
        fail_msg("got: %s", text);
    }
    raw_close(raw);
    raw = raw_connect_silently();
}

static void turn_a_while(void)
{
    for (int i = 0; i < 20; i++) {
        uv_run(&fixture.loop, UV_RUN_NOWAIT);
    }
}

/* Returns how much of the bytes went before the server stopped taking them. */
static size_t flood(struct slice bytes)
{
    size_t sent = 0;
    for (ssize_t size = 1; size > 0 && sent < bytes.size; sent += MAX(size, 0)) {
        turn_a_while();
        size = send(raw->fd, bytes.data + sent, bytes.size - sent, MSG_DONTWAIT);
        assert_true(size > 0 || errno == EAGAIN);
    }
    return sent;
}

TEST(one_port_serves_both_protocols_however_their_first_bytes_are_cut)
{
    start((struct rpc_server_options){0});
    for (const char *byte = POST("/echo", "Content-Length: 2\r\n") "hi"; *byte != '\0'; byte++) {
        raw_write(raw, slice_make(byte, 1));
        turn_a_while();
    }
    expect(OK "Content-Length: 2\r\n\r\nhi");

    struct raw *grpc = raw_connect_silently();
    for (const char *byte = NGHTTP2_CLIENT_MAGIC; *byte != '\0'; byte++) {
        raw_write(grpc, slice_make(byte, 1));
        turn_a_while();
    }
    raw_send_frame(grpc, NGHTTP2_SETTINGS, 0, 0, SLICE_EMPTY);
    raw_expect_reply(grpc, raw_call(grpc, "/t.T/Echo", TEXT("hello")), TEXT("hello"));
    raw_expect_status(grpc, raw_call(grpc, "/echo", TEXT("")), RPC_UNIMPLEMENTED, "UNIMPLEMENTED");
    raw_close(grpc);
}

TEST(requests_sent_ahead_are_answered_in_turn)
{
    start((struct rpc_server_options){0});
    say(POST("/hold", "") POST_CHUNKED("/echo") "1\r\na\r\n2\r\nbc\r\n0\r\n\r\n" POST(
        "/echo", CLOSE) POST("/hold", ""));
    RUN_UNTIL(fixture.held_count == 1);
    rpc_call_fail(fixture_take(0), &(struct rpc_status){RPC_NOT_FOUND, NULL, "gone"});
    expect(HEAD("404 Not Found", "text/test") "Content-Length: 15\r\n\r\nNOT_FOUND: gone");
    expect(OK "Content-Length: 3\r\n\r\nabc" OK "Content-Length: 0\r\n" CLOSE "\r\n");
    expect_end();
    assert_int_equal(fixture.held_count, 1);
}

TEST(a_handler_sees_headers_and_parameters_and_may_choose_the_status)
{
    start((struct rpc_server_options){0});
    say(POST("http://a/h%6fld?k=1&j&k=x+%79", "Authorization: t \r\nGrpc-Metadata-Note: n\r\n"));
    RUN_UNTIL(fixture.held_count == 1);
    struct rpc_call *call = fixture_take(0);
    struct slice value;
    assert_true(rpc_call_find_metadata(call, "authorization", 0, &value));
    assert_string_equal(value.data, "t");
    assert_true(rpc_call_find_metadata(call, "note", 0, &value));
    assert_true(rpc_call_find_parameter(call, "k", 1, &value));
    assert_string_equal(value.data, "x y");
    assert_false(rpc_call_find_parameter(call, "k", 2, &value));
    rpc_call_reply_page(call, 503, TEXT("no"));
    expect(HEAD("503 Service Unavailable", "text/test") "Content-Length: 2\r\n\r\nno");
}

TEST(a_body_is_invited_only_if_it_will_be_taken)
{
    start((struct rpc_server_options){.max_message_bytes = 10});
    say(POST("/echo", "Expect: 100-continue\r\nContent-Length: 10\r\n"));
    expect("HTTP/1.1 100 Continue\r\n\r\n");
    say("0123456789");
    expect(OK "Content-Length: 10\r\n\r\n0123456789");
    say(POST("/echo", "Expect: 100-continue\r\nContent-Length: 11\r\n"));
    expect_last("429", "over the size limit");
}

TEST(bad_requests_are_told_why)
{
    start((struct rpc_server_options){.max_message_bytes = 10, .max_header_bytes = 300});
    char large[400];
    snprintf(large, sizeof large, POST("/echo", CLOSE "A: %0300d\r\n"), 0);
    const char *cases[][3] = {
        {POST("/other", CLOSE), "404", "Not Found"},
        {POST("/t.T/Echo", CLOSE), "505", "needs HTTP/2"},
        {"GET /echo HTTP/1.0\r\n\r\n", "405", "Allow: POST\r\n"},
        {"what is this\r\n", "400", "HTTP/1.1"},
        {POST("/%ff", ""), "400", "not UTF-8"},
        {POST_CHUNKED("/echo") "x\r\n", "400", CLOSE},
        {POST("/echo", "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n"), "400", CLOSE},
        {POST_CHUNKED("/echo") "b\r\n0123456789a\r\n", "429", "over the size limit"},
        {POST_CHUNKED("/stream") "b\r\n0123456789a\r\n", "429", "over the size limit"},
        {POST("/hold", CLOSE "Grpc-Timeout: 1m\r\n"), "504", "deadline"},
        {large, "431", "over the size limit"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        say(cases[i][0]);
        expect_last(cases[i][1], cases[i][2]);
    }
}

TEST(a_stream_answers_each_message_with_a_chunk_while_its_request_goes_on)
{
    start((struct rpc_server_options){0});
    say(POST_CHUNKED("/stream") "6\r\na;\n b;\r\n1\r\nc\r\n");
    expect(OK_CHUNKED "2\r\na;\r\n2\r\nb;\r\n");
    say("3\r\nd;\n\r\n");
    expect("3\r\ncd;\r\n");
    say("0\r\n\r\n");
    expect("0\r\n\r\n");

    say(POST_CHUNKED("/stream") "2\r\ne;\r\n");
    expect(OK_CHUNKED "2\r\ne;\r\n");
    rpc_call_fail(fixture_take(1), &(struct rpc_status){RPC_ABORTED, NULL, "x"});
    expect("a\r\nABORTED: x\r\n0\r\n\r\n");
    expect_end();
}

TEST(a_stream_to_http_1_0_ends_with_its_connection)
{
    start((struct rpc_server_options){0});
    say("POST /stream HTTP/1.0\r\nContent-Length: 3\r\n\r\na;b");
    expect(OK CLOSE "\r\na;b");
    expect_end();
}

TEST(a_client_that_sends_far_ahead_gets_one_answer)
{
    start((struct rpc_server_options){0});
    say(POST("/hold", ""));
    raw_write(raw, fixture_get_bytes(16 * MIB));
    rpc_call_reply_bytes(fixture_take(0), TEXT("a"));
    expect(OK "Content-Length: 1\r\n" CLOSE "\r\na");
    expect_end();
}

TEST(a_client_that_leaves_cancels_its_call)
{
    start((struct rpc_server_options){0});
    say(POST("/hold", ""));
    RUN_UNTIL(fixture.held_count == 1);
    raw_write(raw, fixture_get_bytes(100 * KIB));
    shutdown(raw->fd, SHUT_RDWR);
    RUN_UNTIL(fixture.cancel_count == 1);
    rpc_call_reply_bytes(fixture_take(0), TEXT("late"));
}

TEST(a_large_response_is_written_whole_before_its_connection_closes)
{
    start((struct rpc_server_options){.max_message_bytes = 16 * MIB});
    say(POST("/echo", CLOSE "Content-Length: 16777216\r\n"));
    raw_write(raw, fixture_get_bytes(16 * MIB));
    expect(OK "Content-Length: 16777216\r\n" CLOSE "\r\n");
    expect_bytes(fixture_get_bytes(16 * MIB));
    expect_end();
}

TEST(a_read_whose_text_is_beyond_the_bound_on_replies_is_refused)
{
    start((struct rpc_server_options){.connection_reply_bytes = 100 * KIB});
    say(POST("/echo", CLOSE "Content-Length: 1048576\r\n"));
    raw_write(raw, fixture_get_bytes(MIB));
    expect_last("429", "too large to queue");
}

TEST(a_paused_stream_stops_its_client)
{
    start((struct rpc_server_options){.max_message_bytes = 16 * MIB});
    say(POST("/stream", "Content-Length: 16777216\r\n"));
    RUN_UNTIL(fixture.held_count == 1);
    rpc_call_pause(fixture.held[0]);
    size_t sent = flood(fixture_get_bytes(16 * MIB));
    assert_in_range(sent, 64 * KIB, 16 * MIB - 1);
    assert_in_range(USAGE.request_bytes, 64 * KIB, 128 * KIB);
    rpc_call_resume(fixture.held[0]);
    RUN_UNTIL(raw_receive(raw)->input.size >= sent);
}

TEST(a_slow_reader_holds_back_the_producer_and_one_that_stops_is_dropped)
{
    start((struct rpc_server_options){.stall_timeout_ms = 1000});
    say(POST_CHUNKED("/stream"));
    RUN_UNTIL(fixture.held_count == 1);
    for (size_t round = 0; round < 2; round++) {
        while (rpc_call_is_writable(fixture.held[0])) {
            rpc_call_send_bytes(fixture.held[0], fixture_get_bytes(100 * KIB));
            turn_a_while();
        }
        assert_in_range(USAGE.reply_bytes, 256 * KIB, 357 * KIB);
        size_t before = fixture.writable_count;
        RUN_UNTIL(round > 0 || (raw_receive(raw) && fixture.writable_count > before));
    }
    RUN_UNTIL(fixture.cancel_count == 1);
}

TEST(stalled_requests_are_refused_and_idle_connections_closed)
{
    start((struct rpc_server_options){.stall_timeout_ms = 50, .idle_timeout_ms = 1000});
    say("POST /echo HT");
    expect_last("429", "took too long");
    say(POST("/echo", "Content-Length: 2\r\n") "a");
    expect_last("429", "took too long");
    say(POST("/echo", ""));
    expect(OK "Content-Length: 0\r\n\r\n");
    expect_end();
}

TEST(a_drain_answers_open_calls_and_closes_the_rest)
{
    start((struct rpc_server_options){0});
    struct raw *silent = raw_connect_silently();
    struct raw *idle = raw_connect_silently();
    raw_write(idle, TEXT(POST("/echo", "")));
    say(POST("/hold", ""));
    RUN_UNTIL(fixture.held_count == 1 && raw_receive(idle)->input.size > 0);
    fixture_drain(60000);
    rpc_call_reply_bytes(fixture_take(0), TEXT("a"));
    expect(OK "Content-Length: 1\r\n" CLOSE "\r\na");
    expect_end();
    RUN_UNTIL(raw_receive(silent)->is_closed && raw_receive(idle)->is_closed);
    raw_close(silent);
    raw_close(idle);
    RUN_UNTIL(fixture.is_drained);
}

TEST(the_end_of_grace_says_that_a_started_call_may_take_effect)
{
    start((struct rpc_server_options){0});
    say(POST("/hold", ""));
    RUN_UNTIL(fixture.held_count == 1);
    fixture_drain(1);
    RUN_UNTIL(raw_receive(raw)->is_closed);
    expect(HEAD("500 Internal Server Error", "text/test"));
    assert_int_equal(fixture.cancel_count, 1);
}

static int open_over_http2(const char *method, const char *path)
{
    return raw_open_exactly(
        raw, (const char *[]){":method", method, ":scheme", "http", ":path", path, NULL});
}

static void expect_over_http2(int id, const char *header, const char *body)
{
    RUN_UNTIL(raw_get(raw, id)->has_ended);
    assert_true(raw_has_header(raw, id, header));
    assert_true(slice_equal(buffer_slice(&raw_get(raw, id)->data), slice_from_text(body)));
}

TEST(http_2_carries_the_same_calls_beside_grpc)
{
    start((struct rpc_server_options){0});
    raw_close(raw);
    raw = raw_connect();
    int stream = open_over_http2("POST", "/stream");
    raw_send_data(raw, stream, TEXT("a; b"), false);
    RUN_UNTIL(raw_get(raw, stream)->data.size == 2);

    int unary = open_over_http2("POST", "/echo?x");
    raw_send_data(raw, unary, TEXT("hi"), true);
    expect_over_http2(unary, "content-length: 2", "hi");
    raw_expect_reply(raw, raw_call(raw, "/t.T/Echo", TEXT("hello")), TEXT("hello"));
    expect_over_http2(open_over_http2("HEAD", "/echo"), ":status: 405", "");
    int unknown = open_over_http2("POST", "/other");
    expect_over_http2(unknown, ":status: 404", "Not Found\n");
    RUN_UNTIL(raw_get(raw, unknown)->is_reset);

    raw_send_data(raw, stream, TEXT(";"), true);
    expect_over_http2(stream, ":status: 200\ncontent-type: text/test", "a;b;");
}

TEST(a_body_of_unknown_size_gets_its_window_over_http_2)
{
    start((struct rpc_server_options){0});
    raw_close(raw);
    raw = raw_connect();
    int id = open_over_http2("POST", "/hold");
    raw_send_data(raw, id, fixture_get_bytes(RAW_WINDOW_BYTES), false);
    RUN_UNTIL(raw_get(raw, id)->credit_bytes >= MIB);
    raw_send_data(raw, id, fixture_get_bytes(MIB), true);
    RUN_UNTIL(fixture.held_count == 1);
    assert_int_equal(rpc_call_get_request_bytes(fixture.held[0]).size, RAW_WINDOW_BYTES + MIB);
}

#define CASE(name) cmocka_unit_test_teardown(name, stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(one_port_serves_both_protocols_however_their_first_bytes_are_cut),
        CASE(requests_sent_ahead_are_answered_in_turn),
        CASE(a_handler_sees_headers_and_parameters_and_may_choose_the_status),
        CASE(a_body_is_invited_only_if_it_will_be_taken),
        CASE(bad_requests_are_told_why),
        CASE(a_stream_answers_each_message_with_a_chunk_while_its_request_goes_on),
        CASE(a_stream_to_http_1_0_ends_with_its_connection),
        CASE(a_client_that_sends_far_ahead_gets_one_answer),
        CASE(a_client_that_leaves_cancels_its_call),
        CASE(a_large_response_is_written_whole_before_its_connection_closes),
        CASE(a_read_whose_text_is_beyond_the_bound_on_replies_is_refused),
        CASE(a_paused_stream_stops_its_client),
        CASE(a_slow_reader_holds_back_the_producer_and_one_that_stops_is_dropped),
        CASE(stalled_requests_are_refused_and_idle_connections_closed),
        CASE(a_drain_answers_open_calls_and_closes_the_rest),
        CASE(the_end_of_grace_says_that_a_started_call_may_take_effect),
        CASE(http_2_carries_the_same_calls_beside_grpc),
        CASE(a_body_of_unknown_size_gets_its_window_over_http_2),
    };
    return cmocka_run_group_tests_name("rpc plain HTTP", tests, NULL, NULL);
}
