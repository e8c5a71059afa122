/* What the etcd watches on one loop share. The router holds it. Zero, with a tuning, is an idle
 * one, and it is idle again once the host has closed. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Zero takes the default, given in brackets. */
struct watch_tuning {
    uint64_t notify_ms;    /* Between two notices of progress to an idle watch [10 min]. */
    uint32_t page_bytes;   /* Of changes, in one read of the shard [1 MiB]. */
    size_t page_work;      /* Pairs of a change and a watch that one page is held to [256 Ki]. */
    size_t fragment_bytes; /* A reply of this size is cut, for a watch that allows it [2 MiB]. */
    size_t revision_bytes; /* A watch that has more than this in one revision ends [64 MiB]. */
    size_t tenant_bytes;   /* What one tenant's watches and their keys may take [64 MiB]. */
};

struct watch_hub {
    struct watch_tuning tuning;
    struct watch_tail *tails; /* By keyspace id. */
    size_t kept_bytes;        /* Of all watches. */
};

void watch_hub_init(struct watch_hub *hub, const struct watch_tuning *tuning);
