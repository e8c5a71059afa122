/* The one check that every call passes: finds its caller, and applies the rules.
 *
 * It runs on the node that the client called. What that node then sends to others travels on the
 * peer port, which hears only members. */
#pragma once

#include "groups/routing/router.h"

/* Runs the call's handler, now or later, or fails the call. The router is ready. */
void guard_admit(struct route_call *call);
