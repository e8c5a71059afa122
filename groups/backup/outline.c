/* One check for each kind of block. They hold rows to the rules of the state machines. */
#include "groups/backup/outline.h"

#include <inttypes.h>

#include "groups/backup/staging.h"
#include "groups/feed/segment_reader.h"
#include "groups/machines/catalog/catalog.h"
#include "groups/machines/kv/kv_command.h"

static const char misplaced[] = "is out of place";
static const char undecodable[] = "has rows that cannot be decoded";

static void *keep(struct backup_outline *outline, const ProtobufCMessage *message,
                  struct arena *scratch)
{
    return message_unpack(message->descriptor, message_pack(message, scratch), &outline->arena);
}

static struct backup_entry *get_entry(const struct backup_outline *outline)
{
    return &outline->entries.items[outline->entries.count - 1];
}

static void stop_hashing(struct backup_outline *outline)
{
    if (outline->checkpoint_hashing != NULL) {
        sha256_destroy(outline->checkpoint_hashing);
    }
    outline->checkpoint_hashing = NULL;
}

/* ---- Users and roles. The cluster that takes them judges the rest. ---- */

static bool is_next_name(const char *last, const char *name)
{
    return catalog_check_name("user", name, &(struct status){0}) && strcmp(last, name) < 0;
}

static const char *take_user(struct backup_outline *outline, const Flotilla__V1__User *user,
                             struct arena *arena)
{
    size_t count = outline->users.count;
    if (outline->block_count != 1 + count ||
        !is_next_name(count > 0 ? outline->users.items[count - 1]->name : "", user->name)) {
        return misplaced;
    }
    VECTOR_PUSH(&outline->users, keep(outline, &user->base, arena));
    return NULL;
}

static const char *take_role(struct backup_outline *outline, const Flotilla__V1__AccessRole *role,
                             struct arena *arena)
{
    size_t count = outline->roles.count;
    if (outline->block_count != 1 + outline->users.count + count ||
        !is_next_name(count > 0 ? outline->roles.items[count - 1]->name : "", role->name)) {
        return misplaced;
    }
    VECTOR_PUSH(&outline->roles, keep(outline, &role->base, arena));
    return NULL;
}

/* ---- Sources and cuts ---- */

static bool is_in_order(const Flotilla__V1__BackupSource *last,
                        const Flotilla__V1__BackupSource *next)
{
    return last->kind == next->kind ? strcmp(last->name, next->name) < 0 : backup_is_keyspace(last);
}

static const char *take_source(struct backup_outline *outline,
                               const Flotilla__V1__BackupSource *source, struct arena *arena)
{
    if (backup_plan_staging(source, 1, arena, &(struct status){0}) == NULL) {
        return "describes a source that no cluster can have";
    }
    if (outline->state != OUTLINE_BETWEEN_SOURCES ||
        (outline->entries.count > 0 && !is_in_order(get_entry(outline)->source, source))) {
        return misplaced;
    }
    struct backup_entry entry = {.source = keep(outline, &source->base, arena),
                                 .block_number = outline->block_count};
    VECTOR_PUSH(&outline->entries, entry);
    buffer_clear(&outline->range_start);
    outline->state = OUTLINE_BETWEEN_CUTS;
    return NULL;
}

static struct key_layout get_layout(const struct backup_outline *outline)
{
    const Flotilla__V1__BackupSource *source = get_entry(outline)->source;
    return (struct key_layout){source->hashed, source->no_split, source->unit_depth};
}

static struct key_span get_range(const struct backup_outline *outline)
{
    return (struct key_span){buffer_slice(&outline->range_start),
                             buffer_slice(&outline->range_end)};
}

static const char *take_cut(struct backup_outline *outline, const Flotilla__V1__BackupCut *cut)
{
    if (outline->state != OUTLINE_BETWEEN_CUTS) {
        return misplaced;
    }
    outline->cut_block_number = outline->block_count;
    outline->cut = (struct backup_counts){0};
    buffer_clear(&outline->range_end);
    if (!backup_is_keyspace(get_entry(outline)->source)) {
        outline->state = OUTLINE_AT_CHECKPOINT;
        outline->checkpoint_hashing = sha256_create();
        return NULL;
    }
    if (cut->range == NULL ||
        !slice_equal(slice_from_field(cut->range->start), buffer_slice(&outline->range_start))) {
        return "does not go on where the cut before it has ended";
    }
    buffer_assign(&outline->range_end, slice_from_field(cut->range->end));
    buffer_clear(&outline->last_key);
    outline->cut.revision = cut->revision;
    outline->state = OUTLINE_AT_KEYS;
    bool is_sound = !key_span_is_empty(get_range(outline)) &&
                    outline->range_end.size <= KV_MAX_BOUND_BYTES && cut->revision > 0 &&
                    cut->revision <= KV_MAX_COPIED_REVISION;
    return is_sound ? NULL : "has an impossible range or revision";
}

static const char *end_cut(struct backup_outline *outline)
{
    if (outline->state == OUTLINE_AT_CHECKPOINT ||
        (outline->state == OUTLINE_AT_RECORDS && outline->next_offset != outline->end_offset)) {
        return "ends a log that lacks records";
    }
    struct backup_counts *counts = &get_entry(outline)->counts;
    counts->rows += outline->cut.rows;
    counts->bytes += outline->cut.bytes;
    counts->cuts++;
    counts->revision = MAX(counts->revision, outline->cut.revision);
    counts->writer_epoch = outline->cut.writer_epoch;
    counts->checkpoint_offset = outline->cut.checkpoint_offset;
    buffer_assign(&outline->range_start, buffer_slice(&outline->range_end));
    outline->state = outline->range_end.size > 0 ? OUTLINE_BETWEEN_CUTS : OUTLINE_BETWEEN_SOURCES;
    return NULL;
}

static const char *take_mark(struct backup_outline *outline, Flotilla__V1__BackupMark mark)
{
    bool is_in_cut = outline->state > OUTLINE_BETWEEN_CUTS;
    stop_hashing(outline);
    if (mark == BACKUP_MARK(CUT_ENDED) && is_in_cut) {
        return end_cut(outline);
    }
    if (mark == BACKUP_MARK(CUT_ABANDONED) && is_in_cut) {
        VECTOR_PUSH(&outline->abandoned_cuts, outline->cut_block_number);
        outline->state = OUTLINE_BETWEEN_CUTS;
        return NULL;
    }
    if (mark == BACKUP_MARK(SOURCE_DROPPED) && outline->state != OUTLINE_BETWEEN_SOURCES) {
        outline->entries.count--;
        outline->state = OUTLINE_BETWEEN_SOURCES;
        return NULL;
    }
    return misplaced;
}

/* ---- A keyspace's blocks ---- */

static const char *take_keys(struct backup_outline *outline, const Flotilla__V1__Segment *segment,
                             Flotilla__V1__Rows *rows, struct arena *arena)
{
    if (outline->state != OUTLINE_AT_KEYS) {
        return misplaced;
    }
    struct slice bytes;
    if (segment_open(segment, arena, &bytes) != NULL ||
        segment_read_changes(bytes, arena, rows) != NULL) {
        return undecodable;
    }
    struct key_layout layout = get_layout(outline);
    struct slice last_key = buffer_slice(&outline->last_key);
    for (size_t i = 0; i < rows->n_changes; i++) {
        const Flotilla__V1__Change *row = rows->changes[i];
        struct slice key = slice_from_field(row->key);
        if (row->current == NULL || row->previous != NULL ||
            !kv_copied_change_is_sound(row, outline->cut.revision) ||
            slice_compare(key, last_key) <= 0 ||
            !key_layout_is_within(&layout, get_range(outline), key)) {
            return "has a key that is malformed, out of order, or outside its cut";
        }
        last_key = key;
        outline->cut.bytes += key.size + row->current->value.len;
    }
    if (rows->n_changes > 0) {
        buffer_assign(&outline->last_key, last_key);
    }
    outline->cut.rows += rows->n_changes;
    return NULL;
}

static const char *take_leases(struct backup_outline *outline,
                               const Flotilla__V1__BackupLeases *page)
{
    if (outline->state != OUTLINE_AT_KEYS && outline->state != OUTLINE_AT_LEASES) {
        return misplaced;
    }
    outline->state = OUTLINE_AT_LEASES;
    struct key_layout layout = get_layout(outline);
    for (size_t i = 0; i < page->n_leases; i++) {
        const Flotilla__V1__BackupLease *lease = page->leases[i];
        struct slice unit = slice_from_field(lease->unit);
        if (i == KV_MAX_COPIED_LEASES ||
            !kv_lease_is_sound(&layout, unit, lease->id, lease->ttl_ms) ||
            !key_layout_is_within(&layout, get_range(outline), unit)) {
            return "has too many leases, or one that is malformed or outside its cut";
        }
    }
    return NULL;
}

/* ---- A log's blocks ---- */

static const char *take_piece(struct backup_outline *outline, const Flotilla__V1__Segment *segment,
                              struct slice *piece, struct arena *arena)
{
    if (outline->state != OUTLINE_AT_CHECKPOINT) {
        return misplaced;
    }
    if (segment_open(segment, arena, piece) != NULL || piece->size == 0 ||
        piece->size > LOG_MAX_PIECE_BYTES) {
        return "has part of a checkpoint that cannot be decoded";
    }
    sha256_add(outline->checkpoint_hashing, *piece);
    outline->cut.bytes += piece->size;
    return NULL;
}

static const char *take_log_state(struct backup_outline *outline,
                                  const Flotilla__V1__BackupLogState *log, struct arena *arena)
{
    if (outline->state != OUTLINE_AT_CHECKPOINT) {
        return misplaced;
    }
    const Flotilla__V1__Checkpoint *checkpoint = log->checkpoint;
    struct slice digest = sha256_finish(outline->checkpoint_hashing, arena);
    stop_hashing(outline);
    if (checkpoint == NULL ? outline->cut.bytes > 0
                           : checkpoint->size_bytes != outline->cut.bytes ||
                                 !slice_equal(digest, slice_from_field(checkpoint->sha256))) {
        return "names another checkpoint than the one before it";
    }
    if (log->oldest_offset > log->end_offset || log->end_offset > LOG_MAX_OFFSET ||
        (checkpoint != NULL && checkpoint->next_offset > log->end_offset)) {
        return "has impossible offsets";
    }
    outline->next_offset = log->oldest_offset;
    outline->end_offset = log->end_offset;
    outline->cut.writer_epoch = log->writer_epoch;
    outline->cut.checkpoint_offset = checkpoint != NULL ? checkpoint->next_offset : 0;
    outline->index = (struct index_version){0};
    outline->state = OUTLINE_AT_RECORDS;
    return NULL;
}

static const char *take_index(struct backup_outline *outline, const Flotilla__V1__Index *index)
{
    if (outline->state != OUTLINE_AT_RECORDS) {
        return misplaced;
    }
    struct log_operation change = {.kind = LOG_SET_INDEX,
                                   .hash = slice_from_field(index->hash),
                                   .base_hash = slice_from_field(index->base_hash),
                                   .data = slice_from_field(index->blob)};
    bool is_sound = change.data.size <= LOG_MAX_INDEX_BYTES &&
                    log_index_hash_is_valid(change.hash) &&
                    (change.base_hash.size == 0 || log_index_hash_is_valid(change.base_hash)) &&
                    index_version_advance(&outline->index, &change, &(struct status){0});
    return is_sound ? NULL : "has an index that is malformed, or does not follow the one before";
}

static const char *take_records(struct backup_outline *outline,
                                const Flotilla__V1__Segment *segment, Flotilla__V1__Rows *rows,
                                struct arena *arena)
{
    if (outline->state != OUTLINE_AT_RECORDS) {
        return misplaced;
    }
    struct slice bytes;
    if (segment_open(segment, arena, &bytes) != NULL ||
        segment_read_records(bytes, arena, rows) != NULL) {
        return undecodable;
    }
    for (size_t i = 0; i < rows->n_records; i++) {
        const Flotilla__V1__FeedRecord *record = rows->records[i];
        if (record->offset != outline->next_offset || record->offset >= outline->end_offset ||
            record->data.len == 0 || record->data.len > LIMIT_VALUE_BYTES) {
            return "has a record that is malformed, or not at the next offset";
        }
        outline->next_offset++;
        outline->cut.bytes += record->data.len;
    }
    outline->cut.rows += rows->n_records;
    return NULL;
}

/* ---- The whole ---- */

static const char *take_block(struct backup_outline *outline,
                              const Flotilla__V1__BackupBlock *block, struct backup_rows *rows,
                              struct arena *arena)
{
    if (outline->is_complete ||
        (outline->block_count == 0) != (block->body_case == BACKUP_BLOCK(HEADER))) {
        return misplaced;
    }
    switch (block->body_case) {
    case BACKUP_BLOCK(HEADER):
        outline->header = keep(outline, &block->header->base, arena);
        return NULL;
    case BACKUP_BLOCK(USER):
        return take_user(outline, block->user, arena);
    case BACKUP_BLOCK(ROLE):
        return take_role(outline, block->role, arena);
    case BACKUP_BLOCK(SOURCE):
        return take_source(outline, block->source, arena);
    case BACKUP_BLOCK(CUT):
        return take_cut(outline, block->cut);
    case BACKUP_BLOCK(KEYS):
        return take_keys(outline, block->keys, &rows->rows, arena);
    case BACKUP_BLOCK(LEASES):
        return take_leases(outline, block->leases);
    case BACKUP_BLOCK(CHECKPOINT):
        return take_piece(outline, block->checkpoint, &rows->checkpoint, arena);
    case BACKUP_BLOCK(LOG):
        return take_log_state(outline, block->log, arena);
    case BACKUP_BLOCK(INDEX):
        return take_index(outline, block->index);
    case BACKUP_BLOCK(RECORDS):
        return take_records(outline, block->records, &rows->rows, arena);
    case BACKUP_BLOCK(MARK):
        return take_mark(outline, block->mark);
    case BACKUP_BLOCK(TRAILER):
        outline->is_complete = outline->state == OUTLINE_BETWEEN_SOURCES &&
                               block->trailer->source_count == outline->entries.count;
        return outline->is_complete ? NULL : "ends a backup that lacks part of its sources";
    default:
        return "is of an unknown kind";
    }
}

const char *backup_outline_take(struct backup_outline *outline,
                                const Flotilla__V1__BackupBlock *block, struct backup_rows *rows,
                                struct arena *arena)
{
    *rows = (struct backup_rows){.rows = FLOTILLA__V1__ROWS__INIT};
    const char *problem = take_block(outline, block, rows, arena);
    outline->block_count++;
    return problem;
}

void backup_outline_free(struct backup_outline *outline)
{
    stop_hashing(outline);
    VECTOR_FREE(&outline->users);
    VECTOR_FREE(&outline->roles);
    VECTOR_FREE(&outline->entries);
    VECTOR_FREE(&outline->abandoned_cuts);
    buffer_free(&outline->range_start);
    buffer_free(&outline->range_end);
    buffer_free(&outline->last_key);
    arena_free(&outline->arena);
}

const Flotilla__V1__BackupBlock *backup_read(struct backup_decoder *decoder,
                                             struct backup_outline *outline,
                                             struct backup_rows *rows, struct arena *arena,
                                             struct status *status)
{
    const Flotilla__V1__BackupBlock *block = backup_decode(decoder, arena, status);
    const char *problem = block != NULL ? backup_outline_take(outline, block, rows, arena) : NULL;
    if (problem != NULL) {
        status_fail(status, REASON_INVALID_ARGUMENT,
                    "the backup is damaged: the block at byte %" PRIu64 " %s", decoder->block_start,
                    problem);
        return NULL;
    }
    return block;
}

bool backup_verify(struct backup_decoder *decoder, struct backup_outline *outline,
                   struct status *status)
{
    struct arena arena = {0};
    struct backup_rows rows;
    bool is_sound = true;
    while (is_sound && !outline->is_complete) {
        is_sound = backup_read(decoder, outline, &rows, &arena, status) != NULL;
        arena_reset(&arena);
    }
    arena_free(&arena);
    return is_sound;
}
