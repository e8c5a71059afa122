/* Numbers, durations and sizes as people write them. A parser takes the whole text or nothing, and
 * refuses signs, spaces, overflow and a fraction finer than its result. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Returned by value, so that `quantity_format_size(n).text` can be an argument of printf. */
struct quantity_text {
    char text[32];
};

/* Decimal digits only. */
bool quantity_parse_unsigned(const char *text, uint64_t *value);

/* `250ms`, `1.5s`, `5m`, `1h30m`, `7d`. Only `0` needs no unit. */
bool quantity_parse_duration(const char *text, uint64_t *duration_ms);

/* `4096`, `100B`, `1.5KiB`, `512MiB`, up to TiB; `kB` to `TB` are powers of 1000. Any case. */
bool quantity_parse_size(const char *text, uint64_t *bytes);

/* Both are exact: parsing the text gives the number back. */
struct quantity_text quantity_format_duration(uint64_t duration_ms);
struct quantity_text quantity_format_size(uint64_t bytes);
