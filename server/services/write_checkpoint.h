/* Serves Log.WriteCheckpoint. */
#pragma once

#include "server/services/gateway.h"

stream_opener write_checkpoint_open_call;
