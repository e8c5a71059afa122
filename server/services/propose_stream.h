/* Serves Log.ProposeStream. */
#pragma once

#include "server/services/gateway.h"

stream_opener propose_stream_open_call;
