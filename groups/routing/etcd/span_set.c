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

struct span_set span_set_intersect(struct span_set a, struct span_set b, struct arena *arena)
{
    struct key_span *shared = ARENA_ARRAY(arena, struct key_span, a.count + b.count);
    size_t count = 0;
    for (size_t i = 0, j = 0; i < a.count && j < b.count;) {
        shared[count] = key_span_intersect(a.spans[i], b.spans[j]);
        count += !key_span_is_empty(shared[count]);
        if (ends_later(a.spans[i], b.spans[j])) {
            j++;
        } else {
            i++;
        }
    }
    return (struct span_set){shared, count};
}

/* NULL if none has the key. */
static const struct key_span *find_span(struct span_set set, struct slice key)
{
    size_t low = 0;
    size_t high = set.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (slice_compare(set.spans[middle].start, key) <= 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low > 0 && key_span_contains(set.spans[low - 1], key) ? &set.spans[low - 1] : NULL;
}

bool span_set_contains(struct span_set set, struct slice key)
{
    return find_span(set, key) != NULL;
}

bool span_set_covers(struct span_set set, struct key_span span)
{
    const struct key_span *found = find_span(set, span.start);
    return found != NULL && !ends_later(span, *found);
}
