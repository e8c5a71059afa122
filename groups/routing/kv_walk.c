/* Walks a keyspace's shards, and turns a walk's position into a page token and back.
 *
 *   u8 version | u64 fingerprint | sized front key | sized hash start | sized hash end |
 *   for each remnant: sized hash end, sized front key | u32 CRC-32C of all before it
 */
#include "groups/routing/kv_walk.h"

#include "base/checksum.h"
#include "base/reader.h"

enum { PAGE_TOKEN_VERSION = 1, CRC_BYTES = 4 };

static struct key_span get_hashes_of_unit(const struct key_layout *layout, struct slice key,
                                          struct arena *arena)
{
    struct unit_hash *hash = ARENA_NEW(arena, struct unit_hash);
    return key_span_of_prefix(key_layout_get_locator(layout, key, hash), arena);
}

static bool lies_in_one_shard(const struct directory_keyspace *keyspace, struct key_span reach)
{
    return key_span_covers(kv_get_shard_range(directory_find_shard(keyspace, reach.start)), reach);
}

struct kv_walk kv_walk_start(const struct directory_keyspace *keyspace, struct key_span asked,
                             bool reverse, uint64_t variant, struct arena *arena)
{
    const struct key_layout *layout = &keyspace->layout;
    struct kv_walk walk = {.arena = arena,
                           .hashed = layout->hashed,
                           .reverse = reverse,
                           .one_unit = key_layout_is_one_unit(layout, asked, arena),
                           .asked = asked,
                           .keys = asked};
    if (walk.hashed && walk.one_unit) {
        walk.piece = get_hashes_of_unit(layout, asked.start, arena);
        walk.hashes_end = walk.piece.end;
    }
    walk.reach = walk.hashed ? walk.piece : asked;
    walk.one_shard = lies_in_one_shard(keyspace, walk.reach);

    struct buffer identity = {0};
    buffer_append_u64(&identity, keyspace->id);
    buffer_append_u8(&identity, reverse);
    buffer_append_sized(&identity, asked.start);
    buffer_append_sized(&identity, asked.end);
    walk.fingerprint = checksum_hash64(buffer_slice(&identity), variant);
    buffer_free(&identity);
    return walk;
}

/* The shard of the keys just below `end`. */
static const struct directory_shard *find_last_shard(const struct directory_keyspace *keyspace,
                                                     struct slice end)
{
    if (end.size == 0) {
        return &keyspace->shards[keyspace->shard_count - 1];
    }
    const struct directory_shard *shard = directory_find_shard(keyspace, end);
    return slice_equal(shard->range_start, end) ? shard - 1 : shard;
}

const struct directory_shard *
kv_walk_enter_piece(struct kv_walk *walk, const struct directory_keyspace *keyspace, KvSpan *span)
{
    struct key_span left = walk->hashed ? walk->piece : walk->keys;
    const struct directory_shard *shard = walk->reverse && !walk->hashed
                                              ? find_last_shard(keyspace, left.end)
                                              : directory_find_shard(keyspace, left.start);
    struct key_span range = kv_get_shard_range(shard);
    if (walk->hashed && !key_span_covers(range, left) &&
        !slice_equal(walk->keys.start, walk->asked.start)) {
        struct kv_walk_remnant *remnant = ARENA_NEW(walk->arena, struct kv_walk_remnant);
        *remnant = (struct kv_walk_remnant){left.end, walk->keys.start, walk->remnants};
        walk->remnants = remnant;
    }
    walk->piece = key_span_copy(key_span_intersect(left, range), walk->arena);
    walk->one_shard = walk->one_shard && key_span_covers(range, walk->reach);

    struct key_span keys = walk->hashed ? walk->keys : walk->piece;
    struct key_span hashes = walk->hashed ? walk->piece : (struct key_span){0};
    flotilla__disk__v1__kv_span__init(span);
    span->start = slice_to_field(keys.start);
    span->end = slice_to_field(keys.end);
    span->hash_start = slice_to_field(hashes.start);
    span->hash_end = slice_to_field(hashes.end);
    return shard;
}

void kv_walk_leave_piece(struct kv_walk *walk)
{
    if (!walk->hashed) {
        walk->keys = key_span_after_span(walk->keys, walk->piece, walk->reverse);
    } else if (slice_equal(walk->piece.end, walk->hashes_end)) {
        walk->keys = key_span_after_span(walk->keys, walk->asked, false);
    } else if (walk->remnants != NULL) {
        const struct kv_walk_remnant *remnant = walk->remnants;
        walk->piece = (struct key_span){walk->piece.end, remnant->hash_end};
        walk->keys = key_span_intersect(walk->asked, (struct key_span){.start = remnant->front});
        walk->remnants = remnant->next;
    } else {
        walk->piece = (struct key_span){walk->piece.end, walk->hashes_end};
        walk->keys = walk->asked;
    }
}

void kv_walk_pass_key(struct kv_walk *walk, struct slice key)
{
    walk->keys = key_span_after_key(walk->keys, key, walk->reverse, walk->arena);
}

void kv_walk_pass_item(struct kv_walk *walk, const KvItem *item)
{
    struct slice key = slice_from_field(item->key);
    if (item->common_prefix) {
        walk->keys = key_span_after_prefix(walk->keys, key, walk->reverse, walk->arena);
    } else {
        kv_walk_pass_key(walk, key);
    }
}

void kv_walk_pass_result(struct kv_walk *walk, const KvResult *result)
{
    if (result->stopped_after.len > 0) {
        kv_walk_pass_key(walk, slice_from_field(result->stopped_after));
    } else {
        kv_walk_leave_piece(walk);
    }
}

struct slice kv_walk_make_token(const struct kv_walk *walk)
{
    if (kv_walk_is_done(walk)) {
        return SLICE_EMPTY;
    }
    struct buffer bytes = {0};
    buffer_append_u8(&bytes, PAGE_TOKEN_VERSION);
    buffer_append_u64(&bytes, walk->fingerprint);
    buffer_append_sized(&bytes, walk->reverse ? walk->keys.end : walk->keys.start);
    buffer_append_sized(&bytes, walk->hashed ? walk->piece.start : SLICE_EMPTY);
    buffer_append_sized(&bytes, walk->hashed ? walk->piece.end : SLICE_EMPTY);
    for (const struct kv_walk_remnant *remnant = walk->remnants; remnant != NULL;
         remnant = remnant->next) {
        buffer_append_sized(&bytes, remnant->hash_end);
        buffer_append_sized(&bytes, remnant->front);
    }
    buffer_append_u32(&bytes, checksum_crc32c(buffer_slice(&bytes)));

    struct slice token = arena_copy(walk->arena, buffer_slice(&bytes));
    buffer_free(&bytes);
    return token;
}

static bool refuse_damaged(struct status *status)
{
    return status_fail(status, REASON_INVALID_ARGUMENT,
                       "the page token is damaged; pass it exactly as it was returned");
}

/* Each must take the walk further, and no further than it was asked to go. */
static bool read_remnants(struct kv_walk *walk, struct reader *reader)
{
    const struct kv_walk_remnant **link = &walk->remnants;
    struct slice hash_start = walk->piece.end;
    while (!reader->failed && reader->rest.size > 0) {
        struct kv_walk_remnant *remnant = ARENA_NEW(walk->arena, struct kv_walk_remnant);
        remnant->hash_end = reader_take_sized(reader);
        remnant->front = reader_take_sized(reader);
        if (!walk->hashed || walk->one_unit || hash_start.size == 0 ||
            key_span_is_empty((struct key_span){hash_start, remnant->hash_end}) ||
            remnant->hash_end.size > sizeof(struct unit_hash) ||
            remnant->front.size > LIMIT_KEY_BYTES + 1) {
            return false;
        }
        hash_start = remnant->hash_end;
        *link = remnant;
        link = &remnant->next;
    }
    return !reader->failed;
}

bool kv_walk_resume(struct kv_walk *walk, struct slice token, struct status *status)
{
    if (token.size == 0) {
        return true;
    }
    struct slice body = slice_make(token.data, token.size - MIN(token.size, CRC_BYTES));
    struct reader trailer = reader_make(slice_skip(token, body.size));
    if (body.size == 0 || reader_take_u32(&trailer) != checksum_crc32c(body)) {
        return refuse_damaged(status);
    }
    struct reader reader = reader_make(body);
    uint8_t version = reader_take_u8(&reader);
    if (version != PAGE_TOKEN_VERSION) {
        return status_fail(status, REASON_VERSION_UNSUPPORTED,
                           "the page token has version %u and this node reads version %d", version,
                           PAGE_TOKEN_VERSION);
    }
    if (reader_take_u64(&reader) != walk->fingerprint) {
        return status_fail(status, REASON_INVALID_ARGUMENT,
                           "the page token is from another request; repeat that request's fields");
    }
    struct slice front = reader_take_sized(&reader);
    struct key_span hashes;
    hashes.start = reader_take_sized(&reader);
    hashes.end = reader_take_sized(&reader);

    /* Whatever a token says, it only narrows what the request asks for. */
    walk->piece = key_span_intersect(walk->piece, hashes);
    walk->keys = key_span_intersect(walk->keys, walk->reverse ? (struct key_span){.end = front}
                                                              : (struct key_span){.start = front});
    bool sound = read_remnants(walk, &reader) && front.size <= LIMIT_KEY_BYTES + 1 &&
                 MAX(hashes.start.size, hashes.end.size) <= sizeof(struct unit_hash) &&
                 !key_span_is_empty(walk->piece);
    return sound || refuse_damaged(status);
}
