/* What a load calls. Calls are numbered from zero, and the number alone decides the request. */
#pragma once

#include "base/message.h"

struct load_source {
    const char *path;
    const ProtobufCMessageDescriptor *reply_type; /* NULL if a successful reply needs no check. */
    bool is_streamed; /* A call is one request on a shared stream, and the reply to it. */
    /* The request need only last until the next call. Returns NULL when there are no more. */
    const ProtobufCMessage *(*build)(void *context, uint64_t number);
    /* The call's first key, which lasts as long as a request. NULL for a log. */
    struct slice (*get_key)(void *context, uint64_t number);
    /* Returns NULL, or the reason to count this reply as an error. */
    const char *(*check)(void *context, uint64_t number, const void *reply);
    /* Only for a log: where a reply that passed the check says that the call's records start. */
    uint64_t (*get_offset)(const void *reply);
    void *context;
};
