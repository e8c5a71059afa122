/* Reads and writes a stream of pairs in either format. */
#pragma once

#include "server/cli/pairs/parsing.h"

/* PAIR_FORMAT_AUTO if the ending says nothing. */
enum pair_format pair_format_from_path(const char *path);

/* Fill in the format, and of `parsing` the lines and `ignores_unknown`. */
struct pair_reader {
    enum pair_format format; /* With PAIR_FORMAT_AUTO, the first line decides. */
    struct parsing parsing;
    struct csv_reader *csv;
};

/* Returns false at the end too, where it sets no failure. The pair lasts until the next call. Its
 * sizes are not checked. */
bool pair_reader_take(struct pair_reader *reader, struct pair *pair);

/* Leaves the stream open. */
void pair_reader_close(struct pair_reader *reader);

/* PAIR_FORMAT_AUTO writes JSON Lines. Errors show in ferror(). */
void pair_write_start(enum pair_format format, FILE *out);
void pair_write(enum pair_format format, const struct pair *pair, FILE *out);
