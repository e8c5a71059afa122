/* Counts what each of many holders has of something. NULL is an empty table. */
#pragma once

#include "base/containers.h"
#include "base/slice.h"

struct share {
    UT_hash_handle hh;
    size_t count;
    uint8_t holder[];
};

/* NULL if the holder has `max_count` already, which is above zero. */
struct share *rpc_shares_take(struct share **table, struct slice holder, size_t max_count);

/* `share` may be NULL. */
void rpc_shares_give_back(struct share **table, struct share *share);
