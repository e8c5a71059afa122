/* The framed messages that a stream has yet to send. Zero is an empty outbox. */
#pragma once

#include "base/macros.h"
#include "base/message.h"

/* A stream with this much queued is not writable. */
enum { OUTBOX_LONG_BYTES = 256 * KIB };

struct outbox {
    struct outbox_message *first;
    struct outbox_message *last;
    size_t size;
};

void rpc_outbox_add_message(struct outbox *outbox, const ProtobufCMessage *message);
void rpc_outbox_add_bytes(struct outbox *outbox, struct slice bytes);
void rpc_outbox_add_unframed(struct outbox *outbox, struct slice bytes);

/* Moves the first `size` bytes, which must exist, to the end of `out`. */
void rpc_outbox_take(struct outbox *outbox, size_t size, struct buffer *out);

void rpc_outbox_free(struct outbox *outbox);
