/* Lists and ordered trees from libbsd, and hash tables from uthash, set up alike for everyone. */
#pragma once

#include <bsd/sys/queue.h>
#include <bsd/sys/tree.h>

#include "base/alloc.h"
#include "base/checksum.h"

#define uthash_malloc(size) alloc_bytes(size)
#define HASH_FUNCTION(key, size, hash) \
    ((hash) = (unsigned)checksum_hash64(slice_make(key, size), 0))
#include <uthash.h>

/* Each step along a chain is a cache miss in a large table, so grow before the default of 10. */
#undef HASH_BKT_CAPACITY_THRESH
#define HASH_BKT_CAPACITY_THRESH 6U

#define HASH_FIND_U64(table, key, found) HASH_FIND(hh, table, key, sizeof(uint64_t), found)
#define HASH_ADD_U64(table, field, item) HASH_ADD(hh, table, field, sizeof(uint64_t), item)

/* libbsd's RB_GENERATE_STATIC needs an attribute macro that it leaves undefined on Linux. */
#define TREE_GENERATE(name, type, field, compare) \
    RB_GENERATE_INTERNAL(name, type, field, compare, __attribute__((unused)) static)
