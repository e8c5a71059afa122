/* Finds a keyspace by one of its selectors. */
#include "groups/routing/directory_parts.h"

#include "base/assert.h"

static struct selector_item *find(const struct directory *directory, struct selector selector)
{
    struct selector_key bytes;
    struct slice key = selector_make_key(selector, &bytes);
    struct selector_item *item = NULL;
    if (key.size > 0) {
        HASH_FIND(hh, directory->selectors, key.data, (unsigned)key.size, item);
    }
    return item;
}

const struct directory_keyspace *directory_select_keyspace(const struct directory *directory,
                                                           struct selector selector)
{
    const struct selector_item *item =
        directory->selectors != NULL ? find(directory, selector) : NULL;
    return item != NULL ? item->keyspace : NULL;
}

uint64_t directory_get_selector_digest(const struct directory *directory)
{
    return directory->selector_digest;
}

void directory_add_selectors(struct directory *directory, const struct keyspace_item *item)
{
    for (size_t i = 0; i < selectors_count(item->selectors); i++) {
        struct selector_key bytes;
        struct selector selector = selectors_get(item->selectors, i);
        struct slice key = selector_make_key(selector, &bytes);
        struct selector_item *added = alloc_zeroed(1, sizeof *added + key.size);
        added->keyspace = &item->keyspace;
        struct slice issuer = slice_from_text(selector.issuer != NULL ? selector.issuer : "");
        added->digest = checksum_hash64(key, checksum_hash64(issuer, item->listing.id));
        slice_copy_to(key, added->key);
        HASH_ADD_KEYPTR(hh, directory->selectors, added->key, (unsigned)key.size, added);
        directory->selector_digest += added->digest;
    }
}

void directory_drop_selectors(struct directory *directory, const struct keyspace_item *item)
{
    for (size_t i = 0; i < selectors_count(item->selectors); i++) {
        struct selector_item *dropped = find(directory, selectors_get(item->selectors, i));
        ASSERT(dropped != NULL && dropped->keyspace == &item->keyspace);
        HASH_DEL(directory->selectors, dropped);
        directory->selector_digest -= dropped->digest;
        free(dropped);
    }
}
