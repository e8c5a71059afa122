/* The target of a request: its path and its query. Safe on any input. */
#pragma once

#include "rpc/http.h"

/* Sets the request's path and adds its parameters, in its arena. False if the target is malformed,
 * or a path or a name is not text. */
bool http_target_read(struct slice target, struct rpc_http_request *request);
