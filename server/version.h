/* What this build speaks. */
#pragma once

#include <stdint.h>

struct build_versions {
    uint32_t protocol; /* Of the peer services. */
    uint32_t payload;  /* The latest of entries, snapshots and directories that it can follow. */
};

extern const struct build_versions build_versions;
