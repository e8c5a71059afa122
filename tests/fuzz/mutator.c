/* Mutates protobuf's wire format and keeps the lengths around the change right. It needs no types,
 * so it also reaches the messages that travel inside `bytes` fields. */
#include "base/reader.h"
#include "base/vector.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/rng.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

enum { VARINT = 0, FIXED64 = 1, SIZED = 2, FIXED32 = 5 };
enum { MAX_FIELD_NUMBER = 50, USUAL_FIELD_NUMBERS = 12, MAX_GROWTH_BYTES = 32 };

struct wire_field {
    uint64_t tag;
    uint64_t number;    /* A varint's value. */
    struct slice bytes; /* Any other's. */
};

typedef VECTOR(struct wire_field) wire_fields;

static bool parse(struct slice message, wire_fields *fields)
{
    struct reader reader = reader_make(message);
    while (reader.rest.size > 0 && !reader.failed) {
        struct wire_field field = {.tag = reader_take_varint(&reader)};
        uint64_t type = field.tag % 8;
        if (type == VARINT) {
            field.number = reader_take_varint(&reader);
        } else if (type == SIZED) {
            field.bytes = reader_take_sized(&reader);
        } else {
            field.bytes = reader_take(&reader, type == FIXED64 ? 8 : 4);
            reader.failed |= type != FIXED64 && type != FIXED32;
        }
        reader.failed |= field.tag / 8 == 0 || field.tag / 8 > MAX_FIELD_NUMBER;
        VECTOR_PUSH(fields, field);
    }
    return !reader.failed;
}

static void append(struct buffer *out, struct wire_field field)
{
    buffer_append_varint(out, field.tag);
    if (field.tag % 8 == VARINT) {
        buffer_append_varint(out, field.number);
    } else if (field.tag % 8 == SIZED) {
        buffer_append_sized(out, field.bytes);
    } else {
        buffer_append(out, field.bytes);
    }
}

static uint64_t mutate_number(uint64_t number, struct rng *rng)
{
    switch (rng_below(rng, 5)) {
    case 0:
        return rng_below(rng, 17);
    case 1:
        return (UINT64_MAX >> rng_below(rng, 64)) + rng_below(rng, 2);
    case 2:
        return UINT64_MAX - rng_below(rng, 2);
    default:
        return number + rng_below(rng, 7) - 3;
    }
}

static void mutate_bytes(struct slice bytes, size_t max_growth, struct buffer *out)
{
    buffer_reserve(out, bytes.size + max_growth);
    buffer_assign(out, bytes);
    out->size = LLVMFuzzerMutate(out->data, bytes.size, bytes.size + max_growth);
}

static void append_mutated(struct buffer *out, struct wire_field field, struct rng *rng)
{
    struct buffer content = {0};
    if (field.tag % 8 == VARINT) {
        field.number = mutate_number(field.number, rng);
    } else if (field.tag % 8 == SIZED) {
        fuzz_mutate_fields(field.bytes, rng_next(rng), &content);
    } else {
        mutate_bytes(field.bytes, 0, &content);
        content.size = field.bytes.size;
    }
    field.bytes = buffer_slice(&content);
    append(out, field);
    buffer_free(&content);
}

static void append_invented(struct buffer *out, struct rng *rng)
{
    uint64_t number =
        rng_between(rng, 1, rng_chance(rng, 80) ? USUAL_FIELD_NUMBERS : MAX_FIELD_NUMBER);
    append_mutated(
        out, (struct wire_field){.tag = 8 * number + (rng_chance(rng, 60) ? VARINT : SIZED)}, rng);
}

void fuzz_mutate_fields(struct slice message, uint64_t seed, struct buffer *mutated)
{
    struct rng rng = {seed};
    wire_fields fields = {0};
    if (!parse(message, &fields) || rng_chance(&rng, fields.count == 0 ? 50 : 2)) {
        mutate_bytes(message, MAX_GROWTH_BYTES, mutated);
        VECTOR_FREE(&fields);
        return;
    }
    size_t chosen = fields.count == 0 ? 0 : rng_below(&rng, fields.count);
    for (size_t i = 0; i < fields.count; i++) {
        struct wire_field field = fields.items[i];
        if (i != chosen) {
            append(mutated, field);
        } else if (rng_chance(&rng, field.tag % 8 == SIZED ? 82 : 60)) {
            append_mutated(mutated, field, &rng);
        } else if (rng_chance(&rng, 45)) {
            append(mutated, field);
            append_invented(mutated, &rng);
        } else if (rng_chance(&rng, 45)) {
            append(mutated, field);
            append(mutated, fields.items[rng_below(&rng, fields.count)]);
        } /* Otherwise it is left out. */
    }
    if (fields.count == 0) {
        append_invented(mutated, &rng);
    }
    VECTOR_FREE(&fields);
}
