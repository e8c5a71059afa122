/* The bookmark in which `watch` keeps a cursor for each of its selections. Its content is, for
 * each: u64 its name | sized cursor. */
#pragma once

#include "groups/feed/cursor.h"
#include "server/cli/command.h"

struct saved_cursor {
    uint64_t name;
    struct slice bytes; /* As feed_cursor_encode() gives. */
};
typedef VECTOR(struct saved_cursor) saved_cursors;

/* Zero but for the path is one that has not been read. */
struct cursor_file {
    const char *path;
    struct buffer written;
    bool is_written;
};

/* The same for all selections of the same keys or groups. */
uint64_t cursor_file_name_selection(const Flotilla__V1__Selection *selection);

/* Adds to `cursors`, with bytes in cli->arena. A file that is missing or empty has none. */
bool cursor_file_read(struct cli *cli, struct cursor_file *file, saved_cursors *cursors);

/* Replaces the file, atomically and durably, unless nothing has changed since the last time. */
bool cursor_file_write(struct cli *cli, struct cursor_file *file, const saved_cursors *cursors);

void cursor_file_close(struct cursor_file *file);
