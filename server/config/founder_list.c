/* Parses, checks, sorts and digests the list of founders. */
#include "server/config/founder_list.h"

#include <ctype.h>
#include <openssl/sha.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "server/config/address.h"
#include "server/config/word_list.h"

_Static_assert(STAMP_DIGEST_BYTES == SHA256_DIGEST_LENGTH, "the stamp holds the digest");
_Static_assert((int)STAMP_MAX_NAME_BYTES >= (int)LIMIT_NAME_BYTES, "the stamp holds the name");

bool founder_check_name(const char *name, struct refusal *refusal)
{
    bool valid = isalnum((unsigned char)name[0]) && strlen(name) <= LIMIT_NAME_BYTES;
    for (const char *next = name; *next != '\0'; next++) {
        valid = valid && (isalnum((unsigned char)*next) || strchr("._-", *next) != NULL);
    }
    return valid || refuse(refusal, EXIT_CODE_CONFIGURATION,
                           "'%.140s' is not a name: use up to %d letters, digits, '.', '_' and "
                           "'-', starting with a letter or digit",
                           name, LIMIT_NAME_BYTES);
}

static bool parse_founder(char *item, struct arena *arena, struct listed_founder *founder,
                          struct refusal *refusal)
{
    char *equals = strchr(item, '=');
    if (equals == NULL) {
        return refuse(refusal, EXIT_CODE_CONFIGURATION, "'%.300s' is not NAME=HOST:PORT", item);
    }
    *equals = '\0';
    struct rpc_address address;
    if (!founder_check_name(item, refusal) || !address_parse(equals + 1, &address, refusal)) {
        return false;
    }
    if (address_is_wildcard(&address)) {
        return refuse(refusal, EXIT_CODE_CONFIGURATION,
                      "the others cannot reach %s at '%s': give its host name or address", item,
                      equals + 1);
    }
    *founder = (struct listed_founder){item, address_format(&address, arena)};
    return true;
}

static bool check_last_is_new(const struct founder_list *list, struct refusal *refusal)
{
    const struct listed_founder *last = &list->founders[list->count - 1];
    for (const struct listed_founder *other = list->founders; other < last; other++) {
        if (strcmp(other->name, last->name) == 0) {
            return refuse(refusal, EXIT_CODE_CONFIGURATION, "%s is listed twice", last->name);
        }
        if (strcmp(other->address, last->address) == 0) {
            return refuse(refusal, EXIT_CODE_CONFIGURATION, "%s and %s have the same address, %s",
                          other->name, last->name, last->address);
        }
    }
    return true;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct listed_founder *)a)->name,
                  ((const struct listed_founder *)b)->name);
}

static void compute_digest(struct founder_list *list)
{
    struct buffer bytes = {0};
    for (size_t i = 0; i < list->count; i++) {
        buffer_append_sized(&bytes, slice_from_text(list->founders[i].name));
        buffer_append_sized(&bytes, slice_from_text(list->founders[i].address));
    }
    SHA256(bytes.data, bytes.size, list->digest);
    buffer_free(&bytes);
}

bool founder_list_parse(const char *text, struct arena *arena, struct founder_list *list,
                        struct refusal *refusal)
{
    struct word_list items;
    if (!word_list_split(text, "NAME=HOST:PORT", arena, &items, refusal)) {
        return false;
    }
    *list =
        (struct founder_list){.founders = ARENA_ARRAY(arena, struct listed_founder, items.count)};
    for (size_t i = 0; i < items.count; i++) {
        if (!parse_founder(items.words[i], arena, &list->founders[list->count++], refusal) ||
            !check_last_is_new(list, refusal)) {
            return false;
        }
    }
    qsort(list->founders, list->count, sizeof *list->founders, compare_names);
    compute_digest(list);
    return true;
}

struct founder_list founder_list_make_single(const char *name, struct arena *arena)
{
    struct founder_list list = {.founders = ARENA_NEW(arena, struct listed_founder), .count = 1};
    list.founders[0] = (struct listed_founder){name, ""};
    return list;
}

size_t founder_list_find(const struct founder_list *list, const char *name)
{
    size_t index = 0;
    while (index < list->count && strcmp(list->founders[index].name, name) != 0) {
        index++;
    }
    return index;
}
