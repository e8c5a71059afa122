/* Parses and prints quantities in integers, so that nothing is rounded. */
#include "base/quantity.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/macros.h"

struct unit {
    const char *name;
    uint64_t factor;
};

/* digits / scale, where scale is a power of ten. */
struct decimal {
    uint64_t digits;
    uint64_t scale;
};

enum { SECOND_MS = 1000 };

static const struct unit long_durations[] = {{"d", 86400000}, {"h", 3600000}, {"m", 60000}};
static const struct unit short_durations[] = {{"s", SECOND_MS}, {"ms", 1}};
static const struct unit binary_sizes[] = {
    {"TiB", 1ULL << 40}, {"GiB", 1ULL << 30}, {"MiB", 1ULL << 20}, {"KiB", 1ULL << 10}, {"B", 1},
};
static const struct unit decimal_sizes[] = {
    {"TB", 1000000000000}, {"GB", 1000000000}, {"MB", 1000000}, {"kB", 1000}, {"", 1},
};

static const char digit_characters[] = "0123456789";

/* Appends one or more digits to `value`. */
static bool take_digits(const char **text, uint64_t *value)
{
    const char *end = *text + strspn(*text, digit_characters);
    bool valid = end != *text;
    for (; valid && *text != end; (*text)++) {
        valid = !__builtin_mul_overflow(*value, 10, value) &&
                !__builtin_add_overflow(*value, **text - '0', value);
    }
    return valid;
}

static bool take_decimal(const char **text, struct decimal *number)
{
    *number = (struct decimal){.scale = 1};
    if (!take_digits(text, &number->digits)) {
        return false;
    }
    if (**text != '.') {
        return true;
    }
    (*text)++;
    for (size_t places = strspn(*text, digit_characters); places > 0; places--) {
        if (__builtin_mul_overflow(number->scale, 10, &number->scale)) {
            return false;
        }
    }
    return take_digits(text, &number->digits);
}

static bool multiply_exactly(struct decimal number, const struct unit *unit, uint64_t *result)
{
    unsigned __int128 product = (unsigned __int128)number.digits * unit->factor;
    if (product % number.scale != 0 || product / number.scale > UINT64_MAX) {
        return false;
    }
    *result = (uint64_t)(product / number.scale);
    return true;
}

static const struct unit *find_unit(const struct unit *units, size_t count, const char *name,
                                    size_t length,
                                    int (*compare)(const char *, const char *, size_t))
{
    for (size_t i = 0; i < count; i++) {
        if (strlen(units[i].name) == length && compare(units[i].name, name, length) == 0) {
            return &units[i];
        }
    }
    return NULL;
}

bool quantity_parse_unsigned(const char *text, uint64_t *value)
{
    uint64_t parsed = 0;
    if (!take_digits(&text, &parsed) || *text != '\0') {
        return false;
    }
    *value = parsed;
    return true;
}

static bool take_duration_part(const char **text, uint64_t *part_ms)
{
    struct decimal number;
    if (!take_decimal(text, &number)) {
        return false;
    }
    size_t length = strcspn(*text, digit_characters);
    const struct unit *unit =
        find_unit(long_durations, COUNT_OF(long_durations), *text, length, strncmp);
    if (unit == NULL) {
        unit = find_unit(short_durations, COUNT_OF(short_durations), *text, length, strncmp);
    }
    *text += length;
    return unit != NULL && multiply_exactly(number, unit, part_ms);
}

bool quantity_parse_duration(const char *text, uint64_t *duration_ms)
{
    uint64_t total_ms = 0;
    if (strcmp(text, "0") != 0) {
        do {
            uint64_t part_ms = 0;
            if (!take_duration_part(&text, &part_ms) ||
                __builtin_add_overflow(total_ms, part_ms, &total_ms)) {
                return false;
            }
        } while (*text != '\0');
    }
    *duration_ms = total_ms;
    return true;
}

bool quantity_parse_size(const char *text, uint64_t *bytes)
{
    struct decimal number;
    if (!take_decimal(&text, &number)) {
        return false;
    }
    const struct unit *unit =
        find_unit(binary_sizes, COUNT_OF(binary_sizes), text, strlen(text), strncasecmp);
    if (unit == NULL) {
        unit = find_unit(decimal_sizes, COUNT_OF(decimal_sizes), text, strlen(text), strncasecmp);
    }
    return unit != NULL && multiply_exactly(number, unit, bytes);
}

static void append_part(struct quantity_text *out, uint64_t count, const char *suffix)
{
    size_t used = strlen(out->text);
    (void)snprintf(out->text + used, sizeof out->text - used, "%" PRIu64 "%s", count, suffix);
}

static void append_seconds(struct quantity_text *out, uint64_t duration_ms)
{
    append_part(out, duration_ms / SECOND_MS, duration_ms % SECOND_MS == 0 ? "s" : ".");
    uint64_t rest_ms = duration_ms % SECOND_MS;
    for (uint64_t place = SECOND_MS / 10; rest_ms != 0; place /= 10) {
        append_part(out, rest_ms / place, rest_ms % place == 0 ? "s" : "");
        rest_ms %= place;
    }
}

struct quantity_text quantity_format_duration(uint64_t duration_ms)
{
    struct quantity_text out = {0};
    if (duration_ms > 0 && duration_ms < SECOND_MS) {
        append_part(&out, duration_ms, "ms");
        return out;
    }
    for (size_t i = 0; i < COUNT_OF(long_durations); i++) {
        const struct unit *unit = &long_durations[i];
        uint64_t count = duration_ms / unit->factor;
        duration_ms %= unit->factor;
        if (count > 0) {
            append_part(&out, count, unit->name);
        }
    }
    if (duration_ms > 0 || out.text[0] == '\0') {
        append_seconds(&out, duration_ms);
    }
    return out;
}

struct quantity_text quantity_format_size(uint64_t bytes)
{
    size_t unit = COUNT_OF(binary_sizes) - 1;
    for (; unit > 0 && bytes != 0 && bytes % KIB == 0; unit--) {
        bytes /= KIB;
    }
    struct quantity_text out = {0};
    append_part(&out, bytes, binary_sizes[unit].name);
    return out;
}
