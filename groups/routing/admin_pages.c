/* Bounds pages, and reads and makes their tokens. */
#include "groups/routing/admin_pages.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "groups/machines/catalog/catalog.h"

#define TOKEN_PREFIX "p1."
#define DECIMAL_DIGITS "0123456789"

enum {
    MAX_PAGE_ITEMS = 1000,
    MAX_PAGE_BYTES = LIMIT_REPLY_BYTES - 64 * KIB, /* Of items; the rest is for what frames them. */
    MAX_ID_DIGITS = 19,
};

size_t page_limit_items(uint32_t page_size)
{
    return page_size == 0 ? MAX_PAGE_ITEMS : MIN(page_size, MAX_PAGE_ITEMS);
}

bool page_has_room(const ProtobufCMessage *item, size_t *used_bytes)
{
    *used_bytes += protobuf_c_message_get_packed_size(item);
    return *used_bytes <= MAX_PAGE_BYTES;
}

static bool refuse_token(struct route_call *call)
{
    route_refuse(call, REASON_INVALID_ARGUMENT,
                 "page_token does not continue this list; start again without it");
    return false;
}

bool page_read_token(struct route_call *call, const char *token, const char **place)
{
    *place = "";
    if (token[0] == '\0') {
        return true;
    }
    if (strncmp(token, TOKEN_PREFIX, strlen(TOKEN_PREFIX)) == 0) {
        *place = token + strlen(TOKEN_PREFIX);
        return **place != '\0' || refuse_token(call);
    }
    size_t digit_count = token[0] == TOKEN_PREFIX[0] ? strspn(token + 1, DECIMAL_DIGITS) : 0;
    if (digit_count == 0 || token[1 + digit_count] != '.') {
        return refuse_token(call);
    }
    route_refuse(call, REASON_VERSION_UNSUPPORTED,
                 "the page token is from a later release, or damaged; use an upgraded node");
    return false;
}

char *page_make_token(struct route_call *call, const char *place)
{
    size_t size = sizeof TOKEN_PREFIX + strlen(place);
    char *token = arena_bytes(call->arena, size);
    (void)snprintf(token, size, "%s%s", place[0] != '\0' ? TOKEN_PREFIX : "", place);
    return token;
}

bool page_check_name(struct route_call *call, const char *place)
{
    struct status ignored;
    return place[0] == '\0' || catalog_check_group_name(place, &ignored) || refuse_token(call);
}

bool page_read_name_token(struct route_call *call, const char *token, const char **name)
{
    return page_read_token(call, token, name) && page_check_name(call, *name);
}

bool page_read_id(struct route_call *call, const char *place, uint64_t *id)
{
    size_t digit_count = strspn(place, DECIMAL_DIGITS);
    if (place[digit_count] != '\0' || digit_count > MAX_ID_DIGITS) {
        return refuse_token(call);
    }
    *id = strtoull(place, NULL, 10);
    return true;
}

bool page_read_id_token(struct route_call *call, const char *token, uint64_t *id)
{
    const char *place = NULL;
    return page_read_token(call, token, &place) && page_read_id(call, place, id);
}

char *page_make_id_token(struct route_call *call, uint64_t id)
{
    char place[MAX_ID_DIGITS + 2];
    (void)snprintf(place, sizeof(place), "%" PRIu64, id);
    return page_make_token(call, place);
}

bool page_decode_hex(const char *hex, struct arena *arena, struct slice *key)
{
    static const char digits[] = "0123456789abcdef";
    size_t size = strspn(hex, digits) / 2;
    if (hex[2 * size] != '\0' || size > CATALOG_MAX_SPLIT_KEY_BYTES) {
        return false;
    }
    uint8_t *bytes = arena_bytes(arena, size);
    for (size_t i = 0; i < size; i++) {
        bytes[i] = (uint8_t)((strchr(digits, hex[2 * i]) - digits) * 16 +
                             (strchr(digits, hex[2 * i + 1]) - digits));
    }
    *key = slice_make(bytes, size);
    return true;
}

bool page_read_key_token(struct route_call *call, const char *token, struct slice *key)
{
    const char *place = NULL;
    return page_read_token(call, token, &place) &&
           (page_decode_hex(place, call->arena, key) || refuse_token(call));
}
