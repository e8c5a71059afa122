/* Lets a simulated call be one of etcd's API. */
#pragma once

#include "groups/routing/etcd/visitor.h"

/* The method follows from the request. A stream gets that one request, and gives one response. */
route_handler route_as_etcd;

/* The same for a caller that shows something. */
void route_as_etcd_from(struct route_call *call, struct etcd_origin origin);
