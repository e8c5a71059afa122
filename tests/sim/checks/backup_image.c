/* Drops what is abandoned as it goes, and so not in the way that a restore does. */
#include "tests/sim/checks/backup_image.h"

#include "tests/sim/sim.h"
#include "tests/support/memory_input.h"

static struct image_cut *get_last_cut(const struct backup_image *image)
{
    return &image->cuts.items[image->cuts.count - 1];
}

static void drop_last_cut(struct backup_image *image)
{
    struct image_cut *cut = get_last_cut(image);
    VECTOR_FREE(&cut->keys);
    VECTOR_FREE(&cut->records);
    VECTOR_FREE(&cut->index_hashes);
    buffer_free(&cut->checkpoint);
    image->cuts.count--;
}

static void add_to_cut(struct image_cut *cut, const Flotilla__V1__BackupBlock *block,
                       const struct backup_rows *rows)
{
    for (size_t i = 0; i < rows->rows.n_changes; i++) {
        VECTOR_PUSH(&cut->keys, rows->rows.changes[i]);
    }
    for (size_t i = 0; i < rows->rows.n_records; i++) {
        VECTOR_PUSH(&cut->records, rows->rows.records[i]);
        VECTOR_PUSH(&cut->index_hashes, cut->last_index_hash);
    }
    buffer_append(&cut->checkpoint, rows->checkpoint);
    if (block->body_case == BACKUP_BLOCK(LOG)) {
        cut->log = block->log;
    } else if (block->body_case == BACKUP_BLOCK(INDEX)) {
        cut->last_index_hash = slice_from_field(block->index->hash);
    }
}

struct backup_image *backup_image_create(struct slice bytes)
{
    static const uint8_t no_hash[LOG_INDEX_HASH_BYTES];
    struct backup_image *image = ALLOC(struct backup_image);
    buffer_assign(&image->bytes, bytes);
    struct memory_input memory = memory_input_make(bytes);
    image->decoder.input = &memory.input;
    const Flotilla__V1__BackupSource *source = NULL;
    while (!image->outline.is_complete) {
        struct backup_rows rows;
        struct status status;
        const Flotilla__V1__BackupBlock *block =
            backup_read(&image->decoder, &image->outline, &rows, &image->arena, &status);
        SIM_REQUIRE(block != NULL, "a backup cannot be read: %s", status.message);
        bool is_mark = block->body_case == BACKUP_BLOCK(MARK);
        if (block->body_case == BACKUP_BLOCK(SOURCE)) {
            source = block->source;
        } else if (block->body_case == BACKUP_BLOCK(CUT)) {
            VECTOR_PUSH(&image->cuts,
                        (struct image_cut){.source = source,
                                           .cut = block->cut,
                                           .last_index_hash = {no_hash, sizeof no_hash}});
        } else if (is_mark && block->mark == BACKUP_MARK(CUT_ABANDONED)) {
            drop_last_cut(image);
        } else if (is_mark && block->mark == BACKUP_MARK(SOURCE_DROPPED)) {
            while (image->cuts.count > 0 && get_last_cut(image)->source == source) {
                drop_last_cut(image);
            }
        } else if (image->cuts.count > 0) {
            add_to_cut(get_last_cut(image), block, &rows);
        }
    }
    image->decoder.input = NULL;
    return image;
}

void backup_image_destroy(struct backup_image *image)
{
    while (image->cuts.count > 0) {
        drop_last_cut(image);
    }
    VECTOR_FREE(&image->cuts);
    backup_decoder_free(&image->decoder);
    backup_outline_free(&image->outline);
    buffer_free(&image->bytes);
    arena_free(&image->arena);
    free(image);
}

const struct backup_entry *backup_image_find(const struct backup_image *image, const char *name)
{
    VECTOR_FOREACH (entry, &image->outline.entries) {
        if (strcmp(entry->source->name, name) == 0) {
            return entry;
        }
    }
    return NULL;
}
