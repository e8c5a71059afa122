/* Grows buffers by doubling, and encodes integers into them. */
#include "base/buffer.h"

#include <endian.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/assert.h"
#include "base/macros.h"

enum { MIN_CAPACITY_BYTES = 64, MAX_VARINT_BYTES = 10 };

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

void buffer_reserve(struct buffer *buffer, size_t extra)
{
    if (buffer->data != NULL && extra <= buffer->capacity - buffer->size) {
        return;
    }
    ASSERT(extra < SIZE_MAX / 2 - buffer->size);
    buffer->capacity = MAX(buffer->size + extra, MAX(2 * buffer->capacity, MIN_CAPACITY_BYTES));
    buffer->data = alloc_resize(buffer->data, buffer->capacity, 1);
}

uint8_t *buffer_extend(struct buffer *buffer, size_t size)
{
    buffer_reserve(buffer, size);
    buffer->size += size;
    return buffer->data + buffer->size - size;
}

void buffer_append(struct buffer *buffer, struct slice bytes)
{
    if (bytes.size > 0) {
        memcpy(buffer_extend(buffer, bytes.size), bytes.data, bytes.size);
    }
}

void buffer_assign(struct buffer *buffer, struct slice bytes)
{
    buffer_clear(buffer);
    buffer_append(buffer, bytes);
}

void buffer_append_u8(struct buffer *buffer, uint8_t value)
{
    *buffer_extend(buffer, 1) = value;
}

void buffer_append_u32(struct buffer *buffer, uint32_t value)
{
    uint32_t big_endian = htobe32(value);
    buffer_append(buffer, slice_make(&big_endian, sizeof big_endian));
}

void buffer_append_u64(struct buffer *buffer, uint64_t value)
{
    uint64_t big_endian = htobe64(value);
    buffer_append(buffer, slice_make(&big_endian, sizeof big_endian));
}

void buffer_append_varint(struct buffer *buffer, uint64_t value)
{
    buffer_reserve(buffer, MAX_VARINT_BYTES);
    for (; value >= 0x80; value >>= 7) {
        buffer->data[buffer->size++] = (uint8_t)(value | 0x80);
    }
    buffer->data[buffer->size++] = (uint8_t)value;
}

void buffer_append_sized(struct buffer *buffer, struct slice bytes)
{
    buffer_append_varint(buffer, bytes.size);
    buffer_append(buffer, bytes);
}

void buffer_append_format(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    ASSERT(length >= 0);

    buffer_reserve(buffer, (size_t)length + 1);
    va_start(arguments, format);
    (void)vsnprintf((char *)buffer->data + buffer->size, (size_t)length + 1, format, arguments);
    va_end(arguments);
    buffer->size += (size_t)length;
}

void buffer_drop_front(struct buffer *buffer, size_t size)
{
    ASSERT(size <= buffer->size);
    buffer->size -= size;
    if (size > 0 && buffer->size > 0) {
        memmove(buffer->data, buffer->data + size, buffer->size);
    }
}
