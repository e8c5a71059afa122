/* A data directory: all that outlasts a process, and the identity that is stamped on it. */
#pragma once

#include "flotilla/disk/v1/catalog.pb-c.h"
#include "groups/machines/catalog/catalog.h"
#include "storage/log_store.h"
#include "tests/support/memory_spools.h"

struct volume {
    struct engine *log_engine;
    struct engine *state_engine;
    struct spool_store *spools;
    struct log_store *log_store; /* Stays open while the node is down, for the checkers. */
    uint64_t witnessed_number;
    bool is_older_copy;

    struct arena arena;
    Flotilla__Disk__V1__CatalogNode *applicant; /* How its node asks to be admitted. */
    bool may_be_approved;
    const Flotilla__Disk__V1__Admission *admission; /* NULL until it is. */
};

/* Empty, with an incarnation and a key of its own. */
struct volume *volume_create(struct rng *rng, const char *node_name);

/* Takes NULL too. */
void volume_destroy(struct volume *volume);

/* Copies the admission. */
void volume_stamp(struct volume *volume, const Flotilla__Disk__V1__Admission *admission);
