/* Asks the shard as the native feed does, and puts its changes in etcd's terms. */
#include "groups/routing/etcd/watch_page.h"

#include "base/message.h"
#include "etcd/rpc.pb-c.h"
#include "groups/common/limits.h"

void watch_page_begin(struct watch_page *page, uint64_t after_revision, struct key_span keys,
                      bool has_previous)
{
    page->after_revision = page->revision = after_revision;
    page->keys = key_span_copy(keys, &page->arena);
    page->has_previous = has_previous;
}

void watch_page_clear(struct watch_page *page)
{
    VECTOR_FREE(&page->changes);
    arena_free(&page->arena);
    *page = (struct watch_page){0};
}

/* Every key is on the same side of it as of the whole, two of which may not fit a frame. */
static ProtobufCBinaryData shorten(struct slice bound)
{
    return slice_to_field(slice_make(bound.data, MIN(bound.size, (size_t)LIMIT_KEY_BYTES + 1)));
}

struct slice watch_page_make_query(const struct watch_page *page, uint32_t max_bytes,
                                   struct arena *arena)
{
    KvFeedChanges changes = FLOTILLA__PEER__V1__KV_FEED_QUERY__CHANGES__INIT;
    changes.after_revision = page->revision;
    changes.next_sequence = page->next_sequence;
    changes.previous_values = page->has_previous;
    changes.judges_compaction = true;
    KvFeedQuery query = FLOTILLA__PEER__V1__KV_FEED_QUERY__INIT;
    query.key_start = shorten(page->keys.start);
    query.key_end = shorten(page->keys.end);
    query.max_bytes = max_bytes;
    query.question_case = KV_QUESTION(CHANGES);
    query.changes = &changes;
    return message_pack(&query.base, arena);
}

const KvFeedReply *watch_page_add(struct watch_page *page, struct slice body)
{
    const KvFeedReply *reply =
        message_unpack(&flotilla__peer__v1__kv_feed_reply__descriptor, body, &page->arena);
    /* A tenant's shard has never had another's keys, so it refers nobody. */
    if (reply == NULL || reply->behind || reply->referral != NULL) {
        return NULL;
    }
    if (!reply->swept) {
        page->revision = reply->revision;
        page->next_sequence = reply->next_sequence;
        page->bytes += body.size;
        for (size_t i = 0; i < reply->n_changes; i++) {
            VECTOR_PUSH(&page->changes, reply->changes[i]);
        }
    }
    return reply;
}

static Mvccpb__KeyValue make_pair(const Flotilla__V1__Change *change,
                                  const Flotilla__V1__KeyVersion *version)
{
    Mvccpb__KeyValue pair = MVCCPB__KEY_VALUE__INIT;
    pair.key = change->key;
    pair.mod_revision = (int64_t)change->revision;
    if (version != NULL) {
        pair.create_revision = (int64_t)version->create_revision;
        pair.mod_revision = (int64_t)version->mod_revision;
        pair.version = (int64_t)version->version;
        pair.value = version->value;
        pair.lease = (int64_t)version->lease;
    }
    return pair;
}

/* A transaction may change a key twice, and then its first change has what the key was before. */
static const Flotilla__V1__KeyVersion *find_previous(const struct watch_page *page, size_t number)
{
    const Flotilla__V1__Change *change = page->changes.items[number];
    const Flotilla__V1__KeyVersion *previous = change->previous;
    if (change->current != NULL && change->current->create_revision == change->revision) {
        return NULL;
    }
    bool is_repeated = previous != NULL && previous->mod_revision == change->revision;
    while (is_repeated && number-- > 0 &&
           page->changes.items[number]->revision == change->revision) {
        const Flotilla__V1__Change *earlier = page->changes.items[number];
        if (slice_equal(slice_from_field(earlier->key), slice_from_field(change->key))) {
            previous = earlier->previous;
        }
    }
    return previous;
}

struct slice watch_page_pack_event(struct watch_page *page, size_t number, bool with_previous)
{
    const Flotilla__V1__Change *change = page->changes.items[number];
    const Flotilla__V1__KeyVersion *previous = with_previous ? find_previous(page, number) : NULL;
    Mvccpb__KeyValue after = make_pair(change, change->current);
    Mvccpb__KeyValue before = make_pair(change, previous);
    Mvccpb__Event event = MVCCPB__EVENT__INIT;
    event.type = change->current != NULL ? MVCCPB__EVENT__EVENT_TYPE__PUT
                                         : MVCCPB__EVENT__EVENT_TYPE__DELETE;
    event.kv = &after;
    event.prev_kv = previous != NULL ? &before : NULL;
    Etcdserverpb__WatchResponse response = ETCDSERVERPB__WATCH_RESPONSE__INIT;
    response.events = &(Mvccpb__Event *){&event};
    response.n_events = 1;
    return message_pack(&response.base, &page->arena);
}
