/* Memory for one request or one step, released all at once. Zero is an empty arena. */
#pragma once

#include "base/slice.h"

struct arena {
    struct arena_block *blocks; /* The one being filled comes first. */
    size_t used_bytes;          /* All that was handed out since the last reset. */
};

#define ARENA_NEW(arena, type) ARENA_ARRAY(arena, type, 1)
#define ARENA_ARRAY(arena, type, count) ((type *)arena_zeroed(arena, count, sizeof(type)))

/* Aligned for any type. Running out of memory aborts. */
void *arena_bytes(struct arena *arena, size_t size) __attribute__((returns_nonnull));
void *arena_zeroed(struct arena *arena, size_t count, size_t size) __attribute__((returns_nonnull));
struct slice arena_copy(struct arena *arena, struct slice bytes);
char *arena_string(struct arena *arena, const char *text);

/* Releases everything but keeps one block for reuse. */
void arena_reset(struct arena *arena);
void arena_free(struct arena *arena);
