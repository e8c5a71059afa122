/* The bounds on snapshots, and on the log that is kept to avoid them. */
#pragma once

#include <stdint.h>

#include "base/macros.h"

struct snapshot_tuning {
    uint64_t max_bytes; /* Of a decoded stream that this node accepts. Zero means no bound. */
    uint64_t bytes_per_second; /* Sent by one loop. Above zero. */
    /* Under way on one loop, in each direction. A small snapshot is one of less than a chunk. */
    size_t max_transfers;
    size_t max_small_transfers;
    size_t chunk_bytes;  /* Made, sent, checked or installed in one step. */
    size_t window_bytes; /* Sent and not yet spooled, in one transfer. */
    size_t load_bytes;   /* Of rows that an install or a filling gathers for one write. */
    uint64_t resend_ms;  /* Without an answer, after which the offer is repeated. */
    uint64_t stall_ms;   /* Without progress, after which a transfer and its spools are given up. */

    /* Of flushed entries that are kept for members who lack them: by a group, and by a loop. */
    uint64_t slack_bytes;
    uint64_t loop_slack_bytes;
    /* While a transfer makes progress, a group keeps this much beyond its own size instead. */
    uint64_t hold_bytes;
};

#define SNAPSHOT_DEFAULT_TUNING                              \
    ((struct snapshot_tuning){.bytes_per_second = 64 * MIB,  \
                              .max_transfers = 4,            \
                              .max_small_transfers = 64,     \
                              .chunk_bytes = 256 * KIB,      \
                              .window_bytes = 2 * MIB,       \
                              .load_bytes = 16 * MIB,        \
                              .resend_ms = 500,              \
                              .stall_ms = 60000,             \
                              .slack_bytes = 64 * MIB,       \
                              .loop_slack_bytes = 256 * MIB, \
                              .hold_bytes = 1024 * MIB})
