/* A backup that is read from memory. */
#pragma once

#include "groups/backup/framing.h"

struct memory_input {
    struct backup_input input;
    struct slice rest;
};

static inline size_t memory_input_read(struct backup_input *input, uint8_t *bytes, size_t size)
{
    struct memory_input *memory = CONTAINER_OF(input, struct memory_input, input);
    size = MIN(size, memory->rest.size);
    slice_copy_to(slice_make(memory->rest.data, size), bytes);
    memory->rest = slice_skip(memory->rest, size);
    return size;
}

static inline struct memory_input memory_input_make(struct slice bytes)
{
    return (struct memory_input){{memory_input_read}, bytes};
}
