/* The union of some ranges of keys. */
#pragma once

#include "groups/machines/kv/key_span.h"

/* In order, and no two touch. Zero has no key. */
struct span_set {
    const struct key_span *spans;
    size_t count;
};

/* Reorders `spans`, of which none is empty. The result is in `arena`, and borrows their bounds. */
struct span_set span_set_make(struct key_span *spans, size_t count, struct arena *arena);

/* In `arena`, and borrows their bounds. */
struct span_set span_set_intersect(struct span_set a, struct span_set b, struct arena *arena);

bool span_set_contains(struct span_set set, struct slice key);

/* An empty span is covered if its start is. */
bool span_set_covers(struct span_set set, struct key_span span);
