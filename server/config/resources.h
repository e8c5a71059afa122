/* What the process may use of its machine, and the defaults that follow from it. */
#pragma once

#include <stdint.h>

#include "base/macros.h"

/* What a node needs for each loop: its queues, and its share of write buffers and the cache. */
enum { RESOURCES_LOOP_BYTES = 1024 * MIB };

struct resources {
    uint64_t cores;        /* At least 1. */
    uint64_t memory_bytes; /* A limit below the machine's memory, or else 0. */
};

struct resources resources_find(void);

/* Lowers a machine's resources to the limits of a process's control groups, of version 1 or 2, and
 * of their ancestors. `membership` is a file like /proc/self/cgroup, and `root` a folder like
 * /sys/fs/cgroup. What cannot be read limits nothing. */
struct resources resources_limit(uint64_t cores, uint64_t memory_bytes, const char *membership,
                                 const char *root);

uint64_t resources_choose_loops(struct resources resources);
uint64_t resources_choose_cache_bytes(struct resources resources);
