/* Fills a reply to the feed with this shard's own rows. */
#pragma once

#include "groups/machines/kv/kv_feed.h"
#include "groups/machines/kv/kv_shard.h"

struct key_span kv_feed_get_range(const KvFeedQuery *query);

/* Both fail with COMPACTED. The shard has reached the revisions that they are given. */
bool kv_feed_rows_read_changes(struct kv_run *run, const KvFeedQuery *query,
                               uint64_t after_revision, uint64_t until_revision, KvFeedReply *reply,
                               struct status *status);
bool kv_feed_rows_read_contents(struct kv_run *run, const KvFeedQuery *query, KvFeedReply *reply,
                                struct status *status);

void kv_feed_rows_read_leases(struct kv_run *run, const KvFeedQuery *query, KvFeedReply *reply);
