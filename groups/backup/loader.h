/* Turns the blocks of one cut into the calls that load it into a staged source. Only the restorer
 * uses it. */
#pragma once

#include "groups/backup/calls.h"
#include "groups/backup/outline.h"

/* It starts with only the first four set. */
struct loader {
    Flotilla__V1__MirrorHandle *handle;
    bool seals;
    uint64_t checkpoint_offset; /* The file has it only after the checkpoint's bytes. */
    size_t max_copy_bytes;

    const Flotilla__V1__BackupBlock *block; /* NULL once all its calls have been given. */
    struct backup_rows rows;
    size_t given_count; /* Of its rows. */

    struct buffer range_start;
    struct buffer range_end;
    uint64_t revision;
    struct buffer last_key;

    uint64_t copy_count; /* Of the log, once the last call has taken effect. */
    uint64_t piece_count;
    enum { LOADER_NO_UPLOAD, LOADER_UPLOADING, LOADER_UPLOADED } upload;
};

/* Borrows the block and its rows, which have been checked, until it has no more calls. */
void loader_take(struct loader *loader, const Flotilla__V1__BackupBlock *block,
                 const struct backup_rows *rows);

/* The request is in `arena`. Each call must have taken effect before the next is asked for. */
bool loader_next_call(struct loader *loader, struct backup_call *call, struct arena *arena);

void loader_free(struct loader *loader);
