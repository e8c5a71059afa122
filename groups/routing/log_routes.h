/* The unary methods of the Log service. See also log_stream.h and checkpoint_upload.h. */
#pragma once

#include "groups/routing/router.h"

route_handler route_log_propose;
route_handler route_log_claim;
route_handler route_log_read;
route_handler route_log_barrier;
route_handler route_log_wait_applied;
route_handler route_log_trim;
route_handler route_log_set_index;
route_handler route_log_get_index;
route_handler route_log_read_checkpoint;
