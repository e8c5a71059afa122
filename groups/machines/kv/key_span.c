/* Arithmetic on ranges of keys. */
#include "groups/machines/kv/key_span.h"

/* The lowest key above all that start with `prefix`, or empty if there is none. */
static struct slice get_prefix_end(struct slice prefix, struct arena *arena)
{
    while (prefix.size > 0 && prefix.data[prefix.size - 1] == UINT8_MAX) {
        prefix.size--;
    }
    if (prefix.size == 0) {
        return SLICE_EMPTY;
    }
    uint8_t *end = arena_bytes(arena, prefix.size);
    slice_copy_to(prefix, end);
    end[prefix.size - 1]++;
    return slice_make(end, prefix.size);
}

static bool ends_before(struct key_span a, struct key_span b)
{
    return a.end.size > 0 && (b.end.size == 0 || slice_compare(a.end, b.end) < 0);
}

struct key_span key_span_of_prefix(struct slice prefix, struct arena *arena)
{
    return (struct key_span){prefix, get_prefix_end(prefix, arena)};
}

struct key_span key_span_copy(struct key_span span, struct arena *arena)
{
    return (struct key_span){arena_copy(arena, span.start), arena_copy(arena, span.end)};
}

struct key_span key_span_intersect(struct key_span a, struct key_span b)
{
    return (struct key_span){slice_compare(a.start, b.start) > 0 ? a.start : b.start,
                             ends_before(a, b) ? a.end : b.end};
}

bool key_span_is_empty(struct key_span span)
{
    return span.end.size > 0 && slice_compare(span.start, span.end) >= 0;
}

bool key_span_contains(struct key_span span, struct slice key)
{
    return slice_compare(key, span.start) >= 0 &&
           (span.end.size == 0 || slice_compare(key, span.end) < 0);
}

bool key_span_covers(struct key_span outer, struct key_span inner)
{
    return key_span_is_empty(inner) ||
           (slice_compare(outer.start, inner.start) <= 0 && !ends_before(outer, inner));
}

struct key_span key_span_after_span(struct key_span span, struct key_span done, bool reverse)
{
    static const uint8_t lowest_key[] = {0};
    if ((reverse ? done.start : done.end).size == 0) {
        return (struct key_span){slice_make(lowest_key, 1), slice_make(lowest_key, 1)};
    }
    return key_span_intersect(span, reverse ? (struct key_span){.end = done.start}
                                            : (struct key_span){.start = done.end});
}

struct key_span key_span_after_key(struct key_span span, struct slice key, bool reverse,
                                   struct arena *arena)
{
    uint8_t *bytes = arena_zeroed(arena, key.size + 1, 1);
    slice_copy_to(key, bytes);
    struct key_span done = {slice_make(bytes, key.size), slice_make(bytes, key.size + 1)};
    return key_span_after_span(span, done, reverse);
}

struct key_span key_span_after_prefix(struct key_span span, struct slice prefix, bool reverse,
                                      struct arena *arena)
{
    return key_span_after_span(span, key_span_of_prefix(arena_copy(arena, prefix), arena), reverse);
}

struct slice key_find_common_prefix(struct slice key, size_t offset, struct slice delimiter)
{
    if (delimiter.size == 0 || offset >= key.size) {
        return SLICE_EMPTY;
    }
    const uint8_t *found =
        memmem(key.data + offset, key.size - offset, delimiter.data, delimiter.size);
    return found == NULL ? SLICE_EMPTY
                         : slice_make(key.data, (size_t)(found - key.data) + delimiter.size);
}
