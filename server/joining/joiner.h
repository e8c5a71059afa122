/* Carries out joining: asks one address after another until the petition ends. It writes nothing,
 * and the cluster answers a repeated request as it did the first, so a crash at any point is
 * harmless. */
#pragma once

#include <uv.h>

#include "flotilla/disk/v1/catalog.pb-c.h"
#include "server/config/join_list.h"
#include "server/founding/bulletin.h"
#include "server/peers/identity.h"

/* What it points to outlives the joiner. */
struct joiner_options {
    const Flotilla__Disk__V1__CatalogNode *self;
    struct identity *identity;
    struct join_list members; /* Has an address. */
    struct bulletin *bulletin;
    bool needs_authentication;
    /* One of them runs, once, from the loop, unless the joiner is closed first. Both borrow. */
    void (*on_admitted)(void *context, const Flotilla__Disk__V1__Admission *admission);
    void (*on_refused)(void *context, const struct refusal *refusal);
    void *context;
};

struct joiner *joiner_open(uv_loop_t *loop, const struct joiner_options *options);

/* It is freed as the loop runs on. */
void joiner_close(struct joiner *joiner);
