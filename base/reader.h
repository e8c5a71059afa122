/* The reading half of the encodings in buffer.h, safe on any input.
 * Reading past the end sets `failed` and gives zeros, so a decoder checks once, at its end. */
#pragma once

#include "base/slice.h"

struct reader {
    struct slice rest;
    bool failed;
};

static inline struct reader reader_make(struct slice bytes)
{
    return (struct reader){.rest = bytes};
}

/* True if every read succeeded and nothing is left over. */
static inline bool reader_is_done(const struct reader *reader)
{
    return !reader->failed && reader->rest.size == 0;
}

struct slice reader_take(struct reader *reader, size_t size);
uint8_t reader_take_u8(struct reader *reader);
uint32_t reader_take_u32(struct reader *reader);
uint64_t reader_take_u64(struct reader *reader);
uint64_t reader_take_varint(struct reader *reader);
struct slice reader_take_sized(struct reader *reader);
