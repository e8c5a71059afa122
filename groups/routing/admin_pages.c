/* Bounds pages, and reads and makes their tokens. */
#include "groups/routing/admin_pages.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "groups/machines/catalog/catalog.h"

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

bool page_refuse_token(struct route_call *call)
{
    route_refuse(call, REASON_INVALID_ARGUMENT,
                 "page_token does not continue this list; start again without it");
    return false;
}

bool page_check_name_token(struct route_call *call, const char *token)
{
    struct status ignored;
    return token[0] == '\0' || catalog_check_group_name(token, &ignored) || page_refuse_token(call);
}

bool page_read_id_token(struct route_call *call, const char *token, uint64_t *id)
{
    size_t digit_count = strspn(token, "0123456789");
    if (token[digit_count] != '\0' || digit_count > MAX_ID_DIGITS) {
        return page_refuse_token(call);
    }
    *id = strtoull(token, NULL, 10);
    return true;
}

char *page_make_id_token(struct route_call *call, uint64_t id)
{
    char token[MAX_ID_DIGITS + 2];
    (void)snprintf(token, sizeof(token), "%" PRIu64, id);
    return arena_string(call->arena, token);
}

bool page_decode_hex(const char *token, struct arena *arena, struct slice *key)
{
    static const char digits[] = "0123456789abcdef";
    size_t size = strspn(token, digits) / 2;
    if (token[2 * size] != '\0' || size > CATALOG_MAX_SPLIT_KEY_BYTES) {
        return false;
    }
    uint8_t *bytes = arena_bytes(arena, size);
    for (size_t i = 0; i < size; i++) {
        bytes[i] = (uint8_t)((strchr(digits, token[2 * i]) - digits) * 16 +
                             (strchr(digits, token[2 * i + 1]) - digits));
    }
    *key = slice_make(bytes, size);
    return true;
}

bool page_read_key_token(struct route_call *call, const char *token, struct slice *key)
{
    return page_decode_hex(token, call->arena, key) || page_refuse_token(call);
}
