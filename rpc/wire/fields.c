/* Walks serialized messages without unpacking them. */
#include "rpc/wire/fields.h"

#include <stdio.h>

#include "rpc/wire/text.h"

enum { WIRE_TYPE_BITS = 3, WIRE_TYPE_MASK = 7 };

bool rpc_fields_take(struct reader *reader, struct field *field)
{
    if (reader->rest.size == 0) {
        return false;
    }
    uint64_t key = reader_take_varint(reader);
    *field = (struct field){.number = (uint32_t)(key >> WIRE_TYPE_BITS)};
    bool valid = field->number != 0 && key <= UINT32_MAX;
    switch (key & WIRE_TYPE_MASK) {
    case PROTOBUF_C_WIRE_TYPE_VARINT:
        reader_take_varint(reader);
        break;
    case PROTOBUF_C_WIRE_TYPE_64BIT:
        reader_take_u64(reader);
        break;
    case PROTOBUF_C_WIRE_TYPE_32BIT:
        reader_take_u32(reader);
        break;
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
        field->is_sized = true;
        field->bytes = reader_take_sized(reader);
        break;
    default:
        valid = false;
    }
    if (!valid) {
        *reader = (struct reader){.failed = true};
    }
    return !reader->failed;
}

struct slice rpc_fields_find(struct slice message, uint32_t number)
{
    struct reader reader = reader_make(message);
    for (struct field field; rpc_fields_take(&reader, &field);) {
        if (field.number == number && field.is_sized) {
            return field.bytes;
        }
    }
    return SLICE_EMPTY;
}

void rpc_fields_append_sized(struct buffer *out, uint32_t number, struct slice bytes)
{
    buffer_append_varint(out, number << WIRE_TYPE_BITS | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
    buffer_append_sized(out, bytes);
}

void rpc_fields_append_varint(struct buffer *out, uint32_t number, uint64_t value)
{
    buffer_append_varint(out, number << WIRE_TYPE_BITS | PROTOBUF_C_WIRE_TYPE_VARINT);
    buffer_append_varint(out, value);
}

struct fault {
    const char *name; /* Of a message type or a field. */
    const char *problem;
};

static bool check_message(const ProtobufCMessageDescriptor *type, struct slice bytes, int depth,
                          struct fault *fault)
{
    if (depth > FIELDS_MAX_DEPTH) {
        *fault = (struct fault){type->name, "is nested too deeply"};
        return false;
    }
    struct reader reader = reader_make(bytes);
    for (struct field field; rpc_fields_take(&reader, &field);) {
        const ProtobufCFieldDescriptor *known =
            field.is_sized ? protobuf_c_message_descriptor_get_field(type, field.number) : NULL;
        if (known == NULL) {
            continue;
        }
        if (known->type == PROTOBUF_C_TYPE_STRING && !rpc_text_is_valid(field.bytes)) {
            *fault = (struct fault){known->name, "must be UTF-8 text without NUL"};
            return false;
        }
        if (known->type == PROTOBUF_C_TYPE_MESSAGE &&
            !check_message(known->descriptor, field.bytes, depth + 1, fault)) {
            return false;
        }
    }
    *fault = (struct fault){type->name, "is malformed or truncated"};
    return !reader.failed;
}

void *rpc_fields_unpack_checked(const ProtobufCMessageDescriptor *type, struct slice bytes,
                                struct arena *arena, struct rpc_status *error)
{
    struct fault fault;
    if (check_message(type, bytes, 1, &fault)) {
        bool too_large = false;
        void *message = message_try_unpack(type, bytes, arena, &too_large);
        if (message != NULL) {
            return message;
        }
        if (too_large) {
            *error = (struct rpc_status){RPC_RESOURCE_EXHAUSTED, RPC_REASON_TOO_LARGE,
                                         "the message has too many fields; send it in parts"};
            return NULL;
        }
        fault = (struct fault){type->name, "has a field of the wrong type"};
    }
    char *text = arena_bytes(arena, RPC_MAX_STATUS_MESSAGE_BYTES);
    snprintf(text, RPC_MAX_STATUS_MESSAGE_BYTES, "cannot parse the message: %s %s", fault.name,
             fault.problem);
    *error = (struct rpc_status){RPC_INTERNAL, RPC_REASON_INVALID_ARGUMENT, text};
    return NULL;
}
