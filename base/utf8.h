/* Strict UTF-8: no overlong form, no surrogate, nothing beyond U+10FFFF. Safe on any bytes. */
#pragma once

#include "base/slice.h"

/* The size of the character at the front, or zero if there is no valid one. */
size_t utf8_decode_character(struct slice bytes, uint32_t *code_point);

bool utf8_is_valid(struct slice bytes);

/* False for a control character, and for one that breaks or reorders a line. */
bool utf8_is_printable(uint32_t code_point);
