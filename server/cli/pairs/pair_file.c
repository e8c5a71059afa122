/* Picks the format. */
#include "server/cli/pairs/pair_file.h"

#include <strings.h>

#include "server/cli/pairs/csv_format.h"
#include "server/cli/pairs/jsonl.h"

enum pair_format pair_format_from_path(const char *path)
{
    const char *ending = strrchr(path, '.');
    if (ending == NULL) {
        return PAIR_FORMAT_AUTO;
    }
    if (strcasecmp(ending, ".jsonl") == 0 || strcasecmp(ending, ".ndjson") == 0) {
        return PAIR_FORMAT_JSONL;
    }
    return strcasecmp(ending, ".csv") == 0 ? PAIR_FORMAT_CSV : PAIR_FORMAT_AUTO;
}

bool pair_reader_take(struct pair_reader *reader, struct pair *pair)
{
    struct parsing *parsing = &reader->parsing;
    arena_reset(&parsing->arena);
    if (reader->format == PAIR_FORMAT_AUTO) {
        struct slice line;
        if (!lines_take_filled(&parsing->lines, &line) || line.size == 0) {
            return false;
        }
        uint8_t first = lines_trim(line).data[0];
        reader->format = first == '{' || first == '[' ? PAIR_FORMAT_JSONL : PAIR_FORMAT_CSV;
        lines_put_back(&parsing->lines, line);
    }
    if (reader->format == PAIR_FORMAT_JSONL) {
        return jsonl_take_pair(parsing, pair);
    }
    if (reader->csv == NULL) {
        reader->csv = csv_reader_create(parsing);
    }
    return csv_reader_take_pair(reader->csv, pair);
}

void pair_reader_close(struct pair_reader *reader)
{
    csv_reader_destroy(reader->csv);
    buffer_free(&reader->parsing.lines.buffer);
    buffer_free(&reader->parsing.remark);
    arena_free(&reader->parsing.arena);
}

void pair_write_start(enum pair_format format, FILE *out)
{
    if (format == PAIR_FORMAT_CSV) {
        csv_write_header(out);
    }
}

void pair_write(enum pair_format format, const struct pair *pair, FILE *out)
{
    if (format == PAIR_FORMAT_CSV) {
        csv_write_pair(pair, out);
    } else {
        jsonl_write_pair(pair, out);
    }
}
