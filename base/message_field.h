/* Reads a field of a protobuf-c message by its name, for code that serves many types. */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <string.h>

/* Where its value is, or NULL if the message has no such field, or it is in a oneof that has
 * another. Also gives the field's descriptor. */
static inline const void *message_find_field(const ProtobufCMessage *message, const char *name,
                                             const ProtobufCFieldDescriptor **found)
{
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field_by_name(message->descriptor, name);
    *found = field;
    if (field == NULL) {
        return NULL;
    }
    const uint8_t *bytes = (const uint8_t *)message;
    uint32_t chosen = field->id;
    if ((field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) != 0) {
        memcpy(&chosen, bytes + field->quantifier_offset, sizeof chosen);
    }
    return chosen == field->id ? bytes + field->offset : NULL;
}
