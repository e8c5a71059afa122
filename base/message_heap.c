/* protobuf-c copies a message only by packing and unpacking it. */
#include "base/message_heap.h"

#include "base/assert.h"

void *message_clone(const ProtobufCMessage *message)
{
    struct buffer bytes = {0};
    message_append(message, &bytes);
    void *clone = protobuf_c_message_unpack(message->descriptor, NULL, bytes.size, bytes.data);
    ASSERT(clone != NULL);
    buffer_free(&bytes);
    return clone;
}

void message_free(void *message)
{
    protobuf_c_message_free_unpacked(message, NULL);
}
