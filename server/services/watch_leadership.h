/* The handler of flotilla.v1.Admin/WatchLeadership. Its context is the gateway. */
#pragma once

#include "rpc/server.h"

rpc_handler watch_leadership_handle_call;
