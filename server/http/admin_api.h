/* The Admin service as JSON, under /v1. */
#pragma once

#include "server/http/web_call.h"

void admin_api_serve(struct web *web, struct rpc_http_request *request);
