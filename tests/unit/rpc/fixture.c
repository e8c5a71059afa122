/* The test server. */
#include "tests/unit/rpc/fixture.h"

#include <grpc/health/v1/health.pb-c.h>
#include <poll.h>

#include "rpc/plain.h"

struct fixture fixture;

static void handle_echo(struct rpc_call *call, void *context)
{
    (void)context;
    rpc_call_reply_bytes(call, rpc_call_get_request_bytes(call));
}

static void handle_typed(struct rpc_call *call, void *context)
{
    (void)context;
    rpc_call_reply(call, rpc_call_get_request(call));
}

static void on_cancel(void *context)
{
    (void)context;
    fixture.cancel_count++;
}

static void on_writable(void *context)
{
    (void)context;
    fixture.writable_count++;
}

static void on_message(void *context, void *message, struct slice bytes)
{
    (void)message;
    fixture.message_count++;
    rpc_call_send_bytes(*(struct rpc_call **)context, bytes);
}

static void on_requests_end(void *context, const struct rpc_status *error)
{
    struct rpc_call *call = fixture_take((struct rpc_call **)context - fixture.held);
    if (error == NULL) {
        rpc_call_finish(call);
    } else {
        rpc_call_fail(call, error);
    }
}

static void handle_hold(struct rpc_call *call, void *context)
{
    (void)context;
    static const struct rpc_call_events events = {on_message, on_requests_end, on_writable, NULL,
                                                  on_cancel};
    assert_true(fixture.held_count < FIXTURE_MAX_HELD);
    fixture.held[fixture.held_count] = call;
    rpc_call_set_events(call, &events, &fixture.held[fixture.held_count++]);
}

static void on_accept(void *context, int fd)
{
    (void)context;
    rpc_server_adopt(fixture.server, fd);
}

void fixture_start(struct rpc_server_options options)
{
    static const struct rpc_method methods[] = {
        {.path = "/t.T/Echo", .handler = handle_echo},
        {.path = "/t.T/Typed",
         .request_type = &grpc__health__v1__health_check_request__descriptor,
         .handler = handle_typed},
        {.path = "/t.T/Hold", .handler = handle_hold},
        {.path = "/t.T/HoldSafe", .handler = handle_hold, .safe_to_repeat = true},
        {.path = "/t.T/Stream", .kind = RPC_BIDI_STREAMING, .handler = handle_hold},
    };
    fixture = (struct fixture){0};
    assert_int_equal(uv_loop_init(&fixture.loop), 0);
    options.reason_trailer = "test-error";
    options.error_domain = "test.example";
    fixture.server = rpc_server_create(&fixture.loop, &options);
    rpc_server_add_methods(fixture.server, methods, COUNT_OF(methods));
    assert_int_equal(
        rpc_listener_open(&fixture.loop, "127.0.0.1:0", on_accept, NULL, &fixture.listener), 0);
    snprintf(fixture.address, sizeof fixture.address, "127.0.0.1:%u",
             rpc_listener_get_port(fixture.listener));
}

static bool find_semicolon(struct rpc_scan *scan, struct slice bytes)
{
    while (scan->offset < bytes.size) {
        if (bytes.data[scan->offset++] == ';') {
            return true;
        }
    }
    return false;
}

static void encode_failure(const struct rpc_status *status, bool is_streamed, struct buffer *out)
{
    (void)is_streamed;
    buffer_append_format(out, "%s: %s", rpc_code_get_name(status->code), status->message);
}

void fixture_add_plain_methods(void)
{
    static const struct rpc_codec codec = {
        .content_type = "text/test", .find_end = find_semicolon, .encode_failure = encode_failure};
    static const struct rpc_method methods[] = {
        {.path = "/echo", .handler = handle_echo, .safe_to_repeat = true, .codec = &codec},
        {.path = "/hold", .handler = handle_hold, .codec = &codec},
        {.path = "/stream", .kind = RPC_BIDI_STREAMING, .handler = handle_hold, .codec = &codec},
    };
    rpc_server_add_methods(fixture.server, methods, COUNT_OF(methods));
}

struct rpc_call *fixture_take(size_t index)
{
    struct rpc_call *call = fixture.held[index];
    assert_non_null(call);
    fixture.held[index] = NULL;
    return call;
}

void fixture_stop(void)
{
    if (fixture.listener != NULL) {
        rpc_listener_close(fixture.listener);
    }
    if (fixture.server != NULL) {
        RUN_UNTIL(USAGE.connections == 0);
        for (size_t i = 0; i < fixture.held_count; i++) {
            if (fixture.held[i] != NULL) {
                rpc_call_finish(fixture_take(i));
            }
        }
        assert_int_equal(USAGE.calls + USAGE.request_bytes + USAGE.reply_bytes, 0);
        rpc_server_destroy(fixture.server);
    }
    RUN_UNTIL(!uv_loop_alive(&fixture.loop));
    assert_int_equal(uv_loop_close(&fixture.loop), 0);
}

static void on_drained(void *context)
{
    (void)context;
    fixture.is_drained = true;
}

void fixture_drain(uint64_t grace_ms)
{
    rpc_server_drain(fixture.server, grace_ms, on_drained, NULL);
}

void fixture_turn(uint64_t since_ms)
{
    assert_true(uv_hrtime() / 1000000 - since_ms < FIXTURE_PATIENCE_MS);
    if (uv_backend_timeout(&fixture.loop) != 0) {
        poll(&(struct pollfd){.fd = uv_backend_fd(&fixture.loop), .events = POLLIN}, 1, 1);
    }
    uv_run(&fixture.loop, UV_RUN_NOWAIT);
}

struct slice fixture_get_bytes(size_t size)
{
    static uint8_t bytes[16 * MIB];
    static size_t filled;
    for (; filled < size; filled++) {
        bytes[filled] = (uint8_t)(filled % 251);
    }
    return slice_make(bytes, size);
}
