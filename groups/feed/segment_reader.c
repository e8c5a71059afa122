/* Reads a SegmentRows column by column, in place. protobuf-c would copy every value once more, and
 * would follow `previous` to any depth. */
#include "groups/feed/segment_reader.h"

#include <zstd.h>

#include "base/checksum.h"
#include "base/fields.h"

/* SegmentRows' field numbers. */
enum {
    VALUE_SIZES = 1,
    VALUES,
    TIME_STEPS,
    TIMELINE_STEPS,
    FIRST_OFFSET,
    KEY_SIZES,
    KEYS,
    REVISION_STEPS,
    VERSIONS,
    AGES,
    LEASES,
    TTLS_MS,
    PREVIOUS,
    LAGS,
    FIELD_COUNT
};

static const char *const malformed = "has columns that do not fit each other";

struct column {
    struct reader reader;
    bool is_present;
    uint64_t last; /* In a column of steps. */
};

struct columns {
    struct column of[FIELD_COUNT];
    struct slice previous;
    uint64_t first_offset;
};

const char *segment_open(const Flotilla__V1__Segment *segment, struct arena *arena,
                         struct slice *bytes)
{
    if (checksum_crc32(slice_from_field(segment->data)) != segment->crc32) {
        return "fails its checksum";
    }
    if (segment->decoded_bytes > SEGMENT_MAX_DECODED_BYTES) {
        return "is larger than any that a node makes";
    }
    uint8_t *decoded = arena_bytes(arena, segment->decoded_bytes);
    size_t size =
        ZSTD_decompress(decoded, segment->decoded_bytes, segment->data.data, segment->data.len);
    if (ZSTD_isError(size) || size != segment->decoded_bytes) {
        return "does not decompress to its stated size";
    }
    *bytes = slice_make(decoded, size);
    return NULL;
}

/* Passes over fields that a later release may add. */
static bool find_columns(struct slice bytes, struct columns *columns)
{
    struct reader reader = reader_make(bytes);
    for (struct field field; fields_take(&reader, &field);) {
        if (field.number >= FIELD_COUNT) {
            continue;
        }
        struct column *column = &columns->of[field.number];
        if (field.is_sized != (field.number != FIRST_OFFSET) || column->is_present) {
            return false;
        }
        if (field.number == FIRST_OFFSET) {
            columns->first_offset = field.varint;
        } else if (field.number == PREVIOUS) {
            columns->previous = field.bytes;
        } else {
            *column = (struct column){reader_make(field.bytes), field.bytes.size > 0, 0};
        }
    }
    return !reader.failed;
}

static bool are_used_up(const struct columns *columns)
{
    for (size_t field = 0; field < FIELD_COUNT; field++) {
        if (!reader_is_done(&columns->of[field].reader)) {
            return false;
        }
    }
    return true;
}

/* Each varint has one byte without the top bit. */
static size_t count_rows(const struct columns *columns)
{
    struct slice sizes = columns->of[VALUE_SIZES].reader.rest;
    size_t count = 0;
    for (size_t i = 0; i < sizes.size; i++) {
        count += sizes.data[i] < 0x80;
    }
    return count;
}

static uint64_t take_number(struct column *column)
{
    return column->is_present ? reader_take_varint(&column->reader) : 0;
}

static uint64_t take_step(struct column *column)
{
    uint64_t step = take_number(column);
    column->last += (step >> 1) ^ (0 - (step & 1));
    return column->last;
}

static ProtobufCBinaryData take_bytes(struct column *sizes, struct column *joined)
{
    return slice_to_field(reader_take(&joined->reader, take_number(sizes)));
}

const char *segment_read_records(struct slice bytes, struct arena *arena, Flotilla__V1__Rows *rows)
{
    struct columns columns = {0};
    if (!find_columns(bytes, &columns) || count_rows(&columns) > SEGMENT_MAX_ROWS) {
        return malformed;
    }
    struct column *of = columns.of;
    rows->n_records = count_rows(&columns);
    rows->records = ARENA_ARRAY(arena, Flotilla__V1__FeedRecord *, rows->n_records);
    Flotilla__V1__FeedRecord *records = arena_bytes(arena, rows->n_records * sizeof *records);
    for (size_t i = 0; i < rows->n_records; i++) {
        Flotilla__V1__FeedRecord *record = rows->records[i] = &records[i];
        *record = (Flotilla__V1__FeedRecord)FLOTILLA__V1__FEED_RECORD__INIT;
        record->offset = columns.first_offset + i;
        record->data = take_bytes(&of[VALUE_SIZES], &of[VALUES]);
        record->time_ms = take_step(&of[TIME_STEPS]);
        record->timeline_ms = take_step(&of[TIMELINE_STEPS]);
    }
    return are_used_up(&columns) ? NULL : malformed;
}

/* Returns NULL for a key that does not exist. The revision stays in its column's `last`. */
static Flotilla__V1__KeyVersion *take_version(struct column *of, struct arena *arena)
{
    Flotilla__V1__KeyVersion version = FLOTILLA__V1__KEY_VERSION__INIT;
    version.value = take_bytes(&of[VALUE_SIZES], &of[VALUES]);
    uint64_t revision = take_step(&of[REVISION_STEPS]);
    version.mod_revision = revision - take_number(&of[LAGS]);
    version.version = take_number(&of[VERSIONS]);
    version.create_revision = revision - take_number(&of[AGES]);
    version.lease = take_number(&of[LEASES]);
    if (version.version == 0) {
        return NULL;
    }
    Flotilla__V1__KeyVersion *kept = arena_bytes(arena, sizeof *kept);
    *kept = version;
    return kept;
}

const char *segment_read_changes(struct slice bytes, struct arena *arena, Flotilla__V1__Rows *rows)
{
    struct columns columns = {0};
    struct columns previous = {0};
    if (!find_columns(bytes, &columns) || !find_columns(columns.previous, &previous) ||
        count_rows(&columns) > SEGMENT_MAX_ROWS) {
        return malformed;
    }
    struct column *of = columns.of;
    rows->n_changes = count_rows(&columns);
    rows->changes = ARENA_ARRAY(arena, Flotilla__V1__Change *, rows->n_changes);
    Flotilla__V1__Change *changes = arena_bytes(arena, rows->n_changes * sizeof *changes);
    for (size_t i = 0; i < rows->n_changes; i++) {
        Flotilla__V1__Change *change = rows->changes[i] = &changes[i];
        *change = (Flotilla__V1__Change)FLOTILLA__V1__CHANGE__INIT;
        change->key = take_bytes(&of[KEY_SIZES], &of[KEYS]);
        change->current = take_version(of, arena);
        change->revision = of[REVISION_STEPS].last;
        change->previous = columns.previous.size > 0 ? take_version(previous.of, arena) : NULL;
        change->time_ms = take_step(&of[TIME_STEPS]);
        change->timeline_ms = take_step(&of[TIMELINE_STEPS]);
        change->ttl_ms = take_number(&of[TTLS_MS]);
    }
    return are_used_up(&columns) && are_used_up(&previous) ? NULL : malformed;
}
