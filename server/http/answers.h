/* The forms of the HTTP port's answers. Each function ends its request. */
#pragma once

#include <jansson.h>

#include "groups/common/status.h"
#include "rpc/http.h"

/* Takes `json` over. */
void http_answer_json(struct rpc_http_request *request, json_t *json);

/* {"error": {"reason": ..., "message": ...}}, with the HTTP status that goes with the reason. */
void http_answer_failure(struct rpc_http_request *request, const struct status *status);

/* For a path that has only `methods`, listed as in an Allow header. */
void http_answer_wrong_method(struct rpc_http_request *request, const char *methods);
