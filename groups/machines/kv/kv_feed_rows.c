/* Turns history and contents into the feed's changes and segments, a bounded page at a time. */
#include "groups/machines/kv/kv_feed_rows.h"

#include "base/checksum.h"
#include "base/vector.h"
#include "groups/machines/kv/kv_history.h"
#include "groups/machines/kv/kv_keys.h"
#include "groups/machines/kv/kv_lease_table.h"
#include "groups/machines/kv/kv_spans.h"
#include "groups/machines/segment.h"

enum {
    /* A Change's numbers and framing. In a segment they take much less. */
    ROW_OVERHEAD_BYTES = 128,
    SEGMENT_ROW_OVERHEAD_BYTES = 32,
    /* How much a page may exceed its bounds by, so as not to cut a transaction. */
    TRANSACTION_FACTOR = 2,
};

struct key_span kv_feed_get_range(const KvFeedQuery *query)
{
    return (struct key_span){slice_from_field(query->range_start),
                             slice_from_field(query->range_end)};
}

/* In an ordered keyspace these are all that the query asks for; in a hashed one, a superset. */
static struct key_span get_keys(const struct kv_shard *shard, const KvFeedQuery *query)
{
    struct key_span keys = {slice_from_field(query->key_start), slice_from_field(query->key_end)};
    return shard->layout.hashed ? keys : key_span_intersect(keys, kv_feed_get_range(query));
}

static uint32_t get_max_bytes(const KvFeedQuery *query)
{
    return query->max_bytes == 0 ? SEGMENT_TARGET_BYTES
                                 : MIN(query->max_bytes, SEGMENT_TARGET_BYTES);
}

/* ---- Changes ---- */

struct page {
    struct kv_run *run;
    const KvFeedChanges *asked;
    struct key_span keys;
    struct key_span range;
    size_t max_bytes;

    size_t row_count;
    size_t bytes;
    VECTOR(Flotilla__V1__Change *) changes;
    struct segment_writer segment;
};

static struct segment_version describe_version(const struct kv_version *version)
{
    return (struct segment_version){version->value, version->create_revision,
                                    kv_version_get_mod_revision(version), version->number,
                                    version->lease};
}

static Flotilla__V1__KeyVersion *make_key_version(const struct segment_version *version,
                                                  struct arena *arena)
{
    if (version == NULL || version->version == 0) {
        return NULL;
    }
    Flotilla__V1__KeyVersion *made = message_create(&flotilla__v1__key_version__descriptor, arena);
    made->value = slice_to_field(arena_copy(arena, version->value));
    made->create_revision = version->create_revision;
    made->mod_revision = version->mod_revision;
    made->version = version->version;
    made->lease = version->lease;
    return made;
}

static Flotilla__V1__Change *make_change(const struct segment_change *row, struct arena *arena)
{
    Flotilla__V1__Change *change = message_create(&flotilla__v1__change__descriptor, arena);
    change->key = slice_to_field(arena_copy(arena, row->key));
    change->revision = row->current.mod_revision + row->lag;
    change->current = make_key_version(&row->current, arena);
    change->previous = make_key_version(row->previous, arena);
    change->time_ms = row->time_ms;
    change->timeline_ms = row->timeline_ms;
    change->ttl_ms = row->ttl_ms;
    return change;
}

/* False if the page has no room for it. */
static bool add_change(struct page *page, const struct kv_change *change, size_t max_bytes)
{
    const struct kv_version *after = &change->after;
    struct segment_version previous = {0};
    if (page->asked->previous_values) {
        struct kv_version before;
        kv_shard_require_sound(page->run->shard, kv_version_decode(change->before, &before));
        previous = kv_version_exists(&before) ? describe_version(&before) : previous;
    }
    size_t bytes = change->key.size + after->value.size + previous.value.size +
                   (page->asked->as_segment ? SEGMENT_ROW_OVERHEAD_BYTES : ROW_OVERHEAD_BYTES);
    if (page->row_count > 0 && page->bytes + bytes > max_bytes) {
        return false;
    }
    struct segment_change row = {
        .key = change->key,
        .current = describe_version(after),
        .previous = page->asked->previous_values ? &previous : NULL,
        .lag = after->lag,
        .time_ms = change->wall_ms,
        .timeline_ms = change->clock_ms,
        .ttl_ms =
            after->expires_ms != 0 ? after->expires_ms - change->clock_ms : after->lease_ttl_ms,
    };
    page->row_count++;
    page->bytes += bytes;
    if (page->asked->as_segment) {
        segment_add_change(&page->segment, &row);
    } else {
        VECTOR_PUSH(&page->changes, make_change(&row, page->run->arena));
    }
    return true;
}

/* False if the page ends before this change. */
static bool take_change(struct page *page, const struct kv_change *change, bool is_first)
{
    size_t factor = change->after.place.sequence == 0 ? 1 : TRANSACTION_FACTOR;
    if (page->run->work > factor * KV_STEP_WORK && !is_first) {
        return false;
    }
    const struct key_layout *layout = &page->run->shard->layout;
    bool matches = key_span_contains(page->keys, change->key) &&
                   (!layout->hashed || key_layout_is_within(layout, page->range, change->key));
    return !matches || add_change(page, change, factor * page->max_bytes);
}

static void finish_page(struct page *page, KvFeedReply *reply)
{
    struct arena *arena = page->run->arena;
    reply->row_count = (uint32_t)page->row_count;
    if (page->segment.row_count > 0) {
        reply->segment =
            segment_seal(&page->segment, FLOTILLA__V1__SEGMENT_KIND__SEGMENT_KIND_HISTORY, arena);
    }
    reply->n_changes = page->changes.count;
    reply->changes = ARENA_ARRAY(arena, Flotilla__V1__Change *, reply->n_changes);
    for (size_t i = 0; i < reply->n_changes; i++) {
        reply->changes[i] = page->changes.items[i];
    }
    VECTOR_FREE(&page->changes);
}

bool kv_feed_rows_read_changes(struct kv_run *run, const KvFeedQuery *query,
                               uint64_t after_revision, uint64_t until_revision, KvFeedReply *reply,
                               struct status *status)
{
    reply->revision = until_revision;
    if (after_revision >= until_revision) {
        return true;
    }
    if (query->changes->judges_compaction) {
        reply->compacted_revision = run->header->compacted_revision;
        reply->history_start_revision = run->header->history_start_revision;
        reply->swept = after_revision < run->header->swept_revision;
        if (reply->swept) {
            return true;
        }
    } else if (!kv_history_check_changes(run, after_revision, until_revision, status)) {
        return false;
    }
    struct page page = {.run = run,
                        .asked = query->changes,
                        .keys = get_keys(run->shard, query),
                        .range = kv_feed_get_range(query),
                        .max_bytes = get_max_bytes(query)};
    struct kv_history_walk walk = kv_history_walk_open(
        run, (struct kv_place){after_revision + 1, page.asked->next_sequence}, until_revision);
    struct kv_change change;
    for (bool is_first = true; kv_history_walk_next(&walk, &change); is_first = false) {
        if (!take_change(&page, &change, is_first)) {
            reply->revision = change.after.place.revision - 1;
            reply->next_sequence = change.after.place.sequence;
            reply->more = true;
            break;
        }
    }
    kv_history_walk_close(&walk);
    finish_page(&page, reply);
    return true;
}

/* ---- Contents ---- */

/* From the key's version, since the lease may have ended after the cut. */
static uint64_t find_lease_ttl_ms(struct kv_run *run, struct slice key, uint64_t revision)
{
    struct kv_version version;
    kv_keys_read(run, key, &version);
    kv_history_rewind(run, revision, &version);
    return version.lease_ttl_ms;
}

static void add_item(struct kv_run *run, const KvItem *item, uint64_t revision,
                     struct segment_writer *segment)
{
    struct slice key = slice_from_field(item->key);
    struct segment_change row = {
        .key = key,
        .current = {slice_from_field(item->value), item->create_revision, item->mod_revision,
                    item->version, item->lease},
        .timeline_ms = run->clock_ms,
        .ttl_ms = item->lease != 0 ? find_lease_ttl_ms(run, key, revision) : item->remaining_ms,
    };
    segment_add_change(segment, &row);
}

static uint64_t hash_items(struct kv_run *run, const KvResult *found, uint64_t hash)
{
    struct buffer *row = &run->row_value;
    for (size_t i = 0; i < found->n_items; i++) {
        const KvItem *item = found->items[i];
        buffer_clear(row);
        buffer_append_sized(row, slice_from_field(item->key));
        buffer_append_varint(row, item->create_revision);
        buffer_append_varint(row, item->mod_revision);
        buffer_append_varint(row, item->version);
        buffer_append_varint(row, item->lease);
        hash = checksum_hash64(slice_from_field(item->value),
                               checksum_hash64(buffer_slice(row), hash));
    }
    return hash;
}

static KvSpan make_span(struct kv_run *run, const KvFeedQuery *query)
{
    struct key_span keys = get_keys(run->shard, query);
    struct slice stopped_after = slice_from_field(query->contents->stopped_after);
    if (stopped_after.size > 0) {
        keys = key_span_after_key(keys, stopped_after, false, run->arena);
    }
    KvSpan span = FLOTILLA__DISK__V1__KV_SPAN__INIT;
    span.start = slice_to_field(keys.start);
    span.end = slice_to_field(keys.end);
    span.hash_start = query->range_start;
    span.hash_end = query->range_end;
    return span;
}

bool kv_feed_rows_read_contents(struct kv_run *run, const KvFeedQuery *query, KvFeedReply *reply,
                                struct status *status)
{
    reply->revision = run->header->revision;
    if (query->contents->revision != 0) {
        reply->revision = query->contents->revision;
        run->clock_ms = query->contents->timeline_ms;
    }
    reply->timeline_ms = run->clock_ms;

    KvSpan span = make_span(run, query);
    KvScan scan = FLOTILLA__DISK__V1__KV_SCAN__INIT;
    scan.span = &span;
    scan.revision = reply->revision;
    scan.max_items = UINT32_MAX;
    scan.max_bytes = get_max_bytes(query);
    KvResult found = FLOTILLA__DISK__V1__KV_RESULT__INIT;
    if (!kv_spans_scan(run, &scan, &found, status)) {
        return false;
    }
    reply->stopped_after = found.stopped_after;
    reply->more = found.stopped_after.len > 0;
    reply->shard_key_count = run->header->key_count;
    if (query->contents->as_hash) {
        reply->hash = hash_items(run, &found, query->contents->hash);
        reply->compacted_revision = run->header->compacted_revision;
        return true;
    }
    struct segment_writer segment = {0};
    for (size_t i = 0; i < found.n_items; i++) {
        add_item(run, found.items[i], reply->revision, &segment);
    }
    reply->row_count = (uint32_t)found.n_items;
    reply->segment =
        segment_seal(&segment, FLOTILLA__V1__SEGMENT_KIND__SEGMENT_KIND_CONTENTS, run->arena);
    return true;
}

/* ---- Leases ---- */

struct lease_page {
    struct key_span range;
    KvFeedReply *reply;
};

static void add_lease(struct kv_run *run, struct slice key, struct slice row, void *context)
{
    struct lease_page *page = context;
    struct kv_lease held;
    kv_shard_require_sound(run->shard, kv_lease_decode(key, row, &held));
    if (key_layout_is_within(&run->shard->layout, page->range, held.unit)) {
        Flotilla__Peer__V1__KvFeedLease *lease =
            message_create(&flotilla__peer__v1__kv_feed_lease__descriptor, run->arena);
        lease->unit = slice_to_field(arena_copy(run->arena, held.unit));
        lease->id = held.id;
        lease->ttl_ms = held.ttl_ms;
        lease->holder = held.holder;
        page->reply->leases[page->reply->n_leases++] = lease;
    }
}

void kv_feed_rows_read_leases(struct kv_run *run, const KvFeedQuery *query, KvFeedReply *reply)
{
    struct buffer *start = kv_row_start_key(run, KV_TABLE_LEASES);
    buffer_append(start, slice_from_field(query->leases->stopped_after));
    uint32_t max_work = get_max_bytes(query);
    reply->leases =
        ARENA_ARRAY(run->arena, Flotilla__Peer__V1__KvFeedLease *, max_work / KV_READ_WORK + 1);
    struct lease_page page = {kv_feed_get_range(query), reply};
    struct slice rest = kv_rows_visit(run, arena_copy(run->arena, buffer_slice(start)),
                                      KV_TABLE_LEASES, max_work, add_lease, &page);
    reply->more = rest.size > 0;
    reply->stopped_after = slice_to_field(slice_skip(rest, reply->more ? 1 : 0));
}
