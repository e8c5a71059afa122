/* Sorts and joins the ranges once, so that a question is one search. */
#include "groups/routing/etcd/span_set.h"

#include <stdlib.h>

static int compare_starts(const void *a, const void *b)
{
    return slice_compare(((const struct key_span *)a)->start, ((const struct key_span *)b)->start);
}

static bool reaches(struct slice end, struct slice key)
{
    return end.size == 0 || slice_compare(end, key) >= 0;
}

static bool ends_later(struct key_span a, struct key_span b)
{
    return b.end.size > 0 && !(a.end.size > 0 && reaches(b.end, a.end));
}

struct span_set span_set_make(struct key_span *spans, size_t count, struct arena *arena)
{
    if (count == 0) {
        return (struct span_set){0};
    }
    qsort(spans, count, sizeof *spans, compare_starts);
    size_t last = 0;
    for (size_t i = 1; i < count; i++) {
        if (!reaches(spans[last].end, spans[i].start)) {
            spans[++last] = spans[i];
        } else if (ends_later(spans[i], spans[last])) {
            spans[last].end = spans[i].end;
        }
    }
    struct key_span *kept = ARENA_ARRAY(arena, struct key_span, last + 1);
    memcpy(kept, spans, (last + 1) * sizeof *spans);
    return (struct span_set){kept, last + 1};
}

bool span_set_covers(struct span_set set, struct key_span span)
{
    size_t low = 0;
    size_t high = set.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (slice_compare(set.spans[middle].start, span.start) <= 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low > 0 && key_span_contains(set.spans[low - 1], span.start) &&
           !ends_later(span, set.spans[low - 1]);
}
