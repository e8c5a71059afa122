/* The bounds on snapshots. */
#pragma once

#include <stdint.h>

#include "base/macros.h"

struct snapshot_tuning {
    uint64_t max_bytes; /* Of a decoded stream that this node accepts. Zero means no bound. */
    uint64_t bytes_per_second; /* Sent by one loop. */
};

#define SNAPSHOT_DEFAULT_TUNING ((struct snapshot_tuning){.bytes_per_second = 64 * MIB})
