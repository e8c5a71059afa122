/* Reads a keyspace range by range. Each cut starts where the last has ended, and reaches to the end
 * of the shard that then has that key, so every key is in one cut however shards split and merge.
 */
#include "groups/machines/kv/kv_feed.h"
#include "groups/routing/backup/reading.h"

typedef Flotilla__Peer__V1__BackupPosition Position;

static void estimate_progress(struct reading *reading, uint64_t shard_key_count)
{
    const Position *position = &reading->position;
    const struct directory_keyspace *keyspace =
        directory_get_keyspace(route_get_directory(reading->call), position->source_id);
    if (keyspace != NULL) {
        const struct directory_shard *shard =
            directory_find_shard(keyspace, slice_from_field(position->range_start));
        float share = (float)position->key_count / (float)MAX(shard_key_count, 1);
        reading->response.progress =
            ((float)(shard - keyspace->shards) + MIN(share, 1)) / (float)keyspace->shard_count;
    }
}

static void begin_cut(struct reading *reading, const KvFeedReply *page)
{
    Position *position = &reading->position;
    struct arena *arena = reading->call->arena;
    Flotilla__V1__BackupCut *cut = message_create(&flotilla__v1__backup_cut__descriptor, arena);
    cut->range = message_create(&flotilla__v1__shard_range__descriptor, arena);
    cut->range->start = position->range_start;
    cut->range->end = position->range_end;
    cut->revision = position->revision = page->revision;
    position->timeline_ms = page->timeline_ms;
    reading_begin_cut(reading, cut);
}

static void take_keys(struct reading *reading, const KvFeedReply *page)
{
    Position *position = &reading->position;
    if (position->stage == BACKUP_STAGE(UNSPECIFIED)) {
        begin_cut(reading, page);
    }
    if (page->row_count > 0) {
        READING_ADD(reading, KEYS, keys, page->segment);
    }
    position->key_count += page->row_count;
    position->stopped_after = page->stopped_after;
    position->stage = page->more ? BACKUP_STAGE(KEYS) : BACKUP_STAGE(LEASES);
    estimate_progress(reading, page->shard_key_count);
}

static void take_leases(struct reading *reading, const KvFeedReply *page)
{
    struct arena *arena = reading->call->arena;
    Flotilla__V1__BackupLeases *list =
        message_create(&flotilla__v1__backup_leases__descriptor, arena);
    list->leases = ARENA_ARRAY(arena, Flotilla__V1__BackupLease *, page->n_leases);
    list->n_leases = page->n_leases;
    for (size_t i = 0; i < page->n_leases; i++) {
        list->leases[i] = message_create(&flotilla__v1__backup_lease__descriptor, arena);
        list->leases[i]->unit = page->leases[i]->unit;
        list->leases[i]->id = page->leases[i]->id;
        list->leases[i]->ttl_ms = page->leases[i]->ttl_ms;
        list->leases[i]->holder = page->leases[i]->holder;
    }
    if (list->n_leases > 0) {
        READING_ADD(reading, LEASES, leases, list);
    }
    reading->position.stopped_after = page->stopped_after;
    if (!page->more) {
        reading_end_cut(reading);
    }
}

static void take_page(void *context, const struct host_reply *reply)
{
    struct reading *reading = context;
    const KvFeedReply *page =
        reading_take_reply(reading, reply, &flotilla__peer__v1__kv_feed_reply__descriptor);
    if (page == NULL) {
        return;
    }
    /* The read is linearizable, so no replica is merely late. */
    if (page->behind) {
        route_refuse(reading->call, REASON_PRECONDITION_FAILED,
                     "it is a mirror that is loading its original's contents; back it up once "
                     "that is done");
        return;
    }
    (reading->position.stage == BACKUP_STAGE(LEASES) ? take_leases : take_keys)(reading, page);
    reading_go_on(reading);
}

void reading_ask_shard(struct reading *reading, const struct directory_keyspace *keyspace)
{
    Position *position = &reading->position;
    struct arena *arena = reading->call->arena;
    if (position->stage == BACKUP_STAGE(UNSPECIFIED)) {
        const struct directory_shard *shard =
            directory_find_shard(keyspace, slice_from_field(position->range_start));
        position->group_id = shard->group->id;
        position->range_end = slice_to_field(arena_copy(arena, shard->range_end));
    }
    KvFeedContents contents = FLOTILLA__PEER__V1__KV_FEED_QUERY__CONTENTS__INIT;
    contents.revision = position->revision;
    contents.timeline_ms = position->timeline_ms;
    contents.stopped_after = position->stopped_after;
    Flotilla__Peer__V1__KvFeedQuery__Leases leases =
        FLOTILLA__PEER__V1__KV_FEED_QUERY__LEASES__INIT;
    leases.stopped_after = position->stopped_after;

    KvFeedQuery query = FLOTILLA__PEER__V1__KV_FEED_QUERY__INIT;
    query.range_start = position->range_start;
    query.range_end = position->range_end;
    query.max_bytes = reading->request->max_bytes;
    if (position->stage == BACKUP_STAGE(LEASES)) {
        query.question_case = KV_QUESTION(LEASES);
        query.leases = &leases;
    } else {
        query.question_case = KV_QUESTION(CONTENTS);
        query.contents = &contents;
    }
    reading_ask(reading, kv_feed_pack_query(&query, arena), take_page);
}
