/* Splits the statements of `txn` and `batch` into lines of words.
 *
 * Spaces and tabs separate words. In "double quotes" the escapes \\ \" \n \r \t and \xNN work;
 * 'single quotes' and bare words are taken as they are. A word that starts with # begins a comment.
 * Text is UTF-8, or UTF-16 with a byte order mark, and lines end in LF, CRLF or CR. */
#pragma once

#include "base/arena.h"
#include "groups/common/status.h"

enum { SCRIPT_MAX_WORDS = 12 };

struct script_line {
    size_t number;
    struct slice words[SCRIPT_MAX_WORDS]; /* A NUL follows each. */
    size_t word_count;
};

struct script {
    struct slice rest;
    size_t line_number;
    struct arena *arena;
};

/* Borrows `text`. Both fail with INVALID_ARGUMENT. */
bool script_open(struct script *script, struct slice text, struct arena *arena,
                 struct status *status);

/* Skips lines without words. Returns false at the end too, where it leaves `status` alone. */
bool script_take_line(struct script *script, struct script_line *line, struct status *status);
