/* Decodes one character at a time. */
#include "base/utf8.h"

size_t utf8_decode_character(struct slice bytes, uint32_t *code_point)
{
    static const uint32_t lowest_of_size[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    if (bytes.size == 0) {
        return 0;
    }
    uint8_t lead = bytes.data[0];
    if (lead < 0x80) {
        *code_point = lead;
        return 1;
    }
    size_t size = (size_t)2 + (lead >= 0xe0) + (lead >= 0xf0);
    if (lead < 0xc0 || lead >= 0xf8 || size > bytes.size) {
        return 0;
    }
    uint32_t value = lead & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((bytes.data[i] & 0xc0) != 0x80) {
            return 0;
        }
        value = value << 6 | (bytes.data[i] & 0x3fU);
    }
    *code_point = value;
    bool is_surrogate = value >= 0xd800 && value <= 0xdfff;
    return value < lowest_of_size[size] || value > 0x10ffff || is_surrogate ? 0 : size;
}

bool utf8_is_valid(struct slice bytes)
{
    while (bytes.size > 0) {
        uint32_t code_point = 0;
        size_t size = utf8_decode_character(bytes, &code_point);
        if (size == 0) {
            return false;
        }
        bytes = slice_skip(bytes, size);
    }
    return true;
}

bool utf8_is_printable(uint32_t code_point)
{
    bool is_control = code_point < 0x20 || (code_point >= 0x7f && code_point < 0xa0);
    bool breaks_or_reorders_line = (code_point >= 0x2028 && code_point <= 0x202e) ||
                                   (code_point >= 0x2066 && code_point <= 0x2069);
    return !is_control && !breaks_or_reorders_line;
}
