/* Ranges of keys, or of sort keys. */
#pragma once

#include "base/arena.h"

/* Borrows its bounds. Zero is every key. */
struct key_span {
    struct slice start;
    struct slice end; /* Excluded. Empty means no end. */
};

struct key_span key_span_of_prefix(struct slice prefix, struct arena *arena);
struct key_span key_span_copy(struct key_span span, struct arena *arena);
struct key_span key_span_intersect(struct key_span a, struct key_span b);

bool key_span_is_empty(struct key_span span);
bool key_span_contains(struct key_span span, struct slice key);
bool key_span_covers(struct key_span outer, struct key_span inner);

/* What a walk has left once it has dealt with `key`, or with all that starts with `prefix`.
 * Neither may be empty. The new bound is in `arena`. */
struct key_span key_span_after_key(struct key_span span, struct slice key, bool reverse,
                                   struct arena *arena);
struct key_span key_span_after_prefix(struct key_span span, struct slice prefix, bool reverse,
                                      struct arena *arena);

/* The same once it has dealt with `done`, whose bound the result borrows. */
struct key_span key_span_after_span(struct key_span span, struct key_span done, bool reverse);

/* `key` up to and including the first `delimiter` at or after `offset`; empty if it has none. */
struct slice key_find_common_prefix(struct slice key, size_t offset, struct slice delimiter);
