/* An operator who recovers a cluster as `flotilla recover` does, and starts over after any failure.
 */
#pragma once

#include "flotilla/v1/recovery.pb-c.h"
#include "tests/sim/world/call.h"

struct rescuer {
    struct sim *sim;
    /* Bit sets of machine numbers: whom it asks, and whom it attests as fenced. */
    unsigned survivors;
    unsigned fenced;
    bool fills_gaps; /* It also gives up groups that have no survivor, and deletes such logs. */
    unsigned rival_percent; /* Of its calls, which another operator makes at the same time. */
    /* May be NULL. Runs just after each call has started. */
    void (*disturb)(struct rescuer *rescuer);

    size_t gap_count; /* That its last plan showed. */
    struct arena arena;
    VECTOR(struct rescue_call *) calls;
};

/* Once no call of its is under way, or the simulation is over. */
void rescuer_free(struct rescuer *rescuer);

/* Runs until the answer, which lasts as long as the rescuer. NULL for a failure. */
const void *rescuer_call(struct rescuer *rescuer, route_handler *handler,
                         const ProtobufCMessage *request);

/* All the pages in one. NULL for a failure. */
const Flotilla__V1__PlanRecoveryResponse *rescuer_plan(struct rescuer *rescuer);

/* With the operator's word for each lost voter. */
Flotilla__V1__Succession *rescuer_accept(struct rescuer *rescuer,
                                         const Flotilla__V1__GroupRecovery *group);

/* Plans and carries out until a plan shows nothing to do. Fails the run if that takes too long. */
void rescuer_finish(struct rescuer *rescuer, uint64_t limit_ms);
