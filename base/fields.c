/* Walks and appends the fields of packed messages. */
#include "base/fields.h"

#include <protobuf-c/protobuf-c.h>

enum { WIRE_TYPE_BITS = 3, WIRE_TYPE_MASK = 7 };

bool fields_take(struct reader *reader, struct field *field)
{
    if (reader->rest.size == 0) {
        return false;
    }
    uint64_t key = reader_take_varint(reader);
    *field = (struct field){.number = (uint32_t)(key >> WIRE_TYPE_BITS)};
    bool valid = field->number != 0 && key <= UINT32_MAX;
    switch (key & WIRE_TYPE_MASK) {
    case PROTOBUF_C_WIRE_TYPE_VARINT:
        field->varint = reader_take_varint(reader);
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

struct slice fields_find(struct slice message, uint32_t number)
{
    struct reader reader = reader_make(message);
    for (struct field field; fields_take(&reader, &field);) {
        if (field.number == number && field.is_sized) {
            return field.bytes;
        }
    }
    return SLICE_EMPTY;
}

void fields_append_sized(struct buffer *out, uint32_t number, struct slice bytes)
{
    buffer_append_varint(out, number << WIRE_TYPE_BITS | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
    buffer_append_sized(out, bytes);
}

void fields_append_varint(struct buffer *out, uint32_t number, uint64_t value)
{
    buffer_append_varint(out, number << WIRE_TYPE_BITS | PROTOBUF_C_WIRE_TYPE_VARINT);
    buffer_append_varint(out, value);
}
