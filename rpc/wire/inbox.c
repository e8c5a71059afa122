/* Keeps received bytes contiguous, so that a message is handed over where it lies. */
#include "rpc/wire/inbox.h"

#define ZLIB_CONST
#include <zlib.h>

#include "base/assert.h"
#include "base/macros.h"
#include "base/reader.h"

/* The DATA frame that ends a message may bring the start of the next. */
enum { MAX_FRAME_BYTES = 16 * KIB };
enum { INFLATE_STEP_BYTES = 16 * KIB, ZLIB_GZIP_FLAG = 16 };

const struct rpc_status rpc_inbox_too_large = {
    RPC_RESOURCE_EXHAUSTED, RPC_REASON_TOO_LARGE,
    "the message is over the size limit; send less at once"};
static const struct rpc_status bad_flag = {RPC_INTERNAL, RPC_REASON_INVALID_ARGUMENT,
                                           "the message's compression flag is neither 0 nor 1"};
static const struct rpc_status no_encoding = {
    RPC_INTERNAL, RPC_REASON_INVALID_ARGUMENT,
    "the message is compressed, but grpc-encoding names no compression"};
static const struct rpc_status bad_compression = {RPC_INTERNAL, RPC_REASON_INVALID_ARGUMENT,
                                                  "the compressed message is damaged"};

struct slice rpc_inbox_get_unread(const struct inbox *inbox)
{
    return slice_skip(buffer_slice(&inbox->buffer), inbox->start);
}

static void move_to_new_buffer(struct inbox *inbox, size_t capacity)
{
    struct buffer moved = {0};
    if (capacity > 0) {
        buffer_reserve(&moved, capacity);
        buffer_append(&moved, rpc_inbox_get_unread(inbox));
    }
    rpc_inbox_free(inbox);
    inbox->buffer = moved;
}

void rpc_inbox_append(struct inbox *inbox, struct slice bytes)
{
    buffer_append(&inbox->buffer, bytes);
}

const struct rpc_status *rpc_inbox_peek(const struct inbox *inbox, size_t max_message_bytes,
                                        struct inbox_message *message)
{
    *message = (struct inbox_message){0};
    struct reader reader = reader_make(rpc_inbox_get_unread(inbox));
    uint8_t flag = reader_take_u8(&reader);
    size_t size = reader_take_u32(&reader);
    if (reader.failed) {
        return NULL;
    }
    if (flag > 1) {
        return &bad_flag;
    }
    if (size > max_message_bytes) {
        return &rpc_inbox_too_large;
    }
    message->framed_bytes = MESSAGE_PREFIX_BYTES + size;
    message->is_compressed = flag == 1;
    message->bytes = reader_take(&reader, size);
    message->is_whole = !reader.failed;
    return NULL;
}

void rpc_inbox_reserve(struct inbox *inbox, size_t framed_bytes)
{
    if (framed_bytes > inbox->buffer.capacity - inbox->start) {
        move_to_new_buffer(inbox, framed_bytes + MIN(framed_bytes, MAX_FRAME_BYTES));
    }
}

void rpc_inbox_drop(struct inbox *inbox, size_t framed_bytes)
{
    ASSERT(framed_bytes <= inbox_get_size(inbox));
    inbox->start += framed_bytes;
    if (inbox->start >= inbox_get_size(inbox)) {
        move_to_new_buffer(inbox, inbox_get_size(inbox));
    }
}

void rpc_inbox_free(struct inbox *inbox)
{
    buffer_free(&inbox->buffer);
    inbox->start = 0;
}

const struct rpc_status *rpc_inbox_inflate(enum encoding encoding, struct slice compressed,
                                           size_t max_message_bytes, struct buffer *out)
{
    if (encoding == ENCODING_IDENTITY) {
        return &no_encoding;
    }
    z_stream zlib = {.next_in = compressed.data, .avail_in = (uInt)compressed.size};
    int window_bits = MAX_WBITS + (encoding == ENCODING_GZIP ? ZLIB_GZIP_FLAG : 0);
    ASSERT(inflateInit2(&zlib, window_bits) == Z_OK);
    int result = Z_OK;
    while (result == Z_OK && out->size <= max_message_bytes) {
        /* One byte beyond the limit shows that it is passed. */
        size_t room = MIN(INFLATE_STEP_BYTES, max_message_bytes + 1 - out->size);
        zlib.next_out = buffer_extend(out, room);
        zlib.avail_out = (uInt)room;
        result = inflate(&zlib, Z_NO_FLUSH);
        out->size -= zlib.avail_out;
    }
    inflateEnd(&zlib);
    if (out->size > max_message_bytes) {
        return &rpc_inbox_too_large;
    }
    return result == Z_STREAM_END && zlib.avail_in == 0 ? NULL : &bad_compression;
}
