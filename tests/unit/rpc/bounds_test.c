/* Shows that no client can make the server's memory grow without bound, or starve others for ever.
 */
#include <sys/resource.h>
#include <unistd.h>

#include "rpc/wire/text.h"
#include "tests/unit/rpc/raw_client.h"

static struct raw *start(struct rpc_server_options options)
{
    fixture_start(options);
    return raw_connect();
}

static void stop(struct raw *raw)
{
    raw_close(raw);
    fixture_stop();
}

TEST(a_thousand_unread_replies_meet_the_bound)
{
    struct raw *raw = start((struct rpc_server_options){0});
    for (int i = 0; i < 1000; i++) {
        raw_call(raw, "/t.T/Hold", SLICE_EMPTY);
    }
    RUN_UNTIL(fixture.held_count == 1000);
    for (int i = 0; i < 1000; i++) {
        struct rpc_call *call = fixture_take(i);
        if (rpc_call_has_room(call, 2 * MIB)) {
            rpc_call_reply_bytes(call, fixture_get_bytes(2 * MIB));
        } else {
            rpc_call_fail(call, &(struct rpc_status){RPC_RESOURCE_EXHAUSTED, "OVERLOADED", ""});
        }
    }
    assert_in_range(USAGE.reply_bytes, 60 * MIB, 64 * MIB);

    /* Its next call waits, while another client is served. */
    raw_call(raw, "/t.T/Hold", SLICE_EMPTY);
    raw_sync(raw);
    assert_int_equal(fixture.held_count, 1000);
    struct raw *other = raw_connect();
    raw_expect_reply(other, raw_call(other, "/t.T/Echo", TEXT("on")), TEXT("on"));
    raw_close(other);
    stop(raw);
}

TEST(a_waiting_call_starts_once_the_client_reads)
{
    struct raw *raw = start((struct rpc_server_options){.connection_reply_bytes = MIB});
    int id = raw_call(raw, "/t.T/Hold", SLICE_EMPTY);
    RUN_UNTIL(fixture.held_count == 1);
    rpc_call_send_bytes(fixture.held[0], fixture_get_bytes(MIB / 2));
    raw_call(raw, "/t.T/Hold", SLICE_EMPTY);
    raw_sync(raw);
    assert_false(rpc_call_is_writable(fixture.held[0]));
    assert_int_equal(fixture.held_count + fixture.writable_count, 1);

    raw_send_u32(raw, NGHTTP2_WINDOW_UPDATE, 0, MIB);
    raw_send_u32(raw, NGHTTP2_WINDOW_UPDATE, id, MIB);
    RUN_UNTIL(raw_poll(raw) && fixture.held_count == 2 && fixture.writable_count == 1);
    stop(raw);
}

TEST(the_longest_queue_is_closed_at_the_hard_bound)
{
    struct raw *hog = start((struct rpc_server_options){.server_reply_bytes = MIB});
    raw_call(hog, "/t.T/Hold", SLICE_EMPTY);
    raw_sync(hog);
    struct raw *other = raw_connect();
    int id = raw_call(other, "/t.T/Hold", SLICE_EMPTY);
    raw_sync(other);
    rpc_call_reply_bytes(fixture_take(0), fixture_get_bytes(2 * MIB - 100));
    rpc_call_reply_bytes(fixture_take(1), fixture_get_bytes(200));
    assert_true(USAGE.reply_bytes < KIB);
    raw_expect_reply(other, id, fixture_get_bytes(200));
    RUN_UNTIL(raw_poll(hog)->is_closed);
    raw_close(other);
    stop(hog);
}

TEST(a_client_that_stops_reading_is_closed)
{
    struct raw *raw = start((struct rpc_server_options){.stall_timeout_ms = 200});
    raw_open(raw, "/t.T/Stream", NULL, NULL);
    RUN_UNTIL(fixture.held_count == 1);
    rpc_call_reply_bytes(fixture_take(0), fixture_get_bytes(MIB));
    RUN_UNTIL(raw_poll(raw)->is_closed);
    assert_int_equal(USAGE.reply_bytes, 0);
    stop(raw);
}

TEST(a_silent_client_is_pinged_and_then_closed)
{
    struct raw *raw =
        start((struct rpc_server_options){.keepalive_interval_ms = 20, .keepalive_timeout_ms = 20});
    RUN_UNTIL(raw_poll(raw)->is_closed);
    assert_true(raw->pings > 0);
    stop(raw);
}

TEST(a_stalled_request_gives_its_memory_to_one_that_waits)
{
    struct raw *staller =
        start((struct rpc_server_options){.server_request_bytes = MIB, .stall_timeout_ms = 1000});
    int stalled = raw_open(staller, "/t.T/Echo", NULL, NULL);
    raw_send_prefix(staller, stalled, 0, MIB);
    RUN_UNTIL(USAGE.request_bytes > MIB);

    /* A stream's clock starts with its message, so pausing restarts it. */
    struct raw *other = raw_connect();
    int waiting = raw_open(other, "/t.T/Stream", NULL, NULL);
    raw_send_prefix(other, waiting, 0, MIB);
    raw_send_data(other, waiting, fixture_get_bytes(40000), false);
    RUN_UNTIL(fixture.held_count == 1);
    while (!raw_get(staller, stalled)->has_ended) {
        assert_true(USAGE.request_bytes < 2 * MIB);
        rpc_call_pause(fixture.held[0]);
        rpc_call_resume(fixture.held[0]);
        raw_sync(staller);
    }
    raw_expect_status(staller, stalled, RPC_RESOURCE_EXHAUSTED, "OVERLOADED");
    RUN_UNTIL(raw_get(other, waiting)->credit_bytes > 0);
    raw_close(other);
    stop(staller);
}

TEST(strangers_take_neither_memory_nor_calls_from_a_known_client)
{
    struct raw *known = start((struct rpc_server_options){
        .separates_strangers = true, .max_calls = 8, .server_request_bytes = MIB});
    raw_call(known, "/t.T/Hold", SLICE_EMPTY);
    RUN_UNTIL(fixture.held_count == 1);
    rpc_call_vouch(fixture.held[0]);

    struct raw *stranger = raw_connect();
    raw_send_prefix(stranger, raw_open(stranger, "/t.T/Echo", NULL, NULL), 0, MIB);
    int last = 0;
    for (int i = 0; i < 8; i++) {
        last = raw_open(stranger, "/t.T/Echo", NULL, NULL);
    }
    raw_expect_status(stranger, last, RPC_RESOURCE_EXHAUSTED, "OVERLOADED");

    int id = raw_open(known, "/t.T/Echo", NULL, NULL);
    raw_send_prefix(known, id, 0, MIB);
    raw_send_data(known, id, fixture_get_bytes(40000), false);
    RUN_UNTIL(raw_poll(known) && raw_get(known, id)->credit_bytes > 0);
    assert_false(raw_get(known, id)->has_ended);
    raw_close(stranger);
    stop(known);
}

TEST(running_requests_hold_back_new_ones_and_then_refuse_them)
{
    struct raw *raw = start((struct rpc_server_options){.connection_request_bytes = 100 * KIB});
    int last = 0;
    for (int i = 0; i < 50; i++) {
        last = raw_call(raw, "/t.T/Hold", fixture_get_bytes(60000));
    }
    raw_expect_status(raw, last, RPC_RESOURCE_EXHAUSTED, "OVERLOADED");
    assert_int_equal(fixture.held_count, 2);
    assert_true(USAGE.request_bytes < 3 * (100 * KIB + 60000));
    rpc_call_finish(fixture_take(0));
    RUN_UNTIL(fixture.held_count == 3);
    stop(raw);
}

TEST(what_one_stream_keeps_holds_back_the_messages_of_all)
{
    struct raw *raw = start((struct rpc_server_options){.server_request_bytes = MIB});
    raw_open(raw, "/t.T/Stream", NULL, NULL);
    RUN_UNTIL(fixture.held_count == 1);
    rpc_call_set_kept_bytes(fixture.held[0], MIB);

    struct raw *other = raw_connect();
    int id = raw_open(other, "/t.T/Stream", NULL, NULL);
    raw_send_message(other, id, 0, TEXT("waits"), false);
    raw_sync(other);
    assert_int_equal(fixture.message_count, 0);
    rpc_call_set_kept_bytes(fixture.held[0], MIB - 1);
    RUN_UNTIL(fixture.message_count == 1);
    raw_close(other);
    stop(raw);
}

TEST(a_stream_can_be_allowed_larger_messages_than_its_method)
{
    struct raw *raw = start((struct rpc_server_options){.max_message_bytes = 10});
    int trusted = raw_open(raw, "/t.T/Stream", NULL, NULL);
    int stranger = raw_open(raw, "/t.T/Stream", NULL, NULL);
    RUN_UNTIL(fixture.held_count == 2);
    rpc_call_set_max_request_bytes(fixture.held[0], 20);
    raw_send_message(raw, trusted, 0, fixture_get_bytes(20), true);
    raw_expect_reply(raw, trusted, fixture_get_bytes(20));
    raw_send_prefix(raw, stranger, 0, 20);
    raw_expect_status(raw, stranger, RPC_RESOURCE_EXHAUSTED, "TOO_LARGE");
    stop(raw);
}

TEST(reset_streams_count_until_their_handlers_finish)
{
    struct raw *raw = start((struct rpc_server_options){.max_streams = 2, .max_calls = 3});
    for (int i = 0; i < 2; i++) {
        raw_send_u32(raw, NGHTTP2_RST_STREAM, raw_call(raw, "/t.T/Hold", SLICE_EMPTY),
                     NGHTTP2_CANCEL);
    }
    raw_expect_status(raw, raw_call(raw, "/t.T/Echo", TEXT("on")), RPC_RESOURCE_EXHAUSTED,
                      "OVERLOADED");
    struct raw *other = raw_connect();
    raw_call(other, "/t.T/Hold", SLICE_EMPTY);
    raw_expect_status(other, raw_call(other, "/t.T/Echo", TEXT("on")), RPC_RESOURCE_EXHAUSTED,
                      "OVERLOADED");
    raw_close(other);
    rpc_call_finish(fixture_take(0));
    raw_expect_reply(raw, raw_call(raw, "/t.T/Echo", TEXT("on")), TEXT("on"));
    stop(raw);
}

TEST(a_stream_beyond_the_announced_limit_is_refused_unhandled)
{
    struct raw *raw = start((struct rpc_server_options){.max_streams = 1});
    raw_call(raw, "/t.T/Hold", SLICE_EMPTY);
    int id = raw_call(raw, "/t.T/Hold", SLICE_EMPTY);
    RUN_UNTIL(raw_get(raw, id)->is_reset);
    assert_int_equal(raw_get(raw, id)->reset_code, NGHTTP2_REFUSED_STREAM);
    assert_int_equal(fixture.held_count, 1);
    stop(raw);
}

TEST(a_connection_beyond_the_limit_is_closed)
{
    struct raw *raw = start((struct rpc_server_options){.max_connections = 1});
    struct raw *other = raw_connect();
    RUN_UNTIL(raw_poll(other)->is_closed);
    raw_expect_reply(raw, raw_call(raw, "/t.T/Echo", TEXT("on")), TEXT("on"));
    raw_close(other);
    stop(raw);
}

TEST(the_listener_outlasts_a_lack_of_descriptors)
{
    struct raw *raw = start((struct rpc_server_options){0});
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &usual), 0);
    int lowest_free = dup(raw->fd);
    close(lowest_free);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){lowest_free, usual.rlim_max}), 0);
    uv_run(&fixture.loop, UV_RUN_ONCE);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &usual), 0);
    assert_int_equal(USAGE.connections, 0);
    raw_expect_reply(raw, raw_call(raw, "/t.T/Echo", TEXT("on")), TEXT("on"));
    stop(raw);
}

TEST(a_port_in_use_is_reported)
{
    fixture_start((struct rpc_server_options){0});
    struct rpc_listener *second = NULL;
    assert_int_equal(rpc_listener_open(&fixture.loop, fixture.address, NULL, NULL, &second),
                     UV_EADDRINUSE);
    fixture_stop();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_thousand_unread_replies_meet_the_bound),
        cmocka_unit_test(a_waiting_call_starts_once_the_client_reads),
        cmocka_unit_test(the_longest_queue_is_closed_at_the_hard_bound),
        cmocka_unit_test(a_client_that_stops_reading_is_closed),
        cmocka_unit_test(a_silent_client_is_pinged_and_then_closed),
        cmocka_unit_test(a_stalled_request_gives_its_memory_to_one_that_waits),
        cmocka_unit_test(strangers_take_neither_memory_nor_calls_from_a_known_client),
        cmocka_unit_test(running_requests_hold_back_new_ones_and_then_refuse_them),
        cmocka_unit_test(what_one_stream_keeps_holds_back_the_messages_of_all),
        cmocka_unit_test(a_stream_can_be_allowed_larger_messages_than_its_method),
        cmocka_unit_test(reset_streams_count_until_their_handlers_finish),
        cmocka_unit_test(a_stream_beyond_the_announced_limit_is_refused_unhandled),
        cmocka_unit_test(a_connection_beyond_the_limit_is_closed),
        cmocka_unit_test(the_listener_outlasts_a_lack_of_descriptors),
        cmocka_unit_test(a_port_in_use_is_reported),
    };
    return cmocka_run_group_tests_name("rpc bounds", tests, NULL, NULL);
}
