/* Plays the feed and a mirror's copier for shards under test. All is in the shards' arenas. */
#pragma once

#include "groups/machines/kv/kv_feed.h"
#include "tests/unit/machines/kv_support.h"

/* An empty text is no bound. */
struct key_span span_of(const char *start, const char *end);

KvFeedQuery *query_changes(struct shard *shard, struct key_span range, uint64_t after_revision);
KvFeedQuery *query_locate(struct shard *shard, struct key_span range, uint64_t time_ms);
KvFeedQuery *query_contents(struct shard *shard, struct key_span range);
/* Makes the query go on from its reply. */
void query_continue(KvFeedQuery *query, const KvFeedReply *reply);

/* NULL if it fails: see shard_get_reason(). A segment's rows are decoded into `changes`. */
const KvFeedReply *shard_feed(struct shard *shard, const KvFeedQuery *query);

/* These are about the shard's whole range. */
#define CONTROL_OF(shard, action, copier) control_of(shard, KV_CONTROL(action), copier)
KvControl *control_of(struct shard *shard, Flotilla__Disk__V1__KvControl__ActionCase action,
                      uint64_t copier);
void control_set_range(KvControl *control, struct key_span range);

/* As an entry or a query, as it needs. NULL if it fails. */
const KvControlReply *shard_control(struct shard *shard, KvControl *control);
const KvMode *shard_get_mode(struct shard *shard);

/* Of the last command or query as a whole. */
static inline enum reason shard_get_reason(const struct shard *shard)
{
    return shard->fixture->result.status.reason;
}
