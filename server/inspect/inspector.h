/* The state of one inspection, and its way of surviving damage.
 *
 * The stores stop the process at any damage. An inspector reads them in attempts, and turns such a
 * stop into a problem in its report. What the attempt held is then never freed or closed. */
#pragma once

#include "base/arena.h"
#include "base/fatal.h"
#include "base/vector.h"
#include "flotilla/disk/v1/inspection.pb-c.h"

struct inspector {
    const char *path;
    struct arena *arena;
    Flotilla__Disk__V1__Inspection report; /* Its lists are filled in last. */
    VECTOR(Flotilla__Disk__V1__InspectedReplica *) replicas;
    VECTOR(Flotilla__Disk__V1__InspectedProblem *) problems;
    bool found_damage; /* Any other problem is an I/O error, or this: */
    bool found_later_version;
    bool was_interrupted; /* An attempt was. */

    /* Each is NULL until it is read or opened, and stays so if it cannot be. */
    const struct Flotilla__Disk__V1__Admission *admission;
    struct engine *log_engine;
    struct engine *state_engine;
    struct log_store *log_store;
};

/* `group_id` is zero for what is not one group's. */
void inspector_note(struct inspector *inspector, enum fatal_cause cause, uint64_t group_id,
                    const char *what);

/* False if `attempt` called fatal_stop(), which is noted. Attempts do not nest. One thread only. */
typedef void inspector_attempt(struct inspector *inspector, void *context);
bool inspector_try(struct inspector *inspector, uint64_t group_id, inspector_attempt *attempt,
                   void *context);
