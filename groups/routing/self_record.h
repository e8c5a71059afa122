/* Keeps the catalog's record of this node as the server wants it: see router_announce_self(). */
#pragma once

#include "base/arena.h"
#include "flotilla/disk/v1/catalog.pb-c.h"

struct router;

/* Details and a revision. */
struct self_record_copy {
    Flotilla__Disk__V1__CatalogNode *node; /* NULL at first. */
    struct arena arena;
};

/* Zero is one that wants nothing. */
struct self_record {
    struct self_record_copy known; /* The newest that the admission or the catalog has shown. */
    struct self_record_copy wanted;
    bool barred; /* The node is retired or denied. */
    bool busy;   /* An attempt, or the pause after one, is under way. */
    bool warned;
};

void self_record_hear(struct router *router, const Flotilla__Disk__V1__CatalogNode *node);
void self_record_free(struct self_record *self);
