/* Encodes a SegmentRows column by column, and compresses it. */
#include "groups/machines/segment.h"

#include <zstd.h>

#include "base/assert.h"
#include "base/checksum.h"
#include "base/fields.h"
#include "base/message.h"

/* SegmentRows' field numbers. */
enum segment_field {
    VALUE_SIZES = 1,
    VALUES = 2,
    TIME_STEPS = 3,
    TIMELINE_STEPS = 4,
    FIRST_OFFSET = 5,
    KEY_SIZES = 6,
    KEYS = 7,
    REVISION_STEPS = 8,
    VERSIONS = 9,
    AGES = 10,
    LEASES = 11,
    TTLS_MS = 12,
    PREVIOUS = 13,
    LAGS = 14,
};

enum { COMPRESSION_LEVEL = 1 };

static void add_number(struct segment_column *column, uint64_t number)
{
    struct buffer *bytes = &column->bytes;
    column->used |= number != 0;
    if (number < 0x80 && bytes->size < bytes->capacity) {
        bytes->data[bytes->size++] = (uint8_t)number;
    } else {
        buffer_append_varint(bytes, number);
    }
}

/* As a sint64. */
static void add_step(struct segment_column *column, uint64_t number)
{
    uint64_t step = number - column->last;
    column->last = number;
    add_number(column, (step << 1) ^ (0 - (step >> 63)));
}

static void add_bytes(struct segment_column *sizes, struct segment_column *joined,
                      struct slice bytes)
{
    add_number(sizes, bytes.size);
    sizes->used = true; /* Even if all are zero, so that a reader can count the rows. */
    buffer_append(&joined->bytes, bytes);
    joined->used |= bytes.size > 0;
}

void segment_add_record(struct segment_writer *writer, uint64_t offset, struct slice data,
                        uint64_t time_ms, uint64_t timeline_ms)
{
    if (writer->row_count++ == 0) {
        writer->first_offset = offset;
    }
    add_bytes(&writer->columns[VALUE_SIZES], &writer->columns[VALUES], data);
    add_step(&writer->columns[TIME_STEPS], time_ms);
    add_step(&writer->columns[TIMELINE_STEPS], timeline_ms);
}

static void add_version(struct segment_column *columns, const struct segment_version *version,
                        uint64_t lag)
{
    uint64_t revision = version->mod_revision + lag;
    add_bytes(&columns[VALUE_SIZES], &columns[VALUES], version->value);
    add_step(&columns[REVISION_STEPS], revision);
    add_number(&columns[VERSIONS], version->version);
    add_number(&columns[AGES], version->version == 0 ? 0 : revision - version->create_revision);
    add_number(&columns[LAGS], lag);
    add_number(&columns[LEASES], version->lease);
}

void segment_add_change(struct segment_writer *writer, const struct segment_change *change)
{
    struct segment_column *columns = writer->columns;
    writer->row_count++;
    add_bytes(&columns[KEY_SIZES], &columns[KEYS], change->key);
    add_version(columns, &change->current, change->lag);
    add_step(&columns[TIME_STEPS], change->time_ms);
    add_step(&columns[TIMELINE_STEPS], change->timeline_ms);
    add_number(&columns[TTLS_MS], change->ttl_ms);
    if (change->previous != NULL) {
        add_version(writer->previous, change->previous, 0);
    }
}

static void append_columns(struct buffer *message, const struct segment_column *columns)
{
    for (unsigned field = 1; field < SEGMENT_FIELD_COUNT; field++) {
        if (columns[field].used) {
            fields_append_sized(message, field, buffer_slice(&columns[field].bytes));
        }
    }
}

Flotilla__V1__Segment *segment_seal(struct segment_writer *writer, Flotilla__V1__SegmentKind kind,
                                    struct arena *arena)
{
    struct buffer rows = {0};
    struct buffer previous = {0};
    append_columns(&rows, writer->columns);
    if (writer->first_offset != 0) {
        fields_append_varint(&rows, FIRST_OFFSET, writer->first_offset);
    }
    append_columns(&previous, writer->previous);
    if (previous.size > 0) {
        fields_append_sized(&rows, PREVIOUS, buffer_slice(&previous));
    }
    segment_discard(writer);
    buffer_free(&previous);

    Flotilla__V1__Segment *segment = segment_seal_bytes(buffer_slice(&rows), kind, arena);
    buffer_free(&rows);
    return segment;
}

Flotilla__V1__Segment *segment_seal_bytes(struct slice bytes, Flotilla__V1__SegmentKind kind,
                                          struct arena *arena)
{
    size_t room = ZSTD_compressBound(bytes.size);
    uint8_t *frame = arena_bytes(arena, room);
    size_t size = ZSTD_compress(frame, room, bytes.data, bytes.size, COMPRESSION_LEVEL);
    ASSERT(!ZSTD_isError(size) && bytes.size <= UINT32_MAX);

    Flotilla__V1__Segment *segment = message_create(&flotilla__v1__segment__descriptor, arena);
    segment->kind = kind;
    segment->data = slice_to_field(slice_make(frame, size));
    segment->crc32 = checksum_crc32(slice_make(frame, size));
    segment->decoded_bytes = (uint32_t)bytes.size;
    return segment;
}

void segment_discard(struct segment_writer *writer)
{
    for (size_t field = 0; field < SEGMENT_FIELD_COUNT; field++) {
        buffer_free(&writer->columns[field].bytes);
        buffer_free(&writer->previous[field].bytes);
    }
    *writer = (struct segment_writer){0};
}
