/* Serves the files of server/dashboard/, which are built in. They hold nothing of the cluster's. */
#pragma once

#include "server/http/web_call.h"

struct dashboard_file {
    const char *name;
    const char *content_type;
    const unsigned char *bytes;
    const size_t *size;
};

/* Made by cmake/dashboard.cmake. The last has no name. */
extern const struct dashboard_file dashboard_files[];

bool dashboard_has_path(const char *path);

/* For a path that it has. */
void dashboard_serve(struct web *web, struct rpc_http_request *request);
