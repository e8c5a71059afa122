/* Takes a backup, without any I/O. One thread uses it:
 *
 *   while backup_writer_next_call():  make the call, pass its response to backup_writer_take(), and
 *                                     store the bytes that it gives;
 *   once all is safely stored:        make each backup_writer_next_record().
 *
 * It checks what it writes as a reader would, and holds no more than one response of data. */
#pragma once

#include "groups/backup/calls.h"
#include "groups/backup/outline.h"

struct backup_choice {
    Flotilla__V1__SourceKind kind;
    const char *name;
    bool is_prefix;
};

/* What it points to outlives the writer. */
struct backup_writer_options {
    const struct backup_choice *choices; /* None means the whole cluster. They may overlap. */
    size_t choice_count;
    uint32_t page_bytes; /* See ReadBackupRequest.max_bytes. */
};

struct backup_writer *backup_writer_create(const struct backup_writer_options *options);
void backup_writer_destroy(struct backup_writer *writer);

/* False once the last byte has been given. */
bool backup_writer_next_call(struct backup_writer *writer, struct backup_call *call);

/* Borrows the response, and appends the file's next bytes. After a failure, destroy the writer. */
bool backup_writer_take(struct backup_writer *writer, const void *response, struct buffer *bytes,
                        struct status *status);

/* False once there is none left. Their responses say nothing. */
bool backup_writer_next_record(struct backup_writer *writer, struct backup_call *call);

struct backup_progress {
    const struct backup_choice *reading; /* NULL before the first source, and after the last. */
    double share;                        /* From 0 to 1. */
    uint64_t bytes;                      /* Of the file. */
};

struct backup_progress backup_writer_get_progress(const struct backup_writer *writer);

/* What has been written so far. */
const struct backup_outline *backup_writer_get_outline(const struct backup_writer *writer);
