/* Log.WriteCheckpoint. The context is the gateway. */
#pragma once

#include "rpc/server.h"

rpc_handler write_checkpoint_handle_call;
