/* Its segments are made as the machines make them. */
#include "tests/unit/backup/sample_backup.h"

#include "groups/machines/segment.h"

#define NEW(name) message_create(&flotilla__v1__##name##__descriptor, arena)
#define SET(place, kind, field, ...) \
    (blocks[place]->body_case = BACKUP_BLOCK(kind), blocks[place]->field = (__VA_ARGS__))
#define SEGMENT(name) FLOTILLA__V1__SEGMENT_KIND__SEGMENT_KIND_##name

static ProtobufCBinaryData text(const char *characters)
{
    return slice_to_field(slice_from_text(characters));
}

static Flotilla__V1__BackupSource *describe(Flotilla__V1__SourceKind kind, struct arena *arena)
{
    Flotilla__V1__BackupSource *source = NEW(backup_source);
    source->kind = kind;
    source->name = "sample";
    source->identity = text("0123456789abcdef");
    source->policy = FLOTILLA__V1__POLICY__POLICY_DURABLE;
    source->replicas = 3;
    source->retention = NEW(retention);
    source->creation = NEW(backup_creation);
    source->boundaries = ARENA_NEW(arena, Flotilla__V1__BackupBoundary *);
    source->boundaries[0] = NEW(backup_boundary);
    source->boundaries[0]->at = text("m");
    source->n_boundaries = kind == FLOTILLA__V1__SOURCE_KIND__SOURCE_KIND_KEYSPACE;
    return source;
}

static Flotilla__V1__BackupCut *make_cut(const char *start, const char *end, struct arena *arena)
{
    Flotilla__V1__BackupCut *cut = NEW(backup_cut);
    cut->range = NEW(shard_range);
    cut->range->start = text(start);
    cut->range->end = text(end);
    cut->revision = 9;
    return cut;
}

/* A key for each letter. */
static Flotilla__V1__Segment *make_keys(const char *letters, struct arena *arena)
{
    struct segment_writer writer = {0};
    for (; *letters != '\0'; letters++) {
        segment_add_change(
            &writer, &(struct segment_change){.key = slice_make(letters, 1),
                                              .current = {slice_from_text("value"), 2, 7, 3, 0}});
    }
    return segment_seal(&writer, SEGMENT(CONTENTS), arena);
}

static void add_keyspace(Flotilla__V1__BackupBlock **blocks, struct arena *arena)
{
    SET(SAMPLE_KEYSPACE, SOURCE, source,
        describe(FLOTILLA__V1__SOURCE_KIND__SOURCE_KIND_KEYSPACE, arena));
    SET(SAMPLE_ABANDONED_CUT, CUT, cut, make_cut("", "", arena));
    SET(SAMPLE_ABANDONED_KEYS, KEYS, keys, make_keys("abc", arena));
    SET(SAMPLE_ABANDONMENT, MARK, mark, BACKUP_MARK(CUT_ABANDONED));
    SET(SAMPLE_LOWER_CUT, CUT, cut, make_cut("", "m", arena));
    SET(SAMPLE_LOWER_KEYS, KEYS, keys, make_keys("ab", arena));
    Flotilla__V1__BackupLeases *page = SET(SAMPLE_LEASES, LEASES, leases, NEW(backup_leases));
    page->leases = ARENA_NEW(arena, Flotilla__V1__BackupLease *);
    Flotilla__V1__BackupLease *lease = page->leases[page->n_leases++] = NEW(backup_lease);
    lease->unit = text("a");
    lease->id = lease->ttl_ms = 5;
    SET(SAMPLE_LOWER_END, MARK, mark, BACKUP_MARK(CUT_ENDED));
    SET(SAMPLE_UPPER_CUT, CUT, cut, make_cut("m", "", arena));
    SET(SAMPLE_UPPER_KEYS, KEYS, keys, make_keys("mz", arena));
    SET(SAMPLE_UPPER_END, MARK, mark, BACKUP_MARK(CUT_ENDED));
}

static void add_log(Flotilla__V1__BackupBlock **blocks, struct arena *arena)
{
    struct slice state = slice_from_text("state");
    SET(SAMPLE_LOG, SOURCE, source, describe(FLOTILLA__V1__SOURCE_KIND__SOURCE_KIND_LOG, arena));
    SET(SAMPLE_LOG_CUT, CUT, cut, NEW(backup_cut));
    SET(SAMPLE_CHECKPOINT, CHECKPOINT, checkpoint,
        segment_seal_bytes(state, SEGMENT(CHECKPOINT), arena));
    Flotilla__V1__BackupLogState *log = SET(SAMPLE_LOG_STATE, LOG, log, NEW(backup_log_state));
    log->oldest_offset = 4;
    log->end_offset = 7;
    log->checkpoint = NEW(checkpoint);
    log->checkpoint->next_offset = 5;
    log->checkpoint->size_bytes = state.size;
    struct sha256 *hashing = sha256_create();
    sha256_add(hashing, state);
    log->checkpoint->sha256 = slice_to_field(sha256_finish(hashing, arena));
    sha256_destroy(hashing);
    Flotilla__V1__Index *index = SET(SAMPLE_INDEX, INDEX, index, NEW(index));
    index->hash = text("hash of an index");
    struct segment_writer writer = {0};
    for (uint64_t offset = log->oldest_offset; offset < log->end_offset; offset++) {
        segment_add_record(&writer, offset, slice_from_text("record"), 1000 + offset, 0);
    }
    SET(SAMPLE_RECORDS, RECORDS, records, segment_seal(&writer, SEGMENT(HISTORY), arena));
    SET(SAMPLE_LOG_END, MARK, mark, BACKUP_MARK(CUT_ENDED));
}

Flotilla__V1__BackupBlock **sample_backup_make(struct arena *arena)
{
    Flotilla__V1__BackupBlock **blocks =
        ARENA_ARRAY(arena, Flotilla__V1__BackupBlock *, SAMPLE_BLOCK_COUNT);
    for (size_t i = 0; i < SAMPLE_BLOCK_COUNT; i++) {
        blocks[i] = NEW(backup_block);
    }
    SET(SAMPLE_HEADER, HEADER, header, NEW(backup_header));
    add_keyspace(blocks, arena);
    add_log(blocks, arena);
    SET(SAMPLE_TRAILER, TRAILER, trailer, NEW(backup_trailer));
    blocks[SAMPLE_TRAILER]->trailer->source_count = 2;
    return blocks;
}

struct slice sample_backup_encode(Flotilla__V1__BackupBlock *const *blocks, size_t count,
                                  struct arena *arena)
{
    struct backup_encoder encoder = {0};
    struct buffer bytes = {0};
    bool has_ended = false;
    for (size_t i = 0; i < count && !has_ended; i++) {
        if (blocks[i] != NULL) {
            backup_encode(&encoder, blocks[i], &bytes);
            has_ended = blocks[i]->body_case == BACKUP_BLOCK(TRAILER);
        }
    }
    struct slice file = arena_copy(arena, buffer_slice(&bytes));
    buffer_free(&bytes);
    backup_encoder_free(&encoder);
    return file;
}
