/* UTF-8, percent escapes, base64 and timeouts, in the variants that gRPC uses. */
#include "rpc/wire/text.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/macros.h"
#include "base/utf8.h"

enum { MAX_DIGITS = 8, MAX_NUMBER = 99999999 };

static const char base64_digits[] =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

/* The size of the first character, or 0 if it is NUL or not valid. */
static size_t measure_character(struct slice text)
{
    uint32_t code_point = text.data[0];
    size_t size = isascii(text.data[0]) ? 1 : utf8_decode_character(text, &code_point);
    return code_point != 0 ? size : 0;
}

/* How much of its start is whole and valid characters. */
static size_t measure_valid_run(struct slice text)
{
    size_t run = 0;
    for (size_t size = 1; size > 0 && run < text.size; run += size) {
        size = measure_character(slice_skip(text, run));
    }
    return run;
}

bool rpc_text_is_valid(struct slice text)
{
    return measure_valid_run(text) == text.size;
}

void rpc_text_append_repaired(struct buffer *out, struct slice text, size_t max_bytes)
{
    while (text.size > 0) {
        size_t size = measure_valid_run(slice_make(text.data, MIN(text.size, max_bytes)));
        size = size > 0 ? size : measure_character(text);
        struct slice piece = size > 0 ? slice_make(text.data, size) : TEXT("\xef\xbf\xbd");
        if (piece.size > max_bytes) {
            return;
        }
        buffer_append(out, piece);
        max_bytes -= piece.size;
        text = slice_skip(text, MAX(size, 1));
    }
}

void rpc_text_append_percent_encoded(struct buffer *out, struct slice text)
{
    size_t plain_from = 0;
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = text.data[i];
        bool is_outer_space = byte == ' ' && (i == 0 || i == text.size - 1);
        if (byte < ' ' || byte > '~' || byte == '%' || is_outer_space) {
            buffer_append(out, slice_make(text.data + plain_from, i - plain_from));
            buffer_append_format(out, "%%%02X", byte);
            plain_from = i + 1;
        }
    }
    buffer_append(out, slice_skip(text, plain_from));
}

void rpc_text_append_percent_decoded(struct buffer *out, struct slice text)
{
    size_t plain_from = 0;
    for (size_t i = 0; i < text.size; i++) {
        const uint8_t *at = text.data + i;
        if (at[0] == '%' && i + 2 < text.size && isxdigit(at[1]) && isxdigit(at[2])) {
            char digits[] = {(char)at[1], (char)at[2], '\0'};
            buffer_append(out, slice_make(text.data + plain_from, i - plain_from));
            buffer_append_u8(out, (uint8_t)strtoul(digits, NULL, 16));
            i += 2;
            plain_from = i + 1;
        }
    }
    buffer_append(out, slice_skip(text, plain_from));
}

bool rpc_text_is_binary_key(struct slice key)
{
    struct slice suffix = TEXT("-bin");
    return key.size >= suffix.size && slice_equal(slice_skip(key, key.size - suffix.size), suffix);
}

void rpc_text_append_base64(struct buffer *out, struct slice bytes)
{
    uint32_t bits = 0;
    unsigned bit_count = 0;
    for (size_t i = 0; i < bytes.size; i++) {
        bits = bits << 8 | bytes.data[i];
        for (bit_count += 8; bit_count >= 6; bit_count -= 6) {
            buffer_append_u8(out, (uint8_t)base64_digits[bits >> (bit_count - 6) & 0x3f]);
        }
    }
    if (bit_count > 0) {
        buffer_append_u8(out, (uint8_t)base64_digits[bits << (6 - bit_count) & 0x3f]);
    }
}

bool rpc_text_append_base64_decoded(struct buffer *out, struct slice text)
{
    for (int i = 0; i < 2 && text.size > 0 && text.data[text.size - 1] == '='; i++) {
        text.size--;
    }
    uint32_t bits = 0;
    unsigned bit_count = 0;
    for (size_t i = 0; i < text.size; i++) {
        const char *digit = memchr(base64_digits, text.data[i], sizeof base64_digits - 1);
        if (digit == NULL) {
            return false;
        }
        bits = bits << 6 | (uint32_t)(digit - base64_digits);
        bit_count += 6;
        if (bit_count >= 8) {
            bit_count -= 8;
            buffer_append_u8(out, (uint8_t)(bits >> bit_count));
        }
    }
    return bit_count < 6;
}

bool rpc_text_parse_number(struct slice text, uint64_t *number)
{
    if (text.size == 0 || text.size > MAX_DIGITS) {
        return false;
    }
    *number = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (!isdigit(text.data[i])) {
            return false;
        }
        *number = *number * 10 + (uint64_t)(text.data[i] - '0');
    }
    return true;
}

bool rpc_text_parse_timeout(struct slice text, uint64_t *timeout_ms)
{
    static const struct {
        uint8_t letter;
        uint64_t times;
        uint64_t per;
    } units[] = {{'m', 1, 1},       {'u', 1, 1000},  {'S', 1000, 1},
                 {'n', 1, 1000000}, {'M', 60000, 1}, {'H', 3600000, 1}};
    uint64_t count = 0;
    if (text.size == 0 || !rpc_text_parse_number(slice_make(text.data, text.size - 1), &count)) {
        return false;
    }
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (units[i].letter == text.data[text.size - 1]) {
            *timeout_ms = howmany(count * units[i].times, units[i].per);
            return true;
        }
    }
    return false;
}

struct slice rpc_text_format_timeout(uint64_t timeout_ms, char out[TEXT_TIMEOUT_BYTES])
{
    bool fits = timeout_ms <= MAX_NUMBER;
    uint64_t count = fits ? timeout_ms : MIN(timeout_ms / 1000 + 1, MAX_NUMBER);
    size_t start = TEXT_TIMEOUT_BYTES;
    out[--start] = fits ? 'm' : 'S';
    do {
        out[--start] = (char)('0' + count % 10);
        count /= 10;
    } while (count > 0);
    return slice_make(out + start, TEXT_TIMEOUT_BYTES - start);
}

bool rpc_text_is_grpc_content_type(struct slice text)
{
    struct slice base = TEXT("application/grpc");
    struct slice subtype = TEXT("+proto");
    if (!slice_starts_with(text, base)) {
        return false;
    }
    text = slice_skip(text, base.size);
    if (slice_starts_with(text, subtype)) {
        text = slice_skip(text, subtype.size);
    }
    return text.size == 0 || text.data[0] == ';';
}
