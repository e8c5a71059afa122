/* Cuts the keys at every bound of any claim, and finds each piece its best claimant. */
#include "groups/routing/recovery/tiling.h"

#include <stdlib.h>

#include "base/macros.h"

enum { RANK_TERMS = 6, BOUNDS_PER_CLAIM = 6 };

/* Compared term by term, the weightiest first. */
struct rank {
    uint64_t terms[RANK_TERMS];
};

struct piece {
    struct slice start; /* First, so that pieces are sorted and searched as slices. */
    struct claim *owner;
    struct rank rank;
};

struct tiling {
    struct piece *pieces;
    size_t count;
};

static int compare_starts(const void *a, const void *b)
{
    return slice_compare(*(const struct slice *)a, *(const struct slice *)b);
}

static bool has_shape(const struct claim *claim)
{
    return claim->standing == CLAIM_LIVE || claim->standing == CLAIM_RECOVERED;
}

static void cut_at(struct tiling *tiling, struct key_span span)
{
    tiling->pieces[tiling->count++].start = span.start;
    tiling->pieces[tiling->count++].start = span.end;
}

static struct tiling cut(const struct claim *claims, size_t count, struct arena *arena)
{
    struct tiling tiling = {ARENA_ARRAY(arena, struct piece, BOUNDS_PER_CLAIM * count + 1), 1};
    for (size_t i = 0; i < count; i++) {
        if (claims[i].listed) {
            cut_at(&tiling, claims[i].listed_range);
        }
        if (has_shape(&claims[i])) {
            cut_at(&tiling, kv_shape_get_range(claims[i].shape));
            cut_at(&tiling, kv_shape_get_holdings(claims[i].shape));
        }
    }
    qsort(tiling.pieces, tiling.count, sizeof(struct piece), compare_starts);
    size_t distinct_count = 1;
    for (size_t i = 1; i < tiling.count; i++) {
        if (!slice_equal(tiling.pieces[i].start, tiling.pieces[distinct_count - 1].start)) {
            tiling.pieces[distinct_count++] = tiling.pieces[i];
        }
    }
    tiling.count = distinct_count;
    return tiling;
}

static struct rank rate(const struct claim *claim, struct slice key)
{
    if (claim->standing == CLAIM_FIXED) {
        return (struct rank){{1}};
    }
    bool serves = claim->shape->phase != KV_PHASE(FROZEN) &&
                  key_span_contains(kv_shape_get_range(claim->shape), key);
    return (struct rank){{0, serves && claim->standing == CLAIM_LIVE, claim->shape->reshaping_id,
                          serves, claim->listed && key_span_contains(claim->listed_range, key),
                          claim->group_id}};
}

static bool outranks(const struct rank *a, const struct rank *b)
{
    size_t i = 0;
    while (i + 1 < RANK_TERMS && a->terms[i] == b->terms[i]) {
        i++;
    }
    return a->terms[i] > b->terms[i];
}

static void stake(struct tiling *tiling, struct claim *claim, struct key_span span)
{
    struct piece *piece =
        bsearch(&span.start, tiling->pieces, tiling->count, sizeof(struct piece), compare_starts);
    for (; piece < tiling->pieces + tiling->count && key_span_contains(span, piece->start);
         piece++) {
        struct rank rank = rate(claim, piece->start);
        if (piece->owner == NULL || outranks(&rank, &piece->rank)) {
            piece->owner = claim;
            piece->rank = rank;
        }
    }
}

/* The pieces from `*position` on that have one owner. Moves past them. */
static struct key_span take_run(const struct tiling *tiling, size_t *position)
{
    const struct piece *first = &tiling->pieces[*position];
    while (*position < tiling->count && tiling->pieces[*position].owner == first->owner) {
        ++*position;
    }
    return (struct key_span){
        first->start, *position < tiling->count ? tiling->pieces[*position].start : SLICE_EMPTY};
}

static bool meets_listed_range(const struct claim *claim, struct key_span range)
{
    return claim->listed && !key_span_is_empty(key_span_intersect(range, claim->listed_range));
}

/* Of a shard's runs it keeps the first that the catalog gives it too, or else the first. */
static void keep_one_run_each(struct tiling *tiling)
{
    for (size_t position = 0; position < tiling->count;) {
        struct claim *owner = tiling->pieces[position].owner;
        struct key_span run = take_run(tiling, &position);
        if (owner != NULL && (!owner->wins || (meets_listed_range(owner, run) &&
                                               !meets_listed_range(owner, owner->range)))) {
            owner->wins = true;
            owner->range = run;
        }
    }
    for (size_t i = 0; i < tiling->count; i++) {
        struct piece *piece = &tiling->pieces[i];
        if (piece->owner != NULL && !key_span_contains(piece->owner->range, piece->start)) {
            piece->owner = NULL;
        }
    }
}

struct gaps tiling_settle(struct claim *claims, size_t count, struct arena *arena)
{
    struct tiling tiling = cut(claims, count, arena);
    for (size_t i = 0; i < count; i++) {
        struct claim *claim = &claims[i];
        claim->wins = false;
        if (has_shape(claim)) {
            stake(&tiling, claim, kv_shape_get_holdings(claim->shape));
        } else if (claim->standing == CLAIM_FIXED && claim->listed) {
            stake(&tiling, claim, claim->listed_range);
        }
    }
    keep_one_run_each(&tiling);

    struct gaps gaps = {.items = ARENA_ARRAY(arena, struct key_span, tiling.count)};
    for (size_t position = 0; position < tiling.count;) {
        bool is_gap = tiling.pieces[position].owner == NULL;
        struct key_span run = take_run(&tiling, &position);
        if (is_gap) {
            gaps.items[gaps.count++] = run;
        }
    }
    return gaps;
}
