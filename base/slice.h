/* A borrowed run of bytes. `data` may be NULL when `size` is zero. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct slice {
    const uint8_t *data;
    size_t size;
};

#define SLICE_EMPTY ((struct slice){NULL, 0})

static inline struct slice slice_make(const void *data, size_t size)
{
    return (struct slice){data, size};
}

static inline struct slice slice_from_text(const char *text)
{
    return slice_make(text, strlen(text));
}

/* Orders as unsigned bytes, a prefix first. */
static inline int slice_compare(struct slice a, struct slice b)
{
    size_t shared = a.size < b.size ? a.size : b.size;
    int order = shared == 0 ? 0 : memcmp(a.data, b.data, shared);
    return order != 0 ? order : (a.size > b.size) - (a.size < b.size);
}

static inline bool slice_equal(struct slice a, struct slice b)
{
    return a.size == b.size && slice_compare(a, b) == 0;
}

static inline bool slice_starts_with(struct slice slice, struct slice prefix)
{
    return slice.size >= prefix.size && slice_equal(slice_make(slice.data, prefix.size), prefix);
}

/* What follows the first `count` bytes, which must exist. */
static inline struct slice slice_skip(struct slice slice, size_t count)
{
    return count == 0 ? slice : slice_make(slice.data + count, slice.size - count);
}

/* memcpy that accepts an empty slice. */
static inline void slice_copy_to(struct slice slice, void *destination)
{
    if (slice.size > 0) {
        memcpy(destination, slice.data, slice.size);
    }
}
