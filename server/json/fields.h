/* Where a protobuf-c message keeps the values of a field. */
#pragma once

#include "base/message.h"

union field_value {
    uint32_t u32;
    int32_t i32;
    uint64_t u64;
    int64_t i64;
    float f32;
    double f64;
    protobuf_c_boolean truth;
    int choice;
    char *text;
    ProtobufCBinaryData bytes;
    ProtobufCMessage *message;
};

/* Of one value, in a message or an array. */
size_t field_get_value_size(const ProtobufCFieldDescriptor *field);

/* The length of a list. Any other field has one value, unless a oneof has not chosen it. */
size_t field_count_values(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field);

/* The bytes beyond the value's size are zero. */
union field_value field_get_value(const ProtobufCMessage *message,
                                  const ProtobufCFieldDescriptor *field, size_t index);
