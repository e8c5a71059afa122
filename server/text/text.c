/* Escapes and base64. */
#include "server/text/text.h"

#include <limits.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <time.h>

#include "base/assert.h"
#include "base/macros.h"
#include "base/utf8.h"

static void append_escape(struct buffer *out, uint8_t byte)
{
    static const char special[] = "\\\n\r\t";
    static const char letters[] = "\\nrt";
    const char *found = byte != 0 ? strchr(special, byte) : NULL;
    if (found != NULL) {
        buffer_append_format(out, "\\%c", letters[found - special]);
    } else {
        buffer_append_format(out, "\\x%02x", byte);
    }
}

void text_append_escaped(struct buffer *out, struct slice bytes)
{
    while (bytes.size > 0) {
        uint32_t code_point = 0;
        size_t size = utf8_decode_character(bytes, &code_point);
        if (size > 0 && code_point != '\\' && utf8_is_printable(code_point)) {
            buffer_append(out, slice_make(bytes.data, size));
        } else {
            append_escape(out, bytes.data[0]);
            size = 1;
        }
        bytes = slice_skip(bytes, size);
    }
}

char *text_escape(struct slice bytes, struct arena *arena)
{
    struct buffer escaped = {0};
    text_append_escaped(&escaped, bytes);
    buffer_append_u8(&escaped, '\0');
    char *text = arena_string(arena, (const char *)escaped.data);
    buffer_free(&escaped);
    return text;
}

void text_append_base64(struct buffer *out, struct slice bytes)
{
    ASSERT(bytes.size < INT_MAX / 2);
    EVP_EncodeBlock(buffer_extend(out, howmany(bytes.size, 3) * 4 + 1), bytes.data,
                    (int)bytes.size);
    out->size--; /* The NUL. */
}

char *text_encode_base64(struct slice bytes, struct arena *arena)
{
    ASSERT(bytes.size < INT_MAX / 2);
    unsigned char *text = arena_bytes(arena, howmany(bytes.size, 3) * 4 + 1);
    EVP_EncodeBlock(text, bytes.data, (int)bytes.size);
    return (char *)text;
}

bool text_decode_base64(struct slice text, struct arena *arena, struct slice *bytes)
{
    if (text.size % 4 != 0 || text.size >= INT_MAX / 2) {
        return false;
    }
    size_t padding = 0;
    while (padding < MIN(text.size, 2) && text.data[text.size - 1 - padding] == '=') {
        padding++;
    }
    unsigned char *decoded = arena_zeroed(arena, text.size + 1, 1);
    *bytes = slice_make(decoded, text.size / 4 * 3 - padding);
    /* OpenSSL forgives spaces and misplaced padding, so only text that round-trips counts. */
    return text.size == 0 ||
           (EVP_DecodeBlock(decoded, text.data, (int)text.size) >= 0 &&
            slice_equal(slice_from_text(text_encode_base64(*bytes, arena)), text));
}

char *text_encode_hex(struct slice bytes, struct arena *arena)
{
    char *text = arena_zeroed(arena, 2 * bytes.size + 1, 1);
    for (size_t i = 0; i < bytes.size; i++) {
        (void)snprintf(text + 2 * i, 3, "%02x", bytes.data[i]);
    }
    return text;
}

static void replace_all(char *text, char from, char to)
{
    for (char *found = strchr(text, from); found != NULL; found = strchr(found, from)) {
        *found = to;
    }
}

char *text_encode_token(struct slice token, struct arena *arena)
{
    char *word = text_encode_base64(token, arena);
    word[strcspn(word, "=")] = '\0';
    replace_all(word, '+', '-');
    replace_all(word, '/', '_');
    return word;
}

bool text_decode_token(const char *word, struct arena *arena, struct slice *token)
{
    size_t length = strlen(word);
    size_t padded_length = howmany(length, 4) * 4;
    if (length == 0 || strpbrk(word, "+/=") != NULL) {
        return false;
    }
    char *padded = arena_zeroed(arena, padded_length + 1, 1);
    memset(padded, '=', padded_length);
    slice_copy_to(slice_from_text(word), padded);
    replace_all(padded, '-', '+');
    replace_all(padded, '_', '/');
    return text_decode_base64(slice_from_text(padded), arena, token);
}

struct quantity_text text_format_time(uint64_t time_ms)
{
    struct quantity_text formatted = {""};
    time_t seconds = (time_t)(time_ms / 1000);
    struct tm calendar;
    if (gmtime_r(&seconds, &calendar) != NULL) {
        (void)strftime(formatted.text, sizeof formatted.text, "%FT%TZ", &calendar);
    }
    return formatted;
}
