/* How far a scan or a delete has come through the shards of a keyspace.
 *
 * A walk goes piece by piece, a piece being what one shard holds of the keys: in key order in an
 * ordered keyspace, and in order of hash in a hashed one. It knows keys and hashes but no shard, so
 * it stays valid, as does its page token, when shards split or merge. */
#pragma once

#include "groups/common/status.h"
#include "groups/machines/kv/kv_command.h"
#include "groups/routing/directory.h"

/* Hashes, from where the piece before them ends, whose keys below `front` were dealt with before a
 * split parted them from it. */
struct kv_walk_remnant {
    struct slice hash_end;
    struct slice front;
    const struct kv_walk_remnant *next;
};

struct kv_walk {
    struct arena *arena;
    bool hashed;
    bool reverse;
    bool one_unit;
    bool one_shard;        /* As far as it has seen. */
    struct key_span reach; /* The sort keys of all that was asked for. */
    uint64_t fingerprint;  /* Of the request, so that a page token fits no other. */
    struct key_span asked;
    struct key_span keys; /* What is left: if hashed, of the current piece. */
    /* The current piece: of hashes if hashed, and until it is entered all that are as far on. */
    struct key_span piece;
    const struct kv_walk_remnant *remnants; /* They follow the piece. */
    struct slice hashes_end;
};

/* `variant` stands for whatever else of the request a page token depends on. */
struct kv_walk kv_walk_start(const struct directory_keyspace *keyspace, struct key_span asked,
                             bool reverse, uint64_t variant, struct arena *arena);

static inline bool kv_walk_is_done(const struct kv_walk *walk)
{
    return key_span_is_empty(walk->keys);
}

/* Gives the shard of the current piece, and fills `span` with what is left of that piece.
 * Entering it again narrows it to what one shard holds by then. */
const struct directory_shard *
kv_walk_enter_piece(struct kv_walk *walk, const struct directory_keyspace *keyspace, KvSpan *span);
void kv_walk_leave_piece(struct kv_walk *walk);

/* Moves past a key, or past an item, which may be a common prefix. */
void kv_walk_pass_key(struct kv_walk *walk, struct slice key);
void kv_walk_pass_item(struct kv_walk *walk, const KvItem *item);

/* Moves to where a shard stopped, or else to the next piece. */
void kv_walk_pass_result(struct kv_walk *walk, const KvResult *result);

/* Empty if the walk is done. */
struct slice kv_walk_make_token(const struct kv_walk *walk);

/* An empty token changes nothing. Fails with INVALID_ARGUMENT or VERSION_UNSUPPORTED. */
bool kv_walk_resume(struct kv_walk *walk, struct slice token, struct status *status);

static inline struct key_span kv_get_shard_range(const struct directory_shard *shard)
{
    return (struct key_span){shard->range_start, shard->range_end};
}
