/* A stream of UTF-8, a line at a time, in bounded memory. Lines end in LF, CRLF or CR. */
#pragma once

#include <stdio.h>

#include "base/buffer.h"
#include "base/macros.h"
#include "server/cli/failure.h"

/* Enough for the largest key and value with every byte as \u0000. */
enum { LINES_MAX_BYTES = 16 * MIB };

/* Fill in the first three, and free `buffer` afterwards. */
struct lines {
    FILE *stream;
    const char *name;
    struct failure *failure;

    uint64_t number; /* Of the line last taken. */
    uint64_t taken_bytes;
    struct buffer buffer;
    size_t start; /* Of what is not yet taken. */
    bool is_at_end;
};

/* The next line with its end, valid until the next call. It is empty after the last. */
bool lines_take(struct lines *lines, struct slice *line);

/* Skips lines of white space, and gives the next without a byte order mark: files that were joined
 * have one at the start of each. */
bool lines_take_filled(struct lines *lines, struct slice *line);

/* Has the line that was just taken come again. */
void lines_put_back(struct lines *lines, struct slice line);

/* Fails with INVALID_ARGUMENT, naming the stream and the line. */
bool lines_refuse(struct lines *lines, uint64_t number, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

struct slice lines_trim(struct slice text);
