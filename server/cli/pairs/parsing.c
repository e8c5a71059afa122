/* Errors name fields, but never show what they hold. */
#include "server/cli/pairs/parsing.h"

#include <inttypes.h>
#include <strings.h>

#include "base/quantity.h"
#include "groups/machines/kv/kv_command.h"
#include "server/text/text.h"

enum { SHOWN_NAME_BYTES = 64 };

static char *copy_trimmed(struct slice text, struct arena *arena)
{
    text = lines_trim(text);
    char *copy = arena_zeroed(arena, text.size + 1, 1);
    slice_copy_to(text, copy);
    return copy;
}

bool parsing_is_name(struct slice text, const char *name)
{
    text = lines_trim(text);
    return text.size == strlen(name) &&
           (text.size == 0 || strncasecmp((const char *)text.data, name, text.size) == 0);
}

bool parsing_pass_unknown(struct parsing *parsing, const char *what, struct slice name)
{
    return parsing->ignores_unknown ||
           PARSING_REFUSE(parsing,
                          "the %s '%.*s' is not " PAIR_KEY ", " PAIR_VALUE " or " PAIR_TTL
                          "; rename it, or leave it out with --ignore-unknown",
                          what, SHOWN_NAME_BYTES, copy_trimmed(name, &parsing->arena));
}

bool parsing_decode_base64(struct parsing *parsing, const char *field, struct slice *bytes)
{
    return text_decode_base64(lines_trim(*bytes), &parsing->arena, bytes) ||
           PARSING_REFUSE(parsing, "the %s is not valid base64", field);
}

bool parsing_decode_ttl(struct parsing *parsing, struct slice text, uint64_t *ttl_ms)
{
    char *digits = copy_trimmed(text, &parsing->arena);
    /* Data frames write a column of numbers that has gaps in this way. */
    char *point = strchr(digits, '.');
    if (point != NULL && point != digits && strcmp(point, ".0") == 0) {
        *point = '\0';
    }
    *ttl_ms = 0;
    return lines_trim(text).size == 0 ||
           (quantity_parse_unsigned(digits, ttl_ms) && *ttl_ms <= KV_MAX_TTL_MS) ||
           PARSING_REFUSE(parsing,
                          PAIR_TTL " must be milliseconds in plain digits, at most %" PRIu64,
                          KV_MAX_TTL_MS);
}
