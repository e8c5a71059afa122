/* Checks packed messages from outside before they are unpacked. */
#include "rpc/wire/fields.h"

#include <stdio.h>

#include "rpc/wire/text.h"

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
    for (struct field field; fields_take(&reader, &field);) {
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
