/* Parses and checks lists of addresses and of pins. */
#include "server/config/join_list.h"

#include <openssl/crypto.h>
#include <openssl/err.h>

#include "server/config/address.h"
#include "server/config/word_list.h"

bool join_list_parse_addresses(const char *text, struct arena *arena, struct join_list *list,
                               struct refusal *refusal)
{
    struct word_list items;
    if (!word_list_split(text, "HOST:PORT", arena, &items, refusal)) {
        return false;
    }
    list->addresses = ARENA_ARRAY(arena, const char *, items.count);
    list->address_count = items.count;
    for (size_t i = 0; i < items.count; i++) {
        const char *item = items.words[i];
        struct rpc_address address;
        if (strchr(item, '=') != NULL) {
            return refuse(refusal, EXIT_CODE_CONFIGURATION,
                          "'%.300s' is not HOST:PORT: leave the member's name out", item);
        }
        if (!address_parse(item, &address, refusal)) {
            return false;
        }
        if (address_is_wildcard(&address)) {
            return refuse(refusal, EXIT_CODE_CONFIGURATION,
                          "no member can be reached at '%s': give its host name or address", item);
        }
        list->addresses[i] = address_format(&address, arena);
    }
    return true;
}

bool join_list_parse_pins(const char *text, struct arena *arena, struct join_list *list,
                          struct refusal *refusal)
{
    struct word_list items;
    if (!word_list_split(text, "PIN", arena, &items, refusal)) {
        return false;
    }
    list->pins = ARENA_ARRAY(arena, struct pin, items.count);
    list->pin_count = items.count;
    for (size_t i = 0; i < items.count; i++) {
        size_t size = 0;
        if (!OPENSSL_hexstr2buf_ex(list->pins[i].bytes, PIN_BYTES, &size, items.words[i], ':') ||
            size != PIN_BYTES) {
            ERR_clear_error();
            /* The text is not shown, since it may be the secret, pasted in the wrong place. */
            return refuse(refusal, EXIT_CODE_CONFIGURATION,
                          "item %zu is not a pin of %d hex digits, as `flotilla node list` shows",
                          i + 1, 2 * PIN_BYTES);
        }
    }
    return true;
}
