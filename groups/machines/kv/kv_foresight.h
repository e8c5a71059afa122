/* Which rows a command is going to read. */
#pragma once

#include "groups/machines/kv/kv_shard.h"

void kv_foresee(const struct kv_shard *shard, struct slice command);
