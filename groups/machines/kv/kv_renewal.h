/* What a shard does when keys of it may have lost writes. */
#pragma once

#include "groups/machines/kv/kv_history.h"
#include "groups/machines/leap.h"

/* Goes on at a revision that nobody has seen, above `floor`, and gives up all its history. So no
 * reader can take a new change for an old one, or go on as if nothing had happened. */
static inline void kv_renew(struct kv_run *run, uint64_t floor)
{
    kv_history_break(run, leap_past(MAX(run->header->revision, floor), run->wall_ms));
}
