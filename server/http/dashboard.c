/* Finds a file by its name. */
#include "server/http/dashboard.h"

#include <http_parser.h>

/* Even markup that got into a page could run nothing, and no other site can frame it. */
#define POLICY                                                                           \
    "Content-Security-Policy: default-src 'self'; base-uri 'none'; form-action 'none'; " \
    "frame-ancestors 'none'; require-trusted-types-for 'script'\r\n"

static const struct dashboard_file *find_file(const char *path)
{
    const char *name = strcmp(path, "/") == 0 ? "/index.html" : path;
    const struct dashboard_file *file = dashboard_files;
    while (file->name != NULL && strcmp(file->name, name) != 0) {
        file++;
    }
    return file;
}

bool dashboard_has_path(const char *path)
{
    return find_file(path)->name != NULL;
}

void dashboard_serve(struct web *web, struct rpc_http_request *request)
{
    (void)web;
    const struct dashboard_file *file = find_file(request->path);
    rpc_http_respond(request, &(struct rpc_http_response){.status = HTTP_STATUS_OK,
                                                          .content_type = file->content_type,
                                                          .headers = POLICY,
                                                          .body = {file->bytes, *file->size}});
}
