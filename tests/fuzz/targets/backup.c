/* The reader of backups, and the restorer behind it. One target takes a file as it is. The other
 * takes blocks with their segments uncompressed, and gives them right checksums. */
#include "groups/backup/restorer.h"
#include "groups/feed/segment_reader.h"
#include "groups/machines/segment.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/memory_input.h"
#include "tests/unit/backup/sample_backup.h"

/* Returns how many rows the call carries. */
static size_t answer(struct restorer *restorer, const struct backup_call *call)
{
    Flotilla__V1__MirrorHandle handle = FLOTILLA__V1__MIRROR_HANDLE__INIT;
    Flotilla__V1__BeginRestoreResponse begun = FLOTILLA__V1__BEGIN_RESTORE_RESPONSE__INIT;
    begun.handle = &handle;
    const void *request = call->request;
    size_t row_count = 0;
    if (call->method == BACKUP_BEGIN_RESTORE) {
        handle.kind = ((const Flotilla__V1__BeginRestoreRequest *)request)->source->kind;
    } else if (call->method == BACKUP_COPY_CHANGES) {
        row_count = ((const Flotilla__V1__CopyChangesRequest *)request)->n_changes;
    } else if (call->method == BACKUP_COPY_RECORDS) {
        row_count = ((const Flotilla__V1__CopyRecordsRequest *)request)->n_records;
    }
    ASSERT(protobuf_c_message_check(call->request));
    restorer_finish_call(restorer, &(struct status){0}, &begun);
    return row_count;
}

/* What has been verified is restored, with just the rows that count. */
static void restore(struct slice file, const struct backup_outline *outline, const uint8_t *sha256)
{
    size_t count = outline->entries.count;
    struct restore_target *targets = alloc_zeroed(count, sizeof *targets);
    uint64_t row_count = 0;
    for (size_t i = 0; i < count; i++) {
        targets[i] = (struct restore_target){&outline->entries.items[i], "name"};
        row_count += targets[i].entry->counts.rows;
    }
    struct memory_input memory = memory_input_make(file);
    struct restorer *restorer = restorer_create(&(struct restorer_options){.outline = outline,
                                                                           .sha256 = sha256,
                                                                           .input = &memory.input,
                                                                           .targets = targets,
                                                                           .target_count = count,
                                                                           .restore_id = 1,
                                                                           .max_copy_bytes = 200});
    for (struct backup_call call; restorer_next_call(restorer, &call);) {
        row_count -= answer(restorer, &call);
    }
    ASSERT(status_is_ok(restorer_report(restorer).status) && row_count == 0);
    restorer_destroy(restorer);
    free(targets);
}

static void run_file(struct slice file)
{
    struct memory_input memory = memory_input_make(file);
    struct backup_decoder decoder = {.input = &memory.input};
    struct backup_outline outline = {0};
    struct status status;
    if (backup_verify(&decoder, &outline, &status) && outline.entries.count > 0) {
        restore(file, &outline, decoder.sha256);
    }
    backup_decoder_free(&decoder);
    backup_outline_free(&outline);
}

static void make_file_seeds(void)
{
    struct arena arena = {0};
    fuzz_add_seed(sample_backup_encode(sample_backup_make(&arena), SAMPLE_BLOCK_COUNT, &arena));
    arena_free(&arena);
}

/* The three kinds share their place. */
static Flotilla__V1__Segment *find_segment(const Flotilla__V1__BackupBlock *block)
{
    return block->body_case == BACKUP_BLOCK(KEYS) || block->body_case == BACKUP_BLOCK(RECORDS) ||
                   block->body_case == BACKUP_BLOCK(CHECKPOINT)
               ? block->keys
               : NULL;
}

static void run_blocks(struct slice input)
{
    struct arena arena = {0};
    const Flotilla__V1__ReadBackupResponse *list =
        message_unpack(&flotilla__v1__read_backup_response__descriptor, input, &arena);
    for (size_t i = 0; list != NULL && i < list->n_blocks; i++) {
        Flotilla__V1__Segment *segment = find_segment(list->blocks[i]);
        if (segment != NULL) {
            *segment = *segment_seal_bytes(slice_from_field(segment->data), segment->kind, &arena);
        }
    }
    if (list != NULL) {
        run_file(sample_backup_encode(list->blocks, list->n_blocks, &arena));
    }
    arena_free(&arena);
}

static void make_block_seeds(void)
{
    struct arena arena = {0};
    Flotilla__V1__ReadBackupResponse list = FLOTILLA__V1__READ_BACKUP_RESPONSE__INIT;
    list.blocks = sample_backup_make(&arena);
    list.n_blocks = SAMPLE_BLOCK_COUNT;
    for (size_t i = 0; i < list.n_blocks; i++) {
        Flotilla__V1__Segment *segment = find_segment(list.blocks[i]);
        struct slice bytes;
        if (segment != NULL) {
            ASSERT(segment_open(segment, &arena, &bytes) == NULL);
            segment->data = slice_to_field(bytes);
        }
    }
    fuzz_add_seed(message_pack(&list.base, &arena));
    arena_free(&arena);
}

const struct fuzz_target backup_file_target = {"backup_file", run_file, make_file_seeds, false};
const struct fuzz_target backup_blocks_target = {"backup_blocks", run_blocks, make_block_seeds,
                                                 true};
