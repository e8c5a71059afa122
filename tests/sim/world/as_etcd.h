/* Lets a simulated call be one of etcd's API, from a caller that shows nothing. */
#pragma once

#include "groups/routing/router.h"

/* The method follows from the request. A stream gets that one request, and gives one response. */
route_handler route_as_etcd;
