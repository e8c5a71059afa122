/* One allocation a message, released as soon as it is sent. */
#include "rpc/wire/outbox.h"

#include <endian.h>

#include "base/alloc.h"
#include "base/assert.h"
#include "rpc/wire/inbox.h"

struct outbox_message {
    struct outbox_message *next;
    struct slice unsent;
    uint8_t bytes[];
};

static uint8_t *add_room(struct outbox *outbox, size_t size)
{
    struct outbox_message *message = alloc_bytes(sizeof *message + size);
    message->next = NULL;
    message->unsent = slice_make(message->bytes, size);
    *(outbox->first == NULL ? &outbox->first : &outbox->last->next) = message;
    outbox->last = message;
    outbox->size += size;
    return message->bytes;
}

/* Returns where the message goes, after its prefix. */
static uint8_t *add_framed(struct outbox *outbox, size_t size)
{
    ASSERT(size <= UINT32_MAX);
    uint8_t *prefix = add_room(outbox, MESSAGE_PREFIX_BYTES + size);
    uint32_t big_endian = htobe32((uint32_t)size);
    prefix[0] = 0;
    memcpy(prefix + 1, &big_endian, sizeof big_endian);
    return prefix + MESSAGE_PREFIX_BYTES;
}

void rpc_outbox_add_unframed(struct outbox *outbox, struct slice bytes)
{
    if (bytes.size > 0) {
        slice_copy_to(bytes, add_room(outbox, bytes.size));
    }
}

void rpc_outbox_add_message(struct outbox *outbox, const ProtobufCMessage *message)
{
    size_t size = protobuf_c_message_get_packed_size(message);
    protobuf_c_message_pack(message, add_framed(outbox, size));
}

void rpc_outbox_add_bytes(struct outbox *outbox, struct slice bytes)
{
    slice_copy_to(bytes, add_framed(outbox, bytes.size));
}

static void drop_first(struct outbox *outbox)
{
    struct outbox_message *message = outbox->first;
    outbox->first = message->next;
    free(message);
}

void rpc_outbox_take(struct outbox *outbox, size_t size, struct buffer *out)
{
    ASSERT(size <= outbox->size);
    outbox->size -= size;
    while (size > 0) {
        struct slice *unsent = &outbox->first->unsent;
        size_t taken = MIN(size, unsent->size);
        buffer_append(out, slice_make(unsent->data, taken));
        *unsent = slice_skip(*unsent, taken);
        size -= taken;
        if (unsent->size == 0) {
            drop_first(outbox);
        }
    }
}

void rpc_outbox_free(struct outbox *outbox)
{
    while (outbox->first != NULL) {
        drop_first(outbox);
    }
    outbox->size = 0;
}
