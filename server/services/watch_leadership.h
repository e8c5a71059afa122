/* Serves Admin.WatchLeadership. */
#pragma once

#include "server/services/gateway.h"

stream_opener watch_leadership_open_call;
