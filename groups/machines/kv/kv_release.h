/* The deletion of what a shard has handed over to a child. Its history stays until it expires. */
#pragma once

#include "groups/machines/kv/kv_shard.h"

void kv_release_begin(struct kv_run *run);

/* Goes on with a release, if one is under way. False if `max_work` was not enough. */
bool kv_release_sweep(struct kv_run *run, uint64_t max_work);
