/* Keeps the pages of other sites from using a browser's reach and its credentials. Both checks fail
 * with PERMISSION_DENIED. */
#pragma once

#include "groups/common/status.h"
#include "rpc/http.h"
#include "server/config/settings.h"

/* Passes a request from a program, from the address bar, or from one of this port's own pages. */
bool origin_check_page(const struct rpc_http_request *request, struct status *status);

/* For a request that needs no credential. A site can point its own name at this node, and then its
 * pages pass the first check; but they still send that name. */
bool origin_check_host(const struct rpc_http_request *request, const struct settings *settings,
                       struct status *status);
