/* Finds a key's unit and its place among the shards. */
#include "groups/machines/kv/key_layout.h"

#include "base/checksum.h"

/* Zero if the key has fewer separators than the layout's depth. The last separator is part of the
 * unit, which keeps a unit's keys together: `a!` sorts between `a` and `a/b`. */
static size_t measure_shared_segments(const struct key_layout *layout, struct slice key)
{
    uint32_t depth = 0;
    for (size_t i = 0; i < key.size && depth < layout->unit_depth; i++) {
        if (key.data[i] == '/' && ++depth == layout->unit_depth) {
            return i + 1;
        }
    }
    return 0;
}

struct slice key_layout_get_unit(const struct key_layout *layout, struct slice key)
{
    if (layout->no_split) {
        return SLICE_EMPTY;
    }
    size_t size = measure_shared_segments(layout, key);
    return size == 0 ? key : slice_make(key.data, size);
}

bool key_layout_is_one_unit(const struct key_layout *layout, struct key_span span,
                            struct arena *arena)
{
    if (layout->no_split) {
        return true;
    }
    size_t size = measure_shared_segments(layout, span.start);
    if (size > 0) {
        return key_span_covers(key_span_of_prefix(slice_make(span.start.data, size), arena), span);
    }
    return span.start.size > 0 &&
           key_span_is_empty(key_span_after_key(span, span.start, false, arena));
}

struct slice key_layout_get_locator(const struct key_layout *layout, struct slice key,
                                    struct unit_hash *storage)
{
    if (!layout->hashed) {
        return key;
    }
    uint64_t hash = checksum_hash64(key_layout_get_unit(layout, key), 0);
    for (size_t i = sizeof storage->bytes; i-- > 0; hash >>= 8) {
        storage->bytes[i] = (uint8_t)hash;
    }
    return slice_make(storage->bytes, sizeof storage->bytes);
}

bool key_layout_is_within(const struct key_layout *layout, struct key_span range, struct slice key)
{
    struct unit_hash hash;
    return key_span_contains(range, key_layout_get_locator(layout, key, &hash));
}
