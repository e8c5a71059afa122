/* Refuses any other encoding, since a guess could change stored bytes unseen. */
#include "server/cli/pairs/lines.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>

#include "base/quantity.h"
#include "base/utf8.h"

enum { CHUNK_BYTES = 64 * KIB, DOS_END_OF_FILE = 0x1a };

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static const struct {
    const char *start;
    const char *problem;
} foreign_files[] = {
    {"\xff\xfe", "this is UTF-16; save it as UTF-8, or pipe it through `iconv -f UTF-16 -t UTF-8`"},
    {"\xfe\xff", "this is UTF-16; save it as UTF-8, or pipe it through `iconv -f UTF-16 -t UTF-8`"},
    {"\x1f\x8b", "this is compressed; pipe it through `zcat`"},
    {"\x28\xb5\x2f\xfd", "this is compressed; pipe it through `zstdcat`"},
    {"PK\x03\x04", "this is a workbook or a zip archive; save it as CSV in UTF-8"},
};

bool lines_refuse(struct lines *lines, uint64_t number, const char *format, ...)
{
    char problem[FAILURE_MESSAGE_BYTES];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(problem, sizeof problem, format, values);
    va_end(values);
    return failure_set(lines->failure, "INVALID_ARGUMENT", "%s line %" PRIu64 ": %s", lines->name,
                       number, problem);
}

static bool read_more(struct lines *lines)
{
    struct buffer *buffer = &lines->buffer;
    buffer_drop_front(buffer, lines->start);
    lines->start = 0;
    buffer_reserve(buffer, CHUNK_BYTES);
    size_t size = fread(buffer->data + buffer->size, 1, CHUNK_BYTES, lines->stream);
    if (ferror(lines->stream)) {
        return failure_set(lines->failure, "IO_ERROR", "cannot read %s: %m", lines->name);
    }
    buffer->size += size;
    lines->is_at_end = size < CHUNK_BYTES;
    if (lines->is_at_end && buffer->size > 0 && buffer->data[buffer->size - 1] == DOS_END_OF_FILE) {
        buffer->size--;
    }
    return true;
}

static bool check_text(struct lines *lines, struct slice line)
{
    for (size_t i = 0; lines->number == 1 && i < COUNT_OF(foreign_files); i++) {
        if (slice_starts_with(line, slice_from_text(foreign_files[i].start))) {
            return lines_refuse(lines, 1, "%s", foreign_files[i].problem);
        }
    }
    return (utf8_is_valid(line) && memchr(line.data, 0, line.size) == NULL) ||
           lines_refuse(lines, lines->number,
                        "this is not UTF-8 text; save it as UTF-8, and give other bytes in base64");
}

bool lines_take(struct lines *lines, struct slice *line)
{
    size_t size = 0;
    struct slice rest;
    for (;;) {
        rest = slice_skip(buffer_slice(&lines->buffer), lines->start);
        while (size < rest.size && rest.data[size] != '\n' && rest.data[size] != '\r') {
            size++;
        }
        if (size > LINES_MAX_BYTES) {
            return lines_refuse(lines, lines->number + 1, "the line is longer than %s",
                                quantity_format_size(LINES_MAX_BYTES).text);
        }
        /* The byte after a CR may belong to this line. */
        if (lines->is_at_end || size + 1 < rest.size) {
            break;
        }
        if (!read_more(lines)) {
            return false;
        }
    }
    size += slice_starts_with(slice_skip(rest, size), slice_from_text("\r\n")) ? 2 : 1;
    *line = slice_make(rest.data, MIN(size, rest.size));
    if (line->size == 0) {
        return true;
    }
    lines->start += line->size;
    lines->taken_bytes += line->size;
    lines->number++;
    return check_text(lines, *line);
}

bool lines_take_filled(struct lines *lines, struct slice *line)
{
    struct slice mark = slice_from_text(BYTE_ORDER_MARK);
    while (lines_take(lines, line)) {
        if (line->size == 0) {
            return true;
        }
        while (slice_starts_with(*line, mark)) {
            *line = slice_skip(*line, mark.size);
        }
        if (lines_trim(*line).size > 0) {
            return true;
        }
    }
    return false;
}

void lines_put_back(struct lines *lines, struct slice line)
{
    lines->start -= line.size;
    lines->taken_bytes -= line.size;
    lines->number -= line.size > 0;
}

struct slice lines_trim(struct slice text)
{
    while (text.size > 0 && isspace(text.data[0])) {
        text = slice_skip(text, 1);
    }
    while (text.size > 0 && isspace(text.data[text.size - 1])) {
        text.size--;
    }
    return text;
}
