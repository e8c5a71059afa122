/* What a shard and the feed agree on: the messages of flotilla/peer/v1/kv_feed.proto. */
#pragma once

#include "flotilla/peer/v1/kv_feed.pb-c.h"
#include "groups/machines/kv/kv_command.h"

typedef Flotilla__Peer__V1__KvFeedQuery KvFeedQuery;
typedef Flotilla__Peer__V1__KvFeedQuery__Locate KvFeedLocate;
typedef Flotilla__Peer__V1__KvFeedQuery__Changes KvFeedChanges;
typedef Flotilla__Peer__V1__KvFeedQuery__Contents KvFeedContents;
typedef Flotilla__Peer__V1__KvFeedReply KvFeedReply;
typedef Flotilla__Peer__V1__KvReferral KvReferral;

#define KV_QUESTION(name) FLOTILLA__PEER__V1__KV_FEED_QUERY__QUESTION_##name

/* The payload for a read of any kind. The reply's body is a KvFeedReply. */
static inline struct slice kv_feed_pack_query(const KvFeedQuery *query, struct arena *arena)
{
    KvCommand command = FLOTILLA__DISK__V1__KV_COMMAND__INIT;
    command.feed_query = slice_to_field(message_pack(&query->base, arena));
    return message_pack(&command.base, arena);
}
