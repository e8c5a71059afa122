/* The header is the first line that names a key and a value under some separator. It also settles
 * whether spaces around cells are data. libcsv is then fed a line at a time, until a row is whole.
 */
#include <csv.h>
#include <inttypes.h>

#include "base/alloc.h"
#include "base/assert.h"
#include "server/cli/pairs/csv_format.h"

enum { MAX_COLUMNS = 256, MAX_TITLE_LINES = 32, GROWTH_BYTES = 64 * KIB, NO_PLACE = MAX_COLUMNS };

enum column { KEY, VALUE, TTL, KEY_ENCODING, VALUE_ENCODING, COLUMN_COUNT };

static const char *const column_names[COLUMN_COUNT] = {PAIR_KEY, PAIR_VALUE, PAIR_TTL,
                                                       CSV_KEY_ENCODING, CSV_VALUE_ENCODING};

struct row {
    struct slice cells[MAX_COLUMNS];
    size_t count;
    bool is_too_wide;
    bool is_whole;
    bool lacks_line_end;
};

struct csv_reader {
    struct parsing *parsing;
    struct csv_parser parser;
    struct row row;
    uint64_t header_line; /* Zero until it is found. */
    size_t places[COLUMN_COUNT];
    bool is_named[MAX_COLUMNS];
    size_t known_count;
    size_t width; /* Up to the last column that has a name. */
    bool has_remarked_on_spaces;
};

/* ---- Rows ---- */

static void take_cell(void *data, size_t size, void *context)
{
    struct csv_reader *reader = context;
    struct row *row = &reader->row;
    if (row->count < MAX_COLUMNS) {
        row->cells[row->count++] = arena_copy(&reader->parsing->arena, slice_make(data, size));
    } else {
        row->is_too_wide |= size > 0;
    }
}

static void end_row(int last_character, void *context)
{
    struct row *row = &((struct csv_reader *)context)->row;
    row->is_whole = true;
    row->lacks_line_end = last_character == -1;
}

static int is_never_space(unsigned char character)
{
    (void)character;
    return 0;
}

static void restart_parser(struct csv_reader *reader, char separator, bool drops_spaces)
{
    csv_free(&reader->parser);
    int result = csv_init(&reader->parser, CSV_STRICT | CSV_STRICT_FINI);
    ASSERT(result == 0);
    csv_set_blk_size(&reader->parser, GROWTH_BYTES);
    csv_set_delim(&reader->parser, (unsigned char)separator);
    csv_set_space_func(&reader->parser, drops_spaces ? NULL : is_never_space);
}

static void start_row(struct csv_reader *reader)
{
    struct row *row = &reader->row;
    arena_reset(&reader->parsing->arena);
    reader->parsing->pair_line = reader->parsing->lines.number;
    row->count = 0;
    row->is_too_wide = row->is_whole = false;
}

static bool feed(struct csv_reader *reader, struct slice line)
{
    return csv_parse(&reader->parser, line.data, line.size, take_cell, end_row, reader) ==
           line.size;
}

static bool finish(struct csv_reader *reader)
{
    return csv_fini(&reader->parser, take_cell, end_row, reader) == 0;
}

static struct slice get_cell(const struct csv_reader *reader, size_t place)
{
    return place < reader->row.count ? reader->row.cells[place] : SLICE_EMPTY;
}

static bool holds_only_separators(struct csv_reader *reader, struct slice line)
{
    for (size_t i = 0; i < line.size; i++) {
        if (line.data[i] != csv_get_delim(&reader->parser) && line.data[i] > ' ') {
            return false;
        }
    }
    return true;
}

/* Returns false at the end too. A row without content has no cells. */
static bool take_row(struct csv_reader *reader)
{
    struct parsing *parsing = reader->parsing;
    struct slice line;
    if (!lines_take_filled(&parsing->lines, &line) || line.size == 0) {
        return false;
    }
    start_row(reader);
    if (holds_only_separators(reader, line)) {
        return true;
    }
    for (size_t row_bytes = 0; !reader->row.is_whole;) {
        row_bytes += line.size;
        if (row_bytes > LINES_MAX_BYTES || (line.size == 0 && !finish(reader))) {
            return PARSING_REFUSE(parsing, "a quote is not closed");
        }
        if (line.size > 0 && !feed(reader, line)) {
            return PARSING_REFUSE(parsing, "a quote is out of place or not closed; a cell with "
                                           "quotes goes in quotes, with each inner one doubled");
        }
        ASSERT(line.size > 0 || reader->row.is_whole);
        if (!reader->row.is_whole && !lines_take(&parsing->lines, &line)) {
            return false;
        }
    }
    size_t size = 0;
    for (size_t place = 0; place < reader->row.count; place++) {
        size += reader->row.cells[place].size;
    }
    if (size == 0 && !reader->row.is_too_wide) {
        reader->row.count = 0;
    }
    return true;
}

/* ---- The header ---- */

static size_t find_name(const struct row *row, enum column column)
{
    for (size_t place = 0; place < row->count; place++) {
        if (parsing_is_name(row->cells[place], column_names[column])) {
            return place;
        }
    }
    return NO_PLACE;
}

static bool try_as_header(struct csv_reader *reader, struct slice line, char separator,
                          bool drops_spaces)
{
    restart_parser(reader, separator, drops_spaces);
    start_row(reader);
    const struct row *row = &reader->row;
    if (!feed(reader, line) || !finish(reader)) {
        return false;
    }
    for (size_t place = 0; !drops_spaces && place < row->count; place++) {
        if (lines_trim(row->cells[place]).size < row->cells[place].size) {
            return false;
        }
    }
    return find_name(row, KEY) != NO_PLACE && find_name(row, VALUE) != NO_PLACE;
}

static bool recognize_header(struct csv_reader *reader, struct slice line, bool *drops_spaces)
{
    for (const char *separator = ",;\t|"; *separator != '\0'; separator++) {
        *drops_spaces = !try_as_header(reader, line, *separator, false);
        if (!*drops_spaces || try_as_header(reader, line, *separator, true)) {
            return true;
        }
    }
    return false;
}

static bool adopt_header(struct csv_reader *reader)
{
    const struct row *row = &reader->row;
    if (row->is_too_wide) {
        return PARSING_REFUSE(reader->parsing, "there are more than %d columns", MAX_COLUMNS);
    }
    for (enum column column = KEY; column < COLUMN_COUNT; column++) {
        reader->places[column] = find_name(row, column);
    }
    for (size_t place = 0; place < row->count; place++) {
        struct slice name = lines_trim(row->cells[place]);
        if (name.size == 0) {
            continue;
        }
        enum column column = KEY;
        while (column < COLUMN_COUNT && !parsing_is_name(name, column_names[column])) {
            column++;
        }
        if (column == COLUMN_COUNT && !parsing_pass_unknown(reader->parsing, "column", name)) {
            return false;
        }
        if (column < COLUMN_COUNT && reader->places[column] != place) {
            return PARSING_REFUSE(reader->parsing, "the column '%s' is there twice",
                                  column_names[column]);
        }
        reader->is_named[place] = true;
        reader->known_count += column < COLUMN_COUNT;
        reader->width = place + 1;
    }
    reader->header_line = reader->parsing->pair_line;
    return true;
}

/* Returns false for an empty file too. */
static bool find_header(struct csv_reader *reader)
{
    struct parsing *parsing = reader->parsing;
    uint64_t first_line = 0;
    for (size_t title_count = 0; title_count <= MAX_TITLE_LINES; title_count++) {
        struct slice line;
        if (!lines_take_filled(&parsing->lines, &line)) {
            return false;
        }
        if (line.size == 0) {
            break;
        }
        first_line = first_line > 0 ? first_line : parsing->lines.number;
        bool drops_spaces;
        if (recognize_header(reader, line, &drops_spaces)) {
            if (title_count > 0 || drops_spaces) {
                buffer_append_format(
                    &parsing->remark, "the header is on line %" PRIu64 "%s%s", parsing->pair_line,
                    title_count > 0 ? "; what is above it is left out" : "",
                    drops_spaces ? "; it is padded, so spaces around unquoted cells are dropped"
                                 : "");
            }
            return adopt_header(reader);
        }
    }
    return first_line > 0 &&
           lines_refuse(&parsing->lines, first_line,
                        "there is no header that names the columns " PAIR_KEY " and " PAIR_VALUE
                        "; add or change one, as in `" PAIR_KEY "," PAIR_VALUE "`");
}

/* ---- Pairs ---- */

static bool repeats_header(const struct csv_reader *reader)
{
    for (enum column column = KEY; column < COLUMN_COUNT; column++) {
        size_t place = reader->places[column];
        if (place != NO_PLACE && !parsing_is_name(get_cell(reader, place), column_names[column])) {
            return false;
        }
    }
    return true;
}

static bool check_shape(struct csv_reader *reader)
{
    struct parsing *parsing = reader->parsing;
    const struct row *row = &reader->row;
    size_t needed = MAX(reader->places[KEY], reader->places[VALUE]) + 1;
    if (row->count < needed || (row->count < reader->width && row->lacks_line_end)) {
        return PARSING_REFUSE(parsing, "the row has %zu of the header's %zu cells%s", row->count,
                              reader->width, row->lacks_line_end ? "; is the file cut short?" : "");
    }
    bool is_too_wide = row->is_too_wide;
    for (size_t place = 0; place < row->count; place++) {
        if (reader->is_named[place] || lines_trim(row->cells[place]).size == 0) {
            continue;
        }
        if (place < reader->width && !parsing->ignores_unknown) {
            return PARSING_REFUSE(
                parsing, "column %zu has no name; leave it out with --ignore-unknown", place + 1);
        }
        is_too_wide |= place >= reader->width;
    }
    return !is_too_wide || PARSING_REFUSE(parsing, "the row has more cells than the header; a cell "
                                                   "that holds the separator goes in quotes");
}

static bool decode_cell(struct csv_reader *reader, enum column column, enum column encoding_column,
                        struct slice *bytes)
{
    struct slice encoding = get_cell(reader, reader->places[encoding_column]);
    *bytes = get_cell(reader, reader->places[column]);
    if (parsing_is_name(encoding, "")) {
        return true;
    }
    /* A spreadsheet may have taken the apostrophe off already. */
    *bytes = slice_skip(*bytes, slice_starts_with(*bytes, slice_from_text("'")));
    if (parsing_is_name(encoding, CSV_BASE64)) {
        return parsing_decode_base64(reader->parsing, column_names[column], bytes);
    }
    return parsing_is_name(encoding, CSV_APOSTROPHE) ||
           PARSING_REFUSE(reader->parsing, "%s must be empty, " CSV_APOSTROPHE " or " CSV_BASE64,
                          column_names[encoding_column]);
}

static bool is_padded(const struct csv_reader *reader, enum column column)
{
    struct slice cell = get_cell(reader, reader->places[column]);
    return lines_trim(cell).size < cell.size;
}

static void remark_on_spaces(struct csv_reader *reader)
{
    struct parsing *parsing = reader->parsing;
    if (!reader->has_remarked_on_spaces && (is_padded(reader, KEY) || is_padded(reader, VALUE))) {
        buffer_append_format(&parsing->remark,
                             "%sspaces around a key or a value are kept, first on line %" PRIu64,
                             parsing->remark.size > 0 ? "; " : "", parsing->pair_line);
        reader->has_remarked_on_spaces = true;
    }
}

bool csv_reader_take_pair(struct csv_reader *reader, struct pair *pair)
{
    if (reader->header_line == 0 && !find_header(reader)) {
        return false;
    }
    while (take_row(reader)) {
        if (reader->row.count == 0) {
            continue;
        }
        if (!repeats_header(reader)) {
            remark_on_spaces(reader);
            return check_shape(reader) && decode_cell(reader, KEY, KEY_ENCODING, &pair->key) &&
                   decode_cell(reader, VALUE, VALUE_ENCODING, &pair->value) &&
                   parsing_decode_ttl(reader->parsing, get_cell(reader, reader->places[TTL]),
                                      &pair->ttl_ms);
        }
        /* Joined files repeat it, but only a third column tells that from a pair. */
        if (reader->known_count == 2) {
            return PARSING_REFUSE(reader->parsing,
                                  "this repeats the header; remove it, or if it is data, add the "
                                  "column " PAIR_TTL " to line %" PRIu64,
                                  reader->header_line);
        }
    }
    return false;
}

struct csv_reader *csv_reader_create(struct parsing *parsing)
{
    struct csv_reader *reader = ALLOC(struct csv_reader);
    reader->parsing = parsing;
    return reader;
}

void csv_reader_destroy(struct csv_reader *reader)
{
    if (reader != NULL) {
        csv_free(&reader->parser);
        free(reader);
    }
}
