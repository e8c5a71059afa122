/* The one check that every call passes: finds its caller, and applies the rules.
 *
 * It runs on the node that the client called. What that node then sends to others travels on the
 * peer port, which hears only members. */
#pragma once

#include "groups/routing/router.h"

/* Runs the call's handler, now or later, or fails the call. The router is ready. */
void guard_admit(struct route_call *call);

/* For a call that judges itself, which no rule is applied to. Finds the caller from its login, even
 * while authentication is off, and runs the handler again. A wrong login leaves the caller as it
 * was. The call fails only if a password cannot be checked now. */
void guard_identify(struct route_call *call);
