/* Encodes the cursors, and spares the disk a file that has not changed. */
#include "server/cli/cursor_file.h"

#include "base/checksum.h"
#include "base/reader.h"
#include "server/cli/bookmark.h"

static const struct bookmark_kind kind = {"flotilla-cursor", "1", "cursor file", "watch"};

uint64_t cursor_file_name_selection(const Flotilla__V1__Selection *selection)
{
    /* All targets are strings in one union. */
    uint64_t hash = checksum_hash64(slice_from_text(selection->group), selection->target_case);
    return checksum_hash64(slice_from_field(selection->key_prefix), hash);
}

bool cursor_file_read(struct cli *cli, struct cursor_file *file, saved_cursors *cursors)
{
    struct slice content;
    if (!bookmark_read(cli, &kind, &file->path, &content)) {
        return false;
    }
    struct reader reader = reader_make(content);
    while (reader.rest.size > 0 && !reader.failed) {
        struct saved_cursor saved = {.name = reader_take_u64(&reader)};
        saved.bytes = reader_take_sized(&reader);
        VECTOR_PUSH(cursors, saved);
    }
    return !reader.failed || bookmark_refuse_damaged(cli, &kind, file->path);
}

bool cursor_file_write(struct cli *cli, struct cursor_file *file, const saved_cursors *cursors)
{
    struct buffer bytes = {0};
    VECTOR_FOREACH (saved, cursors) {
        buffer_append_u64(&bytes, saved->name);
        buffer_append_sized(&bytes, saved->bytes);
    }
    bool is_same =
        file->is_written && slice_equal(buffer_slice(&bytes), buffer_slice(&file->written));
    buffer_free(&file->written);
    file->written = bytes;
    file->is_written = true;
    return is_same || bookmark_write(cli, &kind, file->path, buffer_slice(&bytes));
}

void cursor_file_close(struct cursor_file *file)
{
    buffer_free(&file->written);
}
