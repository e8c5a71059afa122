/* Asks the leaders of any number of groups for their status, in rounds of bounded size, and wakes
 * none of them. */
#pragma once

#include "groups/routing/admin_survey.h"

struct sweep_visitor {
    bool (*wants)(void *context, const struct directory_group *group);
    /* For each wanted group that still exists, in order of name. `status` is its leader's, or else
     * another replica's, or NULL if none answered in time. Both are borrowed. */
    void (*visit)(void *context, const struct directory_group *group,
                  const Flotilla__Peer__V1__ReplicaStatus *status);
    /* Runs last, perhaps before sweep_start() returns. */
    void (*end)(void *context);
};

/* It asks for at most half the call's remaining time. `visitor` must outlive the sweep. */
void sweep_start(struct route_call *call, const struct sweep_visitor *visitor, void *context);
