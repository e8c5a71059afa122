/* A list of blocks that grow up to a limit; a large request gets a block of its own.
 * Under AddressSanitizer, whatever is not handed out is poisoned. */
#include "base/arena.h"

#include <sanitizer/asan_interface.h>
#include <stdalign.h>

#include "base/alloc.h"
#include "base/assert.h"
#include "base/macros.h"

enum { FIRST_BLOCK_BYTES = 960, MAX_BLOCK_BYTES = 64 * KIB };

struct arena_block {
    struct arena_block *next;
    size_t used;
    size_t capacity;
    alignas(max_align_t) uint8_t bytes[];
};

static struct arena_block *add_block(struct arena *arena, size_t size)
{
    struct arena_block *current = arena->blocks;
    size_t usual =
        current == NULL ? FIRST_BLOCK_BYTES : MIN(2 * current->capacity, MAX_BLOCK_BYTES);
    struct arena_block *block = alloc_bytes(sizeof *block + MAX(size, usual));
    block->used = 0;
    block->capacity = MAX(size, usual);
    ASAN_POISON_MEMORY_REGION(block->bytes, block->capacity);

    struct arena_block **link = current != NULL && size >= usual ? &current->next : &arena->blocks;
    block->next = *link;
    *link = block;
    return block;
}

void *arena_bytes(struct arena *arena, size_t size)
{
    ASSERT(size < SIZE_MAX / 2);
    size_t asked_size = size;
    size = roundup(size, alignof(max_align_t));
    struct arena_block *block = arena->blocks;
    if (block == NULL || size > block->capacity - block->used) {
        block = add_block(arena, size);
    }
    block->used += size;
    arena->used_bytes += size;
    void *memory = block->bytes + block->used - size;
    ASAN_UNPOISON_MEMORY_REGION(memory, asked_size);
    return memory;
}

void *arena_zeroed(struct arena *arena, size_t count, size_t size)
{
    size_t total = 0;
    ASSERT(!__builtin_mul_overflow(count, size, &total));
    return memset(arena_bytes(arena, total), 0, total);
}

struct slice arena_copy(struct arena *arena, struct slice bytes)
{
    void *copy = arena_bytes(arena, bytes.size);
    slice_copy_to(bytes, copy);
    return slice_make(copy, bytes.size);
}

char *arena_string(struct arena *arena, const char *text)
{
    size_t size = strlen(text) + 1;
    return memcpy(arena_bytes(arena, size), text, size);
}

static void free_blocks(struct arena_block *block)
{
    while (block != NULL) {
        struct arena_block *next = block->next;
        free(block);
        block = next;
    }
}

void arena_reset(struct arena *arena)
{
    struct arena_block *kept = arena->blocks;
    if (kept == NULL || kept->capacity > MAX_BLOCK_BYTES) {
        arena_free(arena);
        return;
    }
    free_blocks(kept->next);
    kept->next = NULL;
    kept->used = 0;
    ASAN_POISON_MEMORY_REGION(kept->bytes, kept->capacity);
    arena->used_bytes = 0;
}

void arena_free(struct arena *arena)
{
    free_blocks(arena->blocks);
    *arena = (struct arena){0};
}
