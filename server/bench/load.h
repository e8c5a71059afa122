/* Makes calls on one loop, so many at a time or so many a second, and measures them. */
#pragma once

#include "server/bench/aim.h"
#include "server/bench/histogram.h"

enum { LOAD_MAX_LEDGER_CALLS = 1 << 27 };
#define LOAD_IN_DOUBT UINT64_MAX

/* By call number, the warm-up included: LOAD_IN_DOUBT if the call failed, or else its records'
 * offset, or for keys how many calls had started when it ended. */
typedef VECTOR(uint64_t) load_ledger;

struct load_plan {
    struct load_source source;
    struct rpc_channel **channels;
    size_t channel_count;
    struct aim *aim; /* Unless NULL, it may choose another channel. */
    size_t in_flight;
    /* Unless zero, calls are due at this interval, and their latency counts from then. One that
     * finds no room in flight for all of `timeout_ms` is dropped, as the error BACKLOG. */
    double interval_us;
    load_ledger *ledger; /* Unless NULL, it is filled, and the run ends when it is full. */
    uint64_t timeout_ms;
    uint64_t warmup_ms;   /* Calls that end this early are not counted. */
    uint64_t duration_ms; /* After the warm-up. Zero runs until the source has no more. */
    bool stops_at_error;
    const char *progress_label; /* NULL for no progress line. */
};

struct load_error {
    char reason[RPC_MAX_REASON_BYTES + 1];
    uint64_t count;
};

enum { LOAD_MAX_REASONS = 32 }; /* Any further ones are counted with the last, as OTHER. */

struct load_result {
    struct histogram latency_us; /* Of the calls that succeeded. */
    uint64_t elapsed_us;         /* From the end of the warm-up to the end of the last call. */
    uint64_t direct_count;       /* Calls that went straight to their leader. */
    uint64_t moved_count;        /* Times that a node was stopping or down, and took no call. */
    uint64_t error_count;
    struct load_error errors[LOAD_MAX_REASONS];
    size_t reason_count;
};

/* Runs the loop until every call has ended. SIGINT cuts a duration short. `result` starts as zero.
 */
void load_run(uv_loop_t *loop, const struct load_plan *plan, struct load_result *result);

void load_count_errors(struct load_result *result, const char *reason, uint64_t count);
