/* Answers the feed: see flotilla/peer/v1/kv_feed.proto. */
#pragma once

#include "groups/machines/kv/kv_shard.h"

/* Takes a packed KvFeedQuery. */
void kv_feed_queries_run(struct kv_run *run, struct slice query, struct machine_result *result);
