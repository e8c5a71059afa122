/* A shard's part in splits and merges. groups/routing/reshape_steps.c sends the steps.
 *
 *   parent: split -> HANDING_OVER, release -> RELEASING, its last tick -> DONE
 *   donor:  freeze -> FROZEN, or ABORTED if it holds too much; thaw -> ABORTED
 *   keeper: absorb -> DONE, or ABORTED if it cannot or their modes differ; abort -> ABORTED
 *
 * The catalog numbers reshapings in rising order, and a shard remembers the last that it heard of.
 * The first step with a new id decides its part; after that only release and thaw do anything, and
 * a step with an older id nothing. So any step may be repeated or come late, and the shape in its
 * reply tells the sender how things stand. */
#pragma once

#include "groups/machines/kv/kv_shard.h"

/* Fails only for a step that makes no sense, and then changes nothing. */
void kv_reshape_run(struct kv_run *run, const KvReshape *reshape, struct machine_result *result);
