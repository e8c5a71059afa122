/* The one way into etcd's API: finds a call's tenant and its caller.
 *
 * A port and a server name only choose a tenant, since anyone can send them. A selected certificate
 * and a user also prove. While the cluster has authentication a caller must do both. Without it,
 * one that chooses nothing gets the keyspace `etcd`, which is made on first use. */
#pragma once

#include "groups/routing/catalog_call.h"
#include "groups/routing/etcd/call.h"

#define ETCD_DEFAULT_KEYSPACE_NAME "etcd"

/* Sets `call->visitor` and runs the method's handler, or else refuses the call. */
void etcd_gate_start(struct etcd_call *call);

/* Takes a call through the gate again once this node has applied its command. The context is the
 * call's `routed`. */
catalog_call_handler etcd_gate_restart;
