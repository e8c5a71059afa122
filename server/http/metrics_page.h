/* GET /metrics. */
#pragma once

#include "server/http/web_call.h"

void metrics_page_serve(struct web *web, struct rpc_http_request *request);
