/* A stretch of a tenant's history that is made of whole revisions, gathered from one reply of its
 * shard or, where a revision is large, from several. */
#pragma once

#include "base/vector.h"
#include "groups/machines/kv/key_span.h"
#include "groups/machines/kv/kv_feed.h"

/* Zero is an empty one. */
struct watch_page {
    /* What is asked for. */
    uint64_t after_revision;
    struct key_span keys;
    bool has_previous;

    /* What has come: every change of those keys up to `revision`, and this many of the next. */
    uint64_t revision;
    uint32_t next_sequence;
    VECTOR(const Flotilla__V1__Change *) changes;
    size_t bytes;
    struct arena arena;
};

/* The page is empty. Copies `keys`. */
void watch_page_begin(struct watch_page *page, uint64_t after_revision, struct key_span keys,
                      bool has_previous);
void watch_page_clear(struct watch_page *page);

/* The KvFeedQuery for what it still lacks. */
struct slice watch_page_make_query(const struct watch_page *page, uint32_t max_bytes,
                                   struct arena *arena);

/* Takes the body of the answer. NULL, with nothing taken, if the replica could not give one. */
const KvFeedReply *watch_page_add(struct watch_page *page, struct slice body);

static inline bool watch_page_is_whole(const struct watch_page *page)
{
    return page->next_sequence == 0;
}

/* A change as a WatchResponse that has only its event, packed in the page's arena. Such bytes can
 * be appended to any other response. The previous value is the key's at the revision before. */
struct slice watch_page_pack_event(struct watch_page *page, size_t number, bool with_previous);
