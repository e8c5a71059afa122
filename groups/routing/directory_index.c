/* Hash tables for the look-ups of every request, and a tree for the lists. */
#include "groups/routing/directory_index.h"

#include "base/assert.h"

static int compare_names(const struct listing *a, const struct listing *b)
{
    return strcmp(a->name, b->name);
}

TREE_GENERATE(listing_tree, listing, order_link, compare_names)

struct listing *listing_index_get(const struct listing_index *index, uint64_t id)
{
    struct listing *listing = NULL;
    HASH_FIND_U64(index->by_id, &id, listing);
    return listing;
}

struct listing *listing_index_find(const struct listing_index *index, const char *name)
{
    struct listing *listing = NULL;
    unsigned size = (unsigned)strlen(name);
    HASH_FIND(name_handle, index->by_name, name, size, listing);
    return listing;
}

struct listing *listing_index_next(const struct listing_index *index, const char *name)
{
    struct listing_tree tree = index->in_order;
    struct listing *listing = RB_NFIND(listing_tree, &tree, &(struct listing){.name = name});
    if (listing != NULL && strcmp(listing->name, name) == 0) {
        return RB_NEXT(listing_tree, &tree, listing);
    }
    return listing;
}

void listing_index_add(struct listing_index *index, struct listing *listing)
{
    const struct listing *namesake = RB_INSERT(listing_tree, &index->in_order, listing);
    ASSERT(namesake == NULL);
    HASH_ADD_U64(index->by_id, id, listing);
    unsigned size = (unsigned)strlen(listing->name);
    HASH_ADD_KEYPTR(name_handle, index->by_name, listing->name, size, listing);
}

struct listing *listing_index_take(struct listing_index *index, uint64_t id)
{
    struct listing *listing = listing_index_get(index, id);
    if (listing != NULL) {
        RB_REMOVE(listing_tree, &index->in_order, listing);
        HASH_DEL(index->by_id, listing);
        HASH_DELETE(name_handle, index->by_name, listing);
    }
    return listing;
}
