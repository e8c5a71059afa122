/* Rows and segments both become pieces of a batch. A piece that is whole by itself is handed on
 * without a copy. The owner is called last, since it may drop the selection. */
#include "groups/feed/source.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "groups/feed/segment_reader.h"

#define SEGMENT_KIND(name) FLOTILLA__V1__SEGMENT_KIND__SEGMENT_KIND_##name

bool source_fail(struct source *source, enum feed_fault_kind kind, const char *format, ...)
{
    char cause[STATUS_MESSAGE_BYTES];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(cause, sizeof cause, format, values);
    va_end(values);
    struct feed_fault *fault = &source->commons->fault;
    const Flotilla__V1__Handshake *handshake = source->shown.handshake;
    fault->kind = kind;
    (void)snprintf(fault->message, sizeof fault->message, "%.128s: %s",
                   handshake != NULL ? handshake->name : "a source", cause);
    return false;
}

static bool is_keyspace(const struct source *source)
{
    return source->shown.handshake->kind == FLOTILLA__V1__SOURCE_KIND__SOURCE_KIND_KEYSPACE;
}

static bool fields_equal(ProtobufCBinaryData a, ProtobufCBinaryData b)
{
    return slice_equal(slice_from_field(a), slice_from_field(b));
}

static void *copy_message(const ProtobufCMessage *message, struct arena *scratch,
                          struct arena *arena)
{
    return message_unpack(message->descriptor, message_pack(message, scratch), arena);
}

void source_set_progress(struct source *source, bool is_stalled, bool is_behind)
{
    struct feed_counts *counts = &source->commons->counts;
    counts->stalled = counts->stalled - source->is_stalled + is_stalled;
    counts->behind = counts->behind - source->is_behind + is_behind;
    source->is_stalled = is_stalled;
    source->is_behind = is_behind;
}

/* Returns whether all sources together are within their bound. */
static bool recount_joined_bytes(struct source *source)
{
    struct source_commons *commons = source->commons;
    const struct source_run *run = &source->run;
    commons->joined_bytes -= source->joined_bytes;
    source->joined_bytes = source->index_pieces.size + run->arena.used_bytes +
                           run->checkpoint.size +
                           (run->changes.count + run->records.count) * sizeof(void *);
    commons->joined_bytes += source->joined_bytes;
    return commons->joined_bytes <= commons->options.max_joined_bytes;
}

static bool check_joined_bytes(struct source *source)
{
    return recount_joined_bytes(source) ||
           source_fail(source, FEED_FAULT_TOO_LARGE,
                       "what belongs together takes more than the %zu bytes that may be held",
                       source->commons->options.max_joined_bytes);
}

static void discard_run(struct source *source)
{
    struct source_run *run = &source->run;
    arena_free(&run->arena);
    VECTOR_FREE(&run->changes);
    VECTOR_FREE(&run->records);
    buffer_free(&run->checkpoint);
    *run = (struct source_run){0};
    recount_joined_bytes(source);
}

void source_free(struct source *source)
{
    source_set_progress(source, false, false);
    buffer_free(&source->index_pieces);
    discard_run(source);
    arena_free(&source->index_arena);
    arena_free(&source->handshake_arena);
}

/* ---- Handshakes and indexes ---- */

bool source_take_handshake(struct source *source, const Flotilla__V1__Handshake *handshake)
{
    if (handshake->kind != FLOTILLA__V1__SOURCE_KIND__SOURCE_KIND_LOG &&
        handshake->kind != FLOTILLA__V1__SOURCE_KIND__SOURCE_KIND_KEYSPACE) {
        return source_fail(source, FEED_FAULT_MALFORMED, "a handshake is of an unknown kind");
    }
    const Flotilla__V1__Handshake *known = source->shown.handshake;
    if (known != NULL &&
        (known->selection != handshake->selection || known->kind != handshake->kind ||
         !fields_equal(known->identity, handshake->identity) ||
         !fields_equal(known->lineage, handshake->lineage))) {
        return source_fail(source, FEED_FAULT_MALFORMED, "a handshake names another source");
    }
    struct arena arena = {0};
    const Flotilla__V1__Handshake *copy =
        copy_message(&handshake->base, &source->commons->scratch, &arena);
    arena_free(&source->handshake_arena);
    source->handshake_arena = arena;
    source->shown.handshake = copy;
    if (copy == NULL) {
        return source_fail(source, FEED_FAULT_MALFORMED, "a handshake is too large");
    }
    const struct feed_subscriber_options *options = &source->commons->options;
    if (options->on_handshake != NULL) {
        options->on_handshake(options->context, &source->shown);
    }
    return true;
}

static bool has_hash(const struct source *source, ProtobufCBinaryData hash)
{
    return source->has_index && !source->index_is_continued &&
           slice_equal(slice_from_field(hash),
                       slice_make(source->shown.index_hash, FEED_HASH_BYTES));
}

static bool finish_shard_index(struct source *source, ProtobufCBinaryData stated_hash)
{
    struct arena arena = {0};
    const Flotilla__V1__ShardIndex *change =
        message_unpack(&flotilla__v1__shard_index__descriptor, buffer_slice(&source->index_pieces),
                       &source->commons->scratch);
    const Flotilla__V1__ShardIndex *base = source->index_is_delta ? source->shown.shards : NULL;
    source->shown.shards = change != NULL ? shard_index_apply(base, change, &arena) : NULL;
    arena_free(&source->index_arena);
    source->index_arena = arena;
    buffer_free(&source->index_pieces);
    recount_joined_bytes(source);

    uint8_t hash[FEED_HASH_BYTES];
    if (source->shown.shards == NULL) {
        return source_fail(source, FEED_FAULT_INDEX, "the boundaries of an index do not fit");
    }
    shard_index_hash(source->shown.shards, hash);
    return slice_equal(slice_from_field(stated_hash), slice_make(hash, sizeof hash)) ||
           source_fail(source, FEED_FAULT_INDEX, "the shard map does not have its stated hash");
}

static bool is_log_index_sound(const Flotilla__V1__Index *index)
{
    static const uint8_t zero[FEED_HASH_BYTES];
    bool is_none = slice_equal(slice_from_field(index->hash), slice_make(zero, sizeof zero));
    return index->hash.len == FEED_HASH_BYTES && !index->continued &&
           (!is_none || (index->blob.len == 0 && index->base_hash.len == 0));
}

bool source_take_index(struct source *source, const Flotilla__V1__Index *index)
{
    if (!source->index_is_continued) {
        source->index_is_delta = index->base_hash.len > 0;
        if (source->index_is_delta && !has_hash(source, index->base_hash)) {
            return source_fail(source, FEED_FAULT_INDEX, "a delta is for another index than ours");
        }
    }
    if (is_keyspace(source) ? index->shards == NULL : !is_log_index_sound(index)) {
        return source_fail(source, FEED_FAULT_MALFORMED, "an index does not suit its source");
    }
    if (is_keyspace(source)) {
        message_append(&index->shards->base, &source->index_pieces);
        source->index_is_continued = index->continued;
        if (index->continued) {
            return check_joined_bytes(source);
        }
        if (!finish_shard_index(source, index->hash)) {
            return false;
        }
    }
    source->has_index = true;
    memcpy(source->shown.index_hash, index->hash.data, FEED_HASH_BYTES);
    const struct feed_subscriber_options *options = &source->commons->options;
    if (options->on_index != NULL) {
        options->on_index(options->context, &source->shown, index);
    }
    return true;
}

/* ---- Data ---- */

static bool check_offsets(struct source *source, const struct feed_batch *batch)
{
    if (batch->kind == FEED_BATCH_CHECKPOINT && !batch->continued) {
        source->knows_offset = true;
        source->next_offset = batch->next_offset;
    }
    for (size_t i = 0; i < batch->record_count; i++) {
        uint64_t offset = batch->records[i]->offset;
        if (source->knows_offset && offset != source->next_offset) {
            return source_fail(source, FEED_FAULT_GAP,
                               "offset %" PRIu64 " came in place of %" PRIu64, offset,
                               source->next_offset);
        }
        source->knows_offset = true;
        source->next_offset = offset + 1;
    }
    return true;
}

static bool hand_on(struct source *source, const struct feed_batch *batch)
{
    if (!check_offsets(source, batch)) {
        return false;
    }
    if (batch->position != NULL) {
        feed_cursor_advance(source->cursor, batch->position);
        source->has_position = true;
        source->latest_part = batch->position->part;
    }
    /* One shard may send changes while another is still stalled. */
    bool ends_stall = batch->caught_up || !is_keyspace(source);
    source_set_progress(source, source->is_stalled && !ends_stall,
                        source->is_behind && !batch->caught_up);
    const struct feed_subscriber_options *options = &source->commons->options;
    if (options->on_batch != NULL) {
        options->on_batch(options->context, &source->shown, batch);
    }
    return true;
}

static struct slice get_range_start(const Flotilla__V1__ShardRange *range)
{
    return range != NULL ? slice_from_field(range->start) : SLICE_EMPTY;
}

static bool is_joined(const struct source *source, const struct feed_batch *piece)
{
    const struct feed_subscriber_options *options = &source->commons->options;
    bool is_wanted_in_parts =
        (piece->kind != FEED_BATCH_CHANGES && options->takes_parts) ||
        (piece->kind == FEED_BATCH_CHECKPOINT && options->takes_checkpoint_parts);
    return (!piece->first || piece->continued) && !is_wanted_in_parts;
}

/* Checks the piece's place, and opens its run if it starts one. */
static bool begin_piece(struct source *source, const struct feed_batch *piece)
{
    struct source_run *run = &source->run;
    if (piece->continued && piece->position != NULL) {
        return source_fail(source, FEED_FAULT_MALFORMED, "a position lies inside a run");
    }
    if (!piece->first) {
        return (run->is_open && run->kind == piece->kind) ||
               source_fail(source, FEED_FAULT_MALFORMED, "a frame is not of the run that is open");
    }
    discard_run(source);
    if (piece->continued) {
        run->is_open = true;
        run->kind = piece->kind;
        run->range_start = arena_copy(&run->arena, get_range_start(piece->range));
    }
    return true;
}

/* If the piece is joined, its rows are in the run's arena. */
static bool finish_piece(struct source *source, struct feed_batch *piece)
{
    struct source_run *run = &source->run;
    if (is_joined(source, piece)) {
        for (size_t i = 0; i < piece->change_count; i++) {
            VECTOR_PUSH(&run->changes, piece->changes[i]);
        }
        for (size_t i = 0; i < piece->record_count; i++) {
            VECTOR_PUSH(&run->records, piece->records[i]);
        }
        buffer_append(&run->checkpoint, piece->checkpoint);
        if (!check_joined_bytes(source) || piece->continued) {
            return source->commons->fault.kind == FEED_FAULT_NONE;
        }
        piece->first = true;
        piece->changes = run->changes.items;
        piece->change_count = run->changes.count;
        piece->records = run->records.items;
        piece->record_count = run->records.count;
        piece->checkpoint = buffer_slice(&run->checkpoint);
    }
    bool ok = hand_on(source, piece);
    if (!piece->continued) {
        discard_run(source);
    }
    return ok;
}

static void set_rows(struct feed_batch *piece, const Flotilla__V1__Rows *rows)
{
    piece->changes = rows->changes;
    piece->change_count = rows->n_changes;
    piece->records = rows->records;
    piece->record_count = rows->n_records;
}

static bool check_hash(struct source *source, ProtobufCBinaryData hash)
{
    return has_hash(source, hash) ||
           source_fail(source, FEED_FAULT_INDEX, "rows were built against another index than ours");
}

/* The end of a transaction may hold none of the selected keys. */
static bool is_only_progress(const struct source_run *run, const Flotilla__V1__Rows *rows)
{
    bool ends_run = run->is_open && run->kind == FEED_BATCH_CHANGES && rows->position != NULL &&
                    slice_equal(run->range_start, get_range_start(rows->range));
    return rows->n_changes == 0 && rows->n_records == 0 && !ends_run;
}

bool source_take_rows(struct source *source, const Flotilla__V1__Rows *rows)
{
    struct source_run *run = &source->run;
    struct feed_batch piece = {.position = rows->position,
                               .range = rows->range,
                               .revision = rows->revision,
                               .caught_up = rows->caught_up,
                               .first = true};
    if (!check_hash(source, rows->index_hash)) {
        return false;
    }
    if ((is_keyspace(source) ? rows->n_records : rows->n_changes) > 0) {
        return source_fail(source, FEED_FAULT_MALFORMED, "rows do not suit their source");
    }
    if (is_only_progress(run, rows)) {
        return hand_on(source, &piece);
    }
    piece.first = !run->is_open;
    piece.continued = rows->continued;
    if (!begin_piece(source, &piece)) {
        return false;
    }
    if (is_joined(source, &piece)) {
        rows = copy_message(&rows->base, &source->commons->scratch, &run->arena);
    }
    if (rows == NULL) {
        return source_fail(source, FEED_FAULT_MALFORMED, "a frame has too many rows");
    }
    set_rows(&piece, rows);
    return finish_piece(source, &piece);
}

static const char *decode_segment(struct source *source, const Flotilla__V1__Segment *segment,
                                  struct feed_batch *piece)
{
    struct arena *scratch = &source->commons->scratch;
    if (piece->kind == FEED_BATCH_CHECKPOINT) {
        return segment_open(segment, scratch, &piece->checkpoint);
    }
    struct arena *arena = is_joined(source, piece) ? &source->run.arena : scratch;
    Flotilla__V1__Rows rows = FLOTILLA__V1__ROWS__INIT;
    struct slice bytes;
    const char *problem = segment_open(segment, arena, &bytes);
    if (problem == NULL) {
        problem = is_keyspace(source) ? segment_read_changes(bytes, arena, &rows)
                                      : segment_read_records(bytes, arena, &rows);
    }
    set_rows(piece, &rows);
    return problem;
}

bool source_take_segment(struct source *source, const Flotilla__V1__Segment *segment)
{
    struct feed_batch piece = {.next_offset = segment->next_offset,
                               .position = segment->position,
                               .range = segment->range,
                               .revision = segment->revision,
                               .from_segment = true,
                               .first = segment->first,
                               .continued = segment->continued};
    if (segment->kind == SEGMENT_KIND(CONTENTS) && is_keyspace(source)) {
        piece.kind = FEED_BATCH_CONTENTS;
    } else if (segment->kind == SEGMENT_KIND(CHECKPOINT) && !is_keyspace(source)) {
        piece.kind = FEED_BATCH_CHECKPOINT;
    } else if (segment->kind != SEGMENT_KIND(HISTORY)) {
        return source_fail(source, FEED_FAULT_MALFORMED, "a segment does not suit its source");
    }
    if (!check_hash(source, segment->index_hash) || !begin_piece(source, &piece)) {
        return false;
    }
    const char *problem = decode_segment(source, segment, &piece);
    return problem != NULL ? source_fail(source, FEED_FAULT_MALFORMED, "a segment %s", problem)
                           : finish_piece(source, &piece);
}
