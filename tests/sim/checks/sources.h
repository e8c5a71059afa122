/* The log groups and keyspaces that the catalog has had, with every state of their labels. */
#pragma once

#include "base/arena.h"
#include "base/vector.h"
#include "flotilla/disk/v1/catalog.pb-c.h"

struct sim;

struct known_source {
    size_t number; /* Its place in `all`. */
    bool is_keyspace;
    uint64_t id; /* Of the keyspace or the group. */
    const char *name;
    /* By revision; NULL for one that no node has announced. The last is never NULL. */
    VECTOR(const Flotilla__Disk__V1__CatalogSource *) states;
};

struct sources {
    struct arena arena;
    VECTOR(struct known_source *) all; /* As they were made. They last as long as this does. */
};

void sources_free(struct sources *sources);

/* The last that had this name and this identity. May be NULL. */
const struct known_source *sources_find(const struct sources *sources, bool is_keyspace,
                                        const char *name, struct slice identity);

const Flotilla__Disk__V1__CatalogSource *source_get_state(const struct known_source *source);
bool source_is_deleted(const struct sim *sim, const struct known_source *source);
