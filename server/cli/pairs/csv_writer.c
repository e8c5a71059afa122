/* Writes one line a pair, so that changed line ends change no value, and no cell that a spreadsheet
 * would run. */
#include <csv.h>
#include <inttypes.h>

#include "base/utf8.h"
#include "server/cli/pairs/csv_format.h"
#include "server/text/text.h"

enum { BYTE_ORDER_MARK = 0xfeff };

static bool is_sign(uint32_t code_point)
{
    /* East Asian editions take the full-width forms too. */
    static const uint32_t signs[] = {'=', '+', '-', '@', 0xff1d, 0xff0b, 0xff0d, 0xff20};
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        if (code_point == signs[i]) {
            return true;
        }
    }
    return false;
}

/* Whether a spreadsheet may drop it from the start of a cell. */
static bool is_padding(uint32_t code_point)
{
    return code_point == ' ' || code_point == '"' || code_point == 0xa0 || code_point == 0x3000;
}

static bool starts_formula(struct slice text)
{
    uint32_t code_point = 0;
    size_t size;
    while ((size = utf8_decode_character(text, &code_point)) > 0 && is_padding(code_point)) {
        text = slice_skip(text, size);
    }
    return size > 0 && is_sign(code_point);
}

static bool needs_base64(struct slice bytes)
{
    while (bytes.size > 0) {
        uint32_t code_point = 0;
        size_t size = utf8_decode_character(bytes, &code_point);
        if (size == 0 || code_point < ' ' || code_point == BYTE_ORDER_MARK) {
            return true;
        }
        bytes = slice_skip(bytes, size);
        /* Where semicolons separate, a spreadsheet starts a cell here in spite of our quotes. */
        if (code_point == ';' && starts_formula(bytes)) {
            return true;
        }
    }
    return false;
}

static bool needs_quotes(const char *text, size_t size)
{
    return size > 0 && (text[0] == ' ' || text[size - 1] == ' ' || strpbrk(text, ",;\"") != NULL);
}

/* Returns the encoding. */
static const char *write_cell(struct slice bytes, FILE *out)
{
    struct arena arena = {0};
    const char *encoding = "";
    if (needs_base64(bytes)) {
        bytes = slice_from_text(text_encode_base64(bytes, &arena));
        encoding = CSV_BASE64;
    }
    /* A spreadsheet may swallow an apostrophe of the data's own, and bare what follows it. */
    bool is_guarded = starts_formula(bytes) || slice_starts_with(bytes, slice_from_text("'"));
    size_t size = is_guarded + bytes.size;
    char *text = arena_zeroed(&arena, size + 1, 1);
    if (is_guarded) {
        text[0] = '\'';
    }
    slice_copy_to(bytes, text + is_guarded);
    if (needs_quotes(text, size)) {
        csv_fwrite(out, text, size);
    } else {
        (void)fputs(text, out);
    }
    (void)fputc(',', out);
    arena_free(&arena);
    return is_guarded && encoding[0] == '\0' ? CSV_APOSTROPHE : encoding;
}

void csv_write_header(FILE *out)
{
    (void)fputs(
        PAIR_KEY "," PAIR_VALUE "," PAIR_TTL "," CSV_KEY_ENCODING "," CSV_VALUE_ENCODING "\n", out);
}

void csv_write_pair(const struct pair *pair, FILE *out)
{
    const char *key_encoding = write_cell(pair->key, out);
    const char *value_encoding = write_cell(pair->value, out);
    if (pair->ttl_ms > 0) {
        (void)fprintf(out, "%" PRIu64, pair->ttl_ms);
    }
    (void)fprintf(out, ",%s,%s\n", key_encoding, value_encoding);
}
