/* Makes the feed's segments: gathers rows into the columns of a SegmentRows, and seals them.
 * The columns are kept as they go on the wire, so a row costs no allocation. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/macros.h"
#include "flotilla/v1/feed.pb-c.h"

enum { SEGMENT_TARGET_BYTES = 1 * MIB }; /* Of rows, before compression. */

/* As a KeyVersion. Zero is a key that does not exist. */
struct segment_version {
    struct slice value;
    uint64_t create_revision;
    uint64_t mod_revision; /* Of a deletion too. */
    uint64_t version;
    uint64_t lease;
};

/* As a Change. */
struct segment_change {
    struct slice key;
    struct segment_version current;
    const struct segment_version *previous; /* NULL in all of a segment's rows, or in none. */
    uint64_t lag;                           /* Its revision, less current.mod_revision. */
    uint64_t time_ms;
    uint64_t timeline_ms;
    uint64_t ttl_ms;
};

struct segment_column {
    struct buffer bytes;
    uint64_t last; /* In a column of steps. */
    bool used;     /* It is not all zero. */
};

enum { SEGMENT_FIELD_COUNT = 15 };

/* Zero is an empty one. It takes either records or changes, and copies them. */
struct segment_writer {
    size_t row_count;
    uint64_t first_offset;
    /* By field number. */
    struct segment_column columns[SEGMENT_FIELD_COUNT];
    struct segment_column previous[SEGMENT_FIELD_COUNT];
};

/* Each offset is one more than the last. */
void segment_add_record(struct segment_writer *writer, uint64_t offset, struct slice data,
                        uint64_t time_ms, uint64_t timeline_ms);
void segment_add_change(struct segment_writer *writer, const struct segment_change *change);

/* Both return a Segment in `arena` with its kind, data, CRC and decoded size. The first leaves the
 * writer empty. */
Flotilla__V1__Segment *segment_seal(struct segment_writer *writer, Flotilla__V1__SegmentKind kind,
                                    struct arena *arena);
Flotilla__V1__Segment *segment_seal_bytes(struct slice bytes, Flotilla__V1__SegmentKind kind,
                                          struct arena *arena);

/* For one that is not sealed. */
void segment_discard(struct segment_writer *writer);
