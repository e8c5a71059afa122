/* Finds who watches a key, in time that grows with the matches and not with the watchers. */
#pragma once

#include "base/arena.h"
#include "base/containers.h"

/* Embedded in whatever watches. */
struct prefix_watcher {
    struct prefix_node *node;
    LIST_ENTRY(prefix_watcher) link;
};

LIST_HEAD(prefix_watchers, prefix_watcher);

/* Zero is an empty one. It holds no memory once all watchers are removed. */
struct prefix_index {
    RB_HEAD(prefix_tree, prefix_node) tree;
};

void prefix_index_add(struct prefix_index *index, struct prefix_watcher *watcher,
                      struct slice prefix);
void prefix_index_remove(struct prefix_index *index, struct prefix_watcher *watcher);

struct prefix_hit {
    size_t key_number;
    struct prefix_hit *next;
};

/* The keys, in their order, that start with one prefix. */
struct prefix_match {
    const struct prefix_watchers *watchers; /* Until one of them is removed. */
    struct prefix_hit *hits;
    struct prefix_match *next;
};

/* One match, in `arena`, for each watched prefix that any of the keys has. */
struct prefix_match *prefix_index_match(struct prefix_index *index, const struct slice *keys,
                                        size_t key_count, struct arena *arena);
