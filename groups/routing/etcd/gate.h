/* The one way into etcd's API: finds a call's tenant and its caller. */
#pragma once

#include "groups/routing/etcd/call.h"

/* Sets `call->visitor` and runs the method's handler, or else refuses the call. */
void etcd_gate_start(struct etcd_call *call);
