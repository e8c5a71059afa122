/* The subscriber's own view of one source: checks its index and its data, and joins its runs. */
#pragma once

#include "base/vector.h"
#include "groups/feed/subscriber.h"

/* What the sources of a subscriber share. */
struct source_commons {
    struct feed_subscriber_options options;
    struct arena scratch; /* For one frame. */
    size_t joined_bytes;
    struct feed_counts counts;
    struct feed_fault fault;
};

/* Frames that are only of use together. Zero is none. */
struct source_run {
    bool is_open;
    enum feed_batch_kind kind;
    struct arena arena;
    struct slice range_start;
    VECTOR(Flotilla__V1__Change *) changes;
    VECTOR(Flotilla__V1__FeedRecord *) records;
    struct buffer checkpoint;
};

struct source {
    struct feed_source shown;
    struct source_commons *commons;
    struct feed_cursor *cursor;
    struct arena handshake_arena;

    bool has_index;
    struct arena index_arena;
    bool index_is_continued;
    bool index_is_delta;
    struct buffer index_pieces; /* Packed messages, which merge when they are unpacked as one. */

    struct source_run run;
    size_t joined_bytes;

    bool knows_offset;
    uint64_t next_offset;
    bool has_position;
    uint64_t latest_part;
    bool is_stalled;
    bool is_behind;
};

/* All of these but the last two return false once they have set the commons' fault. */
bool source_take_handshake(struct source *source, const Flotilla__V1__Handshake *handshake);
bool source_take_index(struct source *source, const Flotilla__V1__Index *index);
bool source_take_rows(struct source *source, const Flotilla__V1__Rows *rows);
bool source_take_segment(struct source *source, const Flotilla__V1__Segment *segment);
bool source_fail(struct source *source, enum feed_fault_kind kind, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

void source_set_progress(struct source *source, bool is_stalled, bool is_behind);
void source_free(struct source *source);
