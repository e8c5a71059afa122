/* Finds the directory's groups or keyspaces by id and by name, and lists them in order of name. */
#pragma once

#include <stdint.h>

#include "base/containers.h"

/* The part of a group or keyspace by which an index finds it. */
struct listing {
    uint64_t id;
    const char *name;
    UT_hash_handle hh; /* By id. */
    UT_hash_handle name_handle;
    RB_ENTRY(listing) order_link;
};

RB_HEAD(listing_tree, listing);

/* Zero is an empty one. It owns no listing. */
struct listing_index {
    struct listing *by_id;
    struct listing *by_name;
    struct listing_tree in_order;
};

/* NULL if there is none. `next` gives the first with a greater name. */
struct listing *listing_index_get(const struct listing_index *index, uint64_t id);
struct listing *listing_index_find(const struct listing_index *index, const char *name);
struct listing *listing_index_next(const struct listing_index *index, const char *name);

/* Its id and its name are new to the index. */
void listing_index_add(struct listing_index *index, struct listing *listing);
/* Returns what was taken out, or NULL. */
struct listing *listing_index_take(struct listing_index *index, uint64_t id);
