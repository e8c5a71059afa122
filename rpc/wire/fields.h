/* Protobuf's wire format, read field by field. Safe on any input. */
#pragma once

#include "base/message.h"
#include "base/reader.h"
#include "rpc/status.h"

enum { FIELDS_MAX_DEPTH = 32 };

struct field {
    uint32_t number;
    bool is_sized;      /* A string, bytes, a message or a packed list; */
    struct slice bytes; /* and then its content. */
};

/* Returns false at the end, and on malformed input, which also fails the reader. */
bool rpc_fields_take(struct reader *reader, struct field *field);

/* The content of the first sized field with this number, or nothing. */
struct slice rpc_fields_find(struct slice message, uint32_t number);

void rpc_fields_append_sized(struct buffer *out, uint32_t number, struct slice bytes);
void rpc_fields_append_varint(struct buffer *out, uint32_t number, uint64_t value);

/* Unpacks outside input, after checking what protobuf-c does not: the depth, and that strings are
 * UTF-8 without NUL. Returns NULL and fills `error`, whose message may be in `arena`. */
void *rpc_fields_unpack_checked(const ProtobufCMessageDescriptor *type, struct slice bytes,
                                struct arena *arena, struct rpc_status *error);
