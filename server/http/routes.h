/* Which call of the Admin service each URL under /v1 stands for. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

struct http_route {
    const char *method;
    const char *path; /* It may have one segment `{name}`. */
    const char *call;
    const char *field; /* Of the call's request, which takes that segment. */
};

/* NULL if there is none. `name` borrows from `path`. */
const struct http_route *http_routes_find(const char *method, const char *path, struct slice *name);

/* Appends the methods that the path has, as for an Allow header. */
void http_routes_list_methods(const char *path, struct buffer *methods);

/* For GET /v1. The caller owns it. */
json_t *http_routes_describe(void);
