/* Owned, growing bytes, and the writing half of our binary encodings. Zero is an empty buffer. */
#pragma once

#include "base/slice.h"

struct buffer {
    uint8_t *data;
    size_t size;
    size_t capacity;
};

/* Leaves the buffer empty and usable. */
void buffer_free(struct buffer *buffer);

/* Makes room for `extra` more bytes without changing the size. */
void buffer_reserve(struct buffer *buffer, size_t extra);

/* Adds `size` bytes for the caller to fill, and returns their start. */
uint8_t *buffer_extend(struct buffer *buffer, size_t size);

/* `bytes` must not point into the buffer. */
void buffer_append(struct buffer *buffer, struct slice bytes);
void buffer_assign(struct buffer *buffer, struct slice bytes);

/* Fixed widths are big-endian, so that they sort as keys. */
void buffer_append_u8(struct buffer *buffer, uint8_t value);
void buffer_append_u32(struct buffer *buffer, uint32_t value);
void buffer_append_u64(struct buffer *buffer, uint64_t value);
void buffer_append_varint(struct buffer *buffer, uint64_t value);
/* A varint length, then the bytes. */
void buffer_append_sized(struct buffer *buffer, struct slice bytes);

/* Appends text. A NUL follows it but is not counted in the size. */
void buffer_append_format(struct buffer *buffer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

void buffer_drop_front(struct buffer *buffer, size_t size);

static inline void buffer_clear(struct buffer *buffer)
{
    buffer->size = 0;
}

static inline struct slice buffer_slice(const struct buffer *buffer)
{
    return slice_make(buffer->data, buffer->size);
}
