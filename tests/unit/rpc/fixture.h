/* A server with test methods on a loopback port, and a loop that tests turn by hand.
 *
 *   /t.T/Echo    unary, raw: replies with the request.
 *   /t.T/Typed   unary: takes a HealthCheckRequest and replies with it.
 *   /t.T/Hold    unary, raw: leaves the call in `held`. /t.T/HoldSafe is safe to repeat.
 *   /t.T/Stream  bidirectional, raw: echoes each message; the call is in `held` too.
 *
 * fixture_add_plain_methods() adds /echo, /hold and /stream, the same in plain HTTP. A message of
 * the stream ends with a `;`, and a failure reads `CODE: message`. */
#pragma once

#include "base/macros.h"
#include "rpc/listener.h"
#include "rpc/server.h"
#include "tests/support/unit.h"

enum { FIXTURE_MAX_HELD = 2048, FIXTURE_PATIENCE_MS = 20000 };

struct fixture {
    uv_loop_t loop;
    struct rpc_server *server;
    struct rpc_listener *listener;
    char address[32];
    struct rpc_call *held[FIXTURE_MAX_HELD]; /* NULL once finished. */
    size_t held_count;
    size_t cancel_count;
    size_t writable_count;
    size_t message_count;
    bool is_drained;
};

extern struct fixture fixture;

void fixture_start(struct rpc_server_options options);

void fixture_add_plain_methods(void);

/* Finishes the held calls, and checks that no memory is still charged and no handle is left. */
void fixture_stop(void);

/* Gives up the test's hold on a call, which the caller must finish. */
struct rpc_call *fixture_take(size_t index);

void fixture_drain(uint64_t grace_ms);

/* Runs the loop once, and fails the test if it has been waiting since `since_ms` for too long. */
void fixture_turn(uint64_t since_ms);

#define RUN_UNTIL(condition)                                          \
    for (uint64_t since_ms_ = uv_hrtime() / 1000000; !(condition);) { \
        fixture_turn(since_ms_);                                      \
    }

#define USAGE rpc_server_get_usage(fixture.server)
#define TEST(name) static void name(void **state __attribute__((unused)))

/* Up to 16 MiB of bytes that are the same each time. */
struct slice fixture_get_bytes(size_t size);
