/* Gets a directory its admission, by founding or by joining, as the settings and the other nodes
 * decide. It syncs the stamp, so it runs on a loop that hosts no groups. */
#pragma once

#include <uv.h>

#include "flotilla/disk/v1/catalog.pb-c.h"
#include "server/access/first_admin.h"
#include "server/data_directory.h"
#include "server/founding/bulletin.h"
#include "server/peers/identity.h"

/* What it points to outlives the enrolment. */
struct enrolment_options {
    const struct settings *settings;
    const Flotilla__Disk__V1__CatalogNode *self;
    struct identity *identity;
    struct data_directory *directory; /* Stamped, and without an admission. */
    struct bulletin *bulletin;
    const struct first_admin *first_admin; /* For founding. */
    bool needs_authentication;             /* For joining. */
    /* Runs once, from the loop, unless the enrolment is closed first. `refusal` is NULL if the
     * directory has its admission. */
    void (*on_end)(void *context, const struct refusal *refusal);
    void *context;
};

/* Whether the settings have what a directory without an admission needs. */
bool enrolment_check_settings(const struct settings *settings,
                              const struct data_directory *directory, struct refusal *refusal);

struct enrolment *enrolment_open(uv_loop_t *loop, const struct enrolment_options *options);
void enrolment_close(struct enrolment *enrolment);
