/* A block takes several calls if its rows, once decompressed, are too much for one. */
#include "groups/backup/loader.h"

#define STEP(name) FLOTILLA__V1__CHECKPOINT_COPY__STEP_##name

enum {
    /* The most that a row's numbers and framing take. */
    CHANGE_OVERHEAD_BYTES = 96,
    RECORD_OVERHEAD_BYTES = 32,
    MAX_TIME_STEPS = 3000, /* See CopyRecordsRequest.records. */
    FIRST_UPLOAD = 1,      /* A staged log has had no other. */
};

void loader_take(struct loader *loader, const Flotilla__V1__BackupBlock *block,
                 const struct backup_rows *rows)
{
    loader->block = block;
    loader->rows = *rows;
    loader->given_count = 0;
    if (block->body_case != BACKUP_BLOCK(CUT)) {
        return;
    }
    loader->block = NULL;
    if (block->cut->range != NULL) {
        buffer_assign(&loader->range_start, slice_from_field(block->cut->range->start));
        buffer_assign(&loader->range_end, slice_from_field(block->cut->range->end));
        buffer_clear(&loader->last_key);
        loader->revision = block->cut->revision;
    }
}

void loader_free(struct loader *loader)
{
    buffer_free(&loader->range_start);
    buffer_free(&loader->range_end);
    buffer_free(&loader->last_key);
}

/* ---- A keyspace ---- */

static Flotilla__V1__ShardRange *make_range(const struct loader *loader, struct arena *arena)
{
    Flotilla__V1__ShardRange *range = message_create(&flotilla__v1__shard_range__descriptor, arena);
    range->start = slice_to_field(buffer_slice(&loader->range_start));
    range->end = slice_to_field(buffer_slice(&loader->range_end));
    return range;
}

/* With no rows left it is the page that ends the cut. */
static struct backup_call copy_keys(struct loader *loader, struct arena *arena)
{
    const Flotilla__V1__Rows *rows = &loader->rows.rows;
    Flotilla__V1__CopyChangesRequest *request =
        message_create(&flotilla__v1__copy_changes_request__descriptor, arena);
    request->handle = loader->handle;
    request->range = make_range(loader, arena);
    request->revision = loader->revision;
    request->contents = true;
    request->after_key = slice_to_field(arena_copy(arena, buffer_slice(&loader->last_key)));
    size_t first = loader->given_count;
    size_t bytes = 0;
    for (; loader->given_count < rows->n_changes; loader->given_count++) {
        const Flotilla__V1__Change *row = rows->changes[loader->given_count];
        bytes += row->key.len + row->current->value.len + CHANGE_OVERHEAD_BYTES;
        if (loader->given_count > first && bytes > loader->max_copy_bytes) {
            break;
        }
    }
    request->n_changes = loader->given_count - first;
    request->continued = request->n_changes > 0;
    if (request->continued) {
        request->changes = rows->changes + first;
        buffer_assign(&loader->last_key,
                      slice_from_field(rows->changes[loader->given_count - 1]->key));
    }
    return (struct backup_call){BACKUP_COPY_CHANGES, &request->base};
}

static struct backup_call copy_leases(const struct loader *loader,
                                      Flotilla__V1__BackupLeases *leases, struct arena *arena)
{
    Flotilla__V1__RestoreLeasesRequest *request =
        message_create(&flotilla__v1__restore_leases_request__descriptor, arena);
    request->handle = loader->handle;
    request->range = make_range(loader, arena);
    request->leases = leases;
    return (struct backup_call){BACKUP_RESTORE_LEASES, &request->base};
}

/* ---- A log ---- */

static Flotilla__V1__CopyRecordsRequest *begin_copy(struct loader *loader, struct backup_call *call,
                                                    struct arena *arena)
{
    Flotilla__V1__CopyRecordsRequest *request =
        message_create(&flotilla__v1__copy_records_request__descriptor, arena);
    request->handle = loader->handle;
    request->copy_count = loader->copy_count++;
    request->progress = message_create(&flotilla__v1__mirror_progress__descriptor, arena);
    *call = (struct backup_call){BACKUP_COPY_RECORDS, &request->base};
    return request;
}

static Flotilla__V1__CheckpointCopy *begin_upload_step(struct loader *loader,
                                                       Flotilla__V1__CheckpointCopy__StepCase step,
                                                       struct backup_call *call,
                                                       struct arena *arena)
{
    Flotilla__V1__CheckpointCopy *copy =
        message_create(&flotilla__v1__checkpoint_copy__descriptor, arena);
    begin_copy(loader, call, arena)->checkpoint = copy;
    copy->step_case = step;
    copy->upload = FIRST_UPLOAD;
    copy->piece_count = loader->piece_count;
    return copy;
}

/* Takes a piece, or the log's state. Returns whether it has dealt with the block. */
static bool copy_checkpoint(struct loader *loader, struct backup_call *call, struct arena *arena)
{
    const Flotilla__V1__BackupBlock *block = loader->block;
    const Flotilla__V1__Checkpoint *checkpoint =
        block->body_case == BACKUP_BLOCK(LOG) ? block->log->checkpoint : NULL;
    if (block->body_case == BACKUP_BLOCK(LOG) &&
        (checkpoint == NULL || loader->upload == LOADER_UPLOADED)) {
        begin_copy(loader, call, arena)->skip_to_offset = block->log->oldest_offset;
        return true;
    }
    if (loader->upload == LOADER_NO_UPLOAD) {
        begin_upload_step(loader, STEP(BEGIN_OFFSET), call, arena)->begin_offset =
            loader->checkpoint_offset;
        loader->upload = LOADER_UPLOADING;
        return false;
    }
    if (checkpoint == NULL) {
        begin_upload_step(loader, STEP(PIECE), call, arena)->piece =
            slice_to_field(loader->rows.checkpoint);
        loader->piece_count++;
        return true;
    }
    Flotilla__V1__CheckpointCopy *finish = begin_upload_step(loader, STEP(SHA256), call, arena);
    finish->sha256 = checkpoint->sha256;
    finish->records_follow = true;
    loader->upload = LOADER_UPLOADED;
    return false;
}

static void copy_records(struct loader *loader, struct backup_call *call, struct arena *arena)
{
    const Flotilla__V1__Rows *rows = &loader->rows.rows;
    size_t first = loader->given_count;
    size_t bytes = 0;
    size_t time_step_count = 0;
    for (size_t i = first; i < rows->n_records; i = ++loader->given_count) {
        bytes += rows->records[i]->data.len + RECORD_OVERHEAD_BYTES;
        time_step_count += i == first || rows->records[i]->time_ms != rows->records[i - 1]->time_ms;
        if (i > first && (bytes > loader->max_copy_bytes || time_step_count > MAX_TIME_STEPS)) {
            break;
        }
    }
    Flotilla__V1__CopyRecordsRequest *request = begin_copy(loader, call, arena);
    request->records = rows->records + first;
    request->n_records = loader->given_count - first;
}

static void copy_index(struct loader *loader, struct backup_call *call, struct arena *arena)
{
    Flotilla__V1__CopyRecordsRequest *request = begin_copy(loader, call, arena);
    request->indexes = ARENA_NEW(arena, Flotilla__V1__Index *);
    request->indexes[request->n_indexes++] = loader->block->index;
}

static void end_cut(struct loader *loader, struct backup_call *call, struct arena *arena)
{
    if (loader->handle->kind == FLOTILLA__V1__SOURCE_KIND__SOURCE_KIND_KEYSPACE) {
        *call = copy_keys(loader, arena);
        return;
    }
    Flotilla__V1__CopyRecordsRequest *request = begin_copy(loader, call, arena);
    request->seal = loader->seals;
    request->progress->whole = true;
}

/* ---- Either ---- */

bool loader_next_call(struct loader *loader, struct backup_call *call, struct arena *arena)
{
    const Flotilla__V1__BackupBlock *block = loader->block;
    if (block == NULL) {
        return false;
    }
    bool is_done = true;
    switch (block->body_case) {
    case BACKUP_BLOCK(KEYS):
    case BACKUP_BLOCK(RECORDS):
        if (loader->given_count == loader->rows.rows.n_changes + loader->rows.rows.n_records) {
            loader->block = NULL;
            return false;
        }
        if (block->body_case == BACKUP_BLOCK(KEYS)) {
            *call = copy_keys(loader, arena);
        } else {
            copy_records(loader, call, arena);
        }
        return true;
    case BACKUP_BLOCK(LEASES):
        *call = copy_leases(loader, block->leases, arena);
        break;
    case BACKUP_BLOCK(CHECKPOINT):
    case BACKUP_BLOCK(LOG):
        is_done = copy_checkpoint(loader, call, arena);
        break;
    case BACKUP_BLOCK(INDEX):
        copy_index(loader, call, arena);
        break;
    default:
        end_cut(loader, call, arena);
    }
    loader->block = is_done ? NULL : block;
    return true;
}
