/* The handler of Log.ProposeStream. Its context is a struct gateway. */
#pragma once

#include "rpc/server.h"

rpc_handler propose_stream_handle_call;
