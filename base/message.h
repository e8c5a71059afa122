/* protobuf-c messages to and from our buffers and arenas. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/arena.h"
#include "base/buffer.h"

/* Unpacks into `arena`, copying all bytes. Returns NULL if the input is malformed, or if it would
 * take more than MESSAGE_MAX_OVERHEAD_BYTES beyond twice its own size. protobuf-c has no depth
 * limit, so input of a recursive type needs its depth checked first. */
enum { MESSAGE_MAX_OVERHEAD_BYTES = 32 * 1024 * 1024 };
void *message_unpack(const ProtobufCMessageDescriptor *type, struct slice bytes,
                     struct arena *arena);

/* The same, and says whether a NULL is for the message's size rather than its form. */
void *message_try_unpack(const ProtobufCMessageDescriptor *type, struct slice bytes,
                         struct arena *arena, bool *too_large);

/* A message with default values, in `arena`. */
void *message_create(const ProtobufCMessageDescriptor *type, struct arena *arena);

void message_append(const ProtobufCMessage *message, struct buffer *buffer);
struct slice message_pack(const ProtobufCMessage *message, struct arena *arena);

static inline struct slice slice_from_field(ProtobufCBinaryData field)
{
    return slice_make(field.data, field.len);
}

/* The field borrows the bytes, and packing does not change them. */
static inline ProtobufCBinaryData slice_to_field(struct slice bytes)
{
    return (ProtobufCBinaryData){.len = bytes.size, .data = (uint8_t *)bytes.data};
}
