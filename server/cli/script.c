/* A lexer that accepts files as editors save them, and refuses what it would have to guess. */
#include "server/cli/script.h"

#include <ctype.h>
#include <iconv.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/reader.h"
#include "base/utf8.h"

enum { DOS_END_OF_FILE = 0x1a };

static bool starts_with(struct slice text, const char *prefix)
{
    return slice_starts_with(text, slice_from_text(prefix));
}

static bool convert_from_utf16(struct slice *text, struct arena *arena)
{
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1) {
        return false;
    }
    char *in = (char *)text->data;
    size_t in_left = text->size;
    size_t out_left = 2 * text->size;
    char *start = arena_bytes(arena, out_left);
    char *out = start;
    bool converted = iconv(converter, &in, &in_left, &out, &out_left) != (size_t)-1;
    iconv_close(converter);
    *text = slice_make(start, (size_t)(out - start));
    return converted;
}

bool script_open(struct script *script, struct slice text, struct arena *arena,
                 struct status *status)
{
    if ((starts_with(text, "\xff\xfe") || starts_with(text, "\xfe\xff")) &&
        !convert_from_utf16(&text, arena)) {
        return status_fail(status, REASON_INVALID_ARGUMENT,
                           "the input is damaged UTF-16; save it as UTF-8");
    }
    if (text.size > 0 && text.data[text.size - 1] == DOS_END_OF_FILE) {
        text.size--;
    }
    *script = (struct script){.rest = text, .arena = arena};
    return true;
}

static struct slice cut_line(struct script *script)
{
    struct slice rest = script->rest;
    size_t size = 0;
    while (size < rest.size && rest.data[size] != '\n' && rest.data[size] != '\r') {
        size++;
    }
    struct slice line = slice_make(rest.data, size);
    rest = slice_skip(rest, size);
    script->rest = slice_skip(rest, starts_with(rest, "\r\n") ? 2 : rest.size > 0);
    script->line_number++;
    /* Files that were joined have a byte order mark at the start of each. */
    return starts_with(line, "\xef\xbb\xbf") ? slice_skip(line, 3) : line;
}

static bool is_at_word_end(const struct reader *reader)
{
    return reader->rest.size == 0 || isblank(reader->rest.data[0]);
}

static const char *take_escape(struct reader *reader, struct buffer *word)
{
    static const char letters[] = "\\\"nrt";
    static const char meanings[] = "\\\"\n\r\t";
    uint8_t letter = reader_take_u8(reader);
    const char *found = letter != 0 ? strchr(letters, letter) : NULL;
    if (found != NULL) {
        buffer_append_u8(word, (uint8_t)meanings[found - letters]);
        return NULL;
    }
    char digits[3] = {0};
    slice_copy_to(reader_take(reader, 2), digits);
    if (letter != 'x' || !isxdigit((uint8_t)digits[0]) || !isxdigit((uint8_t)digits[1])) {
        return "unknown escape; write \\\\, \\\", \\n, \\r, \\t or \\xNN, or use single quotes";
    }
    buffer_append_u8(word, (uint8_t)strtoul(digits, NULL, 16));
    return NULL;
}

/* The take_ functions return NULL, or what is wrong. */
static const char *take_quoted(struct reader *reader, struct buffer *word)
{
    uint8_t quote = reader_take_u8(reader);
    for (uint8_t byte = reader_take_u8(reader); byte != quote; byte = reader_take_u8(reader)) {
        if (reader->failed) {
            return "a quote is not closed; write a line break as \\n in double quotes";
        }
        if (byte != '\\' || quote != '"') {
            buffer_append_u8(word, byte);
            continue;
        }
        const char *problem = take_escape(reader, word);
        if (problem != NULL) {
            return problem;
        }
    }
    return is_at_word_end(reader) ? NULL : "a closing quote needs a space after it";
}

static const char *take_bare(struct reader *reader, struct buffer *word)
{
    while (!is_at_word_end(reader)) {
        uint32_t code_point = 0;
        size_t size = utf8_decode_character(reader->rest, &code_point);
        if (word->size == 0 && code_point >= 0x2018 && code_point <= 0x201e) {
            return "a word starts with a curly quote; use straight quotes";
        }
        if (code_point < ' ' || code_point == 0xa0 || code_point == 0x202f ||
            code_point == 0x3000 || (code_point >= 0x2000 && code_point <= 0x200b)) {
            return "there is an invisible character or unusual space; remove it or quote the word";
        }
        buffer_append(word, reader_take(reader, size));
    }
    return NULL;
}

static const char *take_words(struct slice text, struct script_line *line, struct arena *arena)
{
    if (!utf8_is_valid(text) || (text.size > 0 && memchr(text.data, 0, text.size) != NULL)) {
        return "this is not UTF-8; save it as UTF-8, and write other bytes as \"\\xNN\"";
    }
    struct reader reader = reader_make(text);
    struct buffer word = {0};
    const char *problem = NULL;
    while (problem == NULL && reader.rest.size > 0 && reader.rest.data[0] != '#') {
        uint8_t first = reader.rest.data[0];
        if (isblank(first)) {
            reader_take_u8(&reader);
        } else if (line->word_count == SCRIPT_MAX_WORDS) {
            problem = "there are too many words; put quotes around a value with spaces";
        } else {
            buffer_clear(&word);
            bool is_quoted = first == '"' || first == '\'';
            problem = is_quoted ? take_quoted(&reader, &word) : take_bare(&reader, &word);
            char *copy = arena_zeroed(arena, word.size + 1, 1);
            slice_copy_to(buffer_slice(&word), copy);
            line->words[line->word_count++] = slice_make(copy, word.size);
        }
    }
    buffer_free(&word);
    return problem;
}

bool script_take_line(struct script *script, struct script_line *line, struct status *status)
{
    while (script->rest.size > 0) {
        struct slice text = cut_line(script);
        *line = (struct script_line){.number = script->line_number};
        const char *problem = take_words(text, line, script->arena);
        if (problem != NULL) {
            return status_fail(status, REASON_INVALID_ARGUMENT, "line %zu: %s", line->number,
                               problem);
        }
        if (line->word_count > 0) {
            return true;
        }
    }
    return false;
}
