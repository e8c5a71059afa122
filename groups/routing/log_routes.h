/* The unary methods of the Log service. ProposeStream is in log_stream.h. */
#pragma once

#include "groups/routing/router.h"

route_handler route_log_propose;
route_handler route_log_claim;
route_handler route_log_read;
route_handler route_log_barrier;
route_handler route_log_wait_applied;
route_handler route_log_trim;
