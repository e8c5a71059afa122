/* Keeps the distinct prefixes in order. The greatest that is not above a key is either a prefix of
 * that key, or shares with it all that any other could. */
#include "groups/routing/feed/prefix_index.h"

struct prefix_node {
    RB_ENTRY(prefix_node) link;
    struct slice prefix;
    struct prefix_watchers watchers;
    struct prefix_match *match; /* Only while matching. */
    uint8_t bytes[];
};

static int compare_nodes(const struct prefix_node *a, const struct prefix_node *b)
{
    return slice_compare(a->prefix, b->prefix);
}

TREE_GENERATE(prefix_tree, prefix_node, link, compare_nodes)

void prefix_index_add(struct prefix_index *index, struct prefix_watcher *watcher,
                      struct slice prefix)
{
    struct prefix_node *node =
        RB_FIND(prefix_tree, &index->tree, &(struct prefix_node){.prefix = prefix});
    if (node == NULL) {
        node = alloc_zeroed(1, sizeof *node + prefix.size);
        slice_copy_to(prefix, node->bytes);
        node->prefix = slice_make(node->bytes, prefix.size);
        RB_INSERT(prefix_tree, &index->tree, node);
    }
    watcher->node = node;
    LIST_INSERT_HEAD(&node->watchers, watcher, link);
}

void prefix_index_remove(struct prefix_index *index, struct prefix_watcher *watcher)
{
    struct prefix_node *node = watcher->node;
    LIST_REMOVE(watcher, link);
    watcher->node = NULL;
    if (LIST_EMPTY(&node->watchers)) {
        RB_REMOVE(prefix_tree, &index->tree, node);
        free(node);
    }
}

static struct prefix_node *find_floor(const struct prefix_index *index, struct slice key)
{
    struct prefix_node *floor = NULL;
    struct prefix_node *node = RB_ROOT(&index->tree);
    while (node != NULL) {
        if (slice_compare(node->prefix, key) <= 0) {
            floor = node;
            node = RB_RIGHT(node, link);
        } else {
            node = RB_LEFT(node, link);
        }
    }
    return floor;
}

static size_t count_shared_bytes(struct slice a, struct slice b)
{
    size_t count = 0;
    while (count < a.size && count < b.size && a.data[count] == b.data[count]) {
        count++;
    }
    return count;
}

static void add_hit(struct prefix_node *node, size_t key_number, struct prefix_match **matches,
                    struct arena *arena)
{
    if (node->match == NULL) {
        node->match = ARENA_NEW(arena, struct prefix_match);
        node->match->watchers = &node->watchers;
        node->match->next = *matches;
        *matches = node->match;
    }
    struct prefix_hit *hit = ARENA_NEW(arena, struct prefix_hit);
    *hit = (struct prefix_hit){key_number, node->match->hits};
    node->match->hits = hit;
}

struct prefix_match *prefix_index_match(struct prefix_index *index, const struct slice *keys,
                                        size_t key_count, struct arena *arena)
{
    struct prefix_match *matches = NULL;
    /* Backwards, since each hit goes in front of the others. */
    for (size_t i = key_count; i-- > 0;) {
        struct slice rest = keys[i];
        struct prefix_node *node = NULL;
        while ((node = find_floor(index, rest)) != NULL) {
            rest.size = count_shared_bytes(node->prefix, rest);
            if (rest.size < node->prefix.size) {
                continue;
            }
            add_hit(node, i, &matches, arena);
            if (rest.size == 0) {
                break;
            }
            rest.size--;
        }
    }
    for (const struct prefix_match *match = matches; match != NULL; match = match->next) {
        LIST_FIRST(match->watchers)->node->match = NULL;
    }
    return matches;
}
