/* Asks the processor for bytes that will soon be read, so that several of its misses overlap. */
#pragma once

#include "base/macros.h"
#include "base/slice.h"

/* Beyond its first lines, the processor follows a long read by itself. */
enum { PREFETCH_LINE_BYTES = 64, PREFETCH_MAX_BYTES = KIB };

static inline void prefetch(struct slice bytes)
{
    size_t size = MIN(bytes.size, PREFETCH_MAX_BYTES);
    for (size_t at = 0; at < size; at += PREFETCH_LINE_BYTES) {
        __builtin_prefetch(bytes.data + at);
    }
    if (size > 0) {
        __builtin_prefetch(bytes.data + size - 1);
    }
    /* GCC sees no effect in a function that only prefetches, and would drop the calls to it. */
    __asm__ volatile("");
}
