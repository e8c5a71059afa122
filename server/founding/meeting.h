/* Carries out founding: greets the other founders until the negotiation ends, and syncs the stamp
 * when it says so. That blocks, so the meeting runs on a loop that hosts no groups. */
#pragma once

#include <uv.h>

#include "flotilla/disk/v1/catalog.pb-c.h"
#include "server/access/first_admin.h"
#include "server/data_directory.h"
#include "server/founding/bulletin.h"
#include "server/peers/identity.h"

/* What it points to outlives the meeting. */
struct meeting_options {
    const struct founder_list *list; /* Holds `self`. */
    const Flotilla__Disk__V1__CatalogNode *self;
    struct identity *identity;
    const struct first_admin *first_admin;
    struct data_directory *directory; /* Stamped, and without an admission. */
    struct bulletin *bulletin;
    /* One of them runs, once, from the loop, unless the meeting is closed first. */
    void (*on_founded)(void *context, const Flotilla__Disk__V1__Admission *admission);
    void (*on_cluster_met)(void *context); /* It was founded without this directory. */
    void *context;
};

struct meeting *meeting_open(uv_loop_t *loop, const struct meeting_options *options);

/* It is freed as the loop runs on. */
void meeting_close(struct meeting *meeting);
