/* Protobuf's wire format, field by field. Safe on any input. */
#pragma once

#include "base/buffer.h"
#include "base/reader.h"

struct field {
    uint32_t number;
    bool is_sized;      /* A string, bytes, a message or a packed list; */
    struct slice bytes; /* and then its content. */
    uint64_t varint;    /* Zero in a field of any other type. */
};

/* Returns false at the end, and on malformed input, which also fails the reader. */
bool fields_take(struct reader *reader, struct field *field);

/* The content of the first sized field with this number, or nothing. */
struct slice fields_find(struct slice message, uint32_t number);

void fields_append_sized(struct buffer *out, uint32_t number, struct slice bytes);
void fields_append_varint(struct buffer *out, uint32_t number, uint64_t value);
