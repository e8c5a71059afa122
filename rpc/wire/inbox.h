/* Cuts the bytes of a stream into gRPC messages. Safe on any input. Zero is an empty inbox.
 *
 *   | compressed: 0 or 1 | size: 4 bytes, big-endian | message | */
#pragma once

#include "base/buffer.h"
#include "rpc/status.h"

enum { MESSAGE_PREFIX_BYTES = 5 };

enum encoding { ENCODING_IDENTITY, ENCODING_GZIP, ENCODING_DEFLATE };

struct inbox {
    struct buffer buffer;
    size_t start; /* Of the first message not yet dropped. */
};

struct inbox_message {
    size_t framed_bytes; /* With the prefix. Zero until the prefix is whole. */
    bool is_whole;
    bool is_compressed;
    struct slice bytes; /* Once whole, and until the inbox is changed. */
};

static inline size_t inbox_get_size(const struct inbox *inbox)
{
    return inbox->buffer.size - inbox->start;
}

extern const struct rpc_status rpc_inbox_too_large;

struct slice rpc_inbox_get_unread(const struct inbox *inbox);

void rpc_inbox_append(struct inbox *inbox, struct slice bytes);

/* Describes the first message. Returns NULL, or why its prefix is refused. */
const struct rpc_status *rpc_inbox_peek(const struct inbox *inbox, size_t max_message_bytes,
                                        struct inbox_message *message);

/* Makes room for the rest of the first message, so that it is not copied as it grows. */
void rpc_inbox_reserve(struct inbox *inbox, size_t framed_bytes);

void rpc_inbox_drop(struct inbox *inbox, size_t framed_bytes);
void rpc_inbox_free(struct inbox *inbox);

/* Decompresses one message into the empty `out`. Returns NULL, or why it is refused. */
const struct rpc_status *rpc_inbox_inflate(enum encoding encoding, struct slice compressed,
                                           size_t max_message_bytes, struct buffer *out);
