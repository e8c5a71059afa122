/* etcd's Authenticate, for a tenant's own users. It writes nothing. */
#pragma once

#include "groups/routing/etcd/call.h"

void etcd_auth_log_in(struct etcd_call *call);
