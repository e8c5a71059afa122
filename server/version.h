/* What this build speaks. */
#pragma once

#include <stdint.h>

struct build_versions {
    /* The latest of the peer services; it answers earlier ones too. A build that adds one must go
     * on calling in the one before until the cluster's version has risen. */
    uint32_t protocol;
    uint32_t payload; /* The latest of entries, snapshots and directories that it can follow. */
};

extern const struct build_versions build_versions;
