/* Answers the probes, and gives every other request to its page once it has passed the guards. */
#include "server/http/web.h"

#include <http_parser.h>

#include "base/macros.h"
#include "server/http/admin_api.h"
#include "server/http/answers.h"
#include "server/http/dashboard.h"
#include "server/http/metrics_page.h"
#include "server/http/origin.h"
#include "server/http/routes.h"
#include "server/runtime/system.h"

enum guard {
    GUARD_NONE,
    GUARD_TLS,    /* It holds nothing of the cluster's, so other sites may link to it. */
    GUARD_ORIGIN, /* That, and the origin. */
};

struct page {
    const char *path;
    enum guard guard;
    void (*serve)(struct web *web, struct rpc_http_request *request);
};

static void answer_probe(struct rpc_http_request *request, enum web_readiness readiness)
{
    static const char *const texts[] = {[WEB_NOT_SERVING] = "not serving\n",
                                        [WEB_CATCHING_UP] = "catching up\n",
                                        [WEB_READY] = "ok\n"};
    rpc_http_respond(request,
                     &(struct rpc_http_response){.status = readiness == WEB_READY
                                                               ? HTTP_STATUS_OK
                                                               : HTTP_STATUS_SERVICE_UNAVAILABLE,
                                                 .content_type = "text/plain",
                                                 .body = slice_from_text(texts[readiness])});
}

static void serve_health(struct web *web, struct rpc_http_request *request)
{
    (void)web;
    answer_probe(request, WEB_READY);
}

static void serve_readiness(struct web *web, struct rpc_http_request *request)
{
    answer_probe(request, web->readiness);
}

static void serve_routes(struct web *web, struct rpc_http_request *request)
{
    (void)web;
    http_answer_json(request, http_routes_describe());
}

/* They take only GET. */
static const struct page pages[] = {
    {"/healthz", GUARD_NONE, serve_health},
    {"/readyz", GUARD_NONE, serve_readiness},
    {"/metrics", GUARD_ORIGIN, metrics_page_serve},
    {"/v1", GUARD_TLS, serve_routes},
};

static const struct page *find_page(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(pages); i++) {
        if (strcmp(pages[i].path, path) == 0) {
            return &pages[i];
        }
    }
    static const struct page dashboard = {NULL, GUARD_TLS, dashboard_serve};
    return dashboard_has_path(path) ? &dashboard : NULL;
}

static bool pass_guard(const struct web *web, const struct rpc_http_request *request,
                       enum guard guard, struct status *status)
{
    if (guard != GUARD_NONE && web->options.tls != NULL && request->peer == NULL) {
        return status_fail(status, REASON_INVALID_ARGUMENT, "this port takes https");
    }
    return guard != GUARD_ORIGIN || origin_check_page(request, status);
}

static void handle(void *context, struct rpc_http_request *request)
{
    struct web *web = context;
    const struct page *page = find_page(request->path);
    struct status status;
    if (!pass_guard(web, request, page != NULL ? page->guard : GUARD_ORIGIN, &status)) {
        http_answer_failure(request, &status);
    } else if (page == NULL) {
        admin_api_serve(web, request);
    } else if (strcmp(request->method, "GET") != 0) {
        http_answer_wrong_method(request, "GET");
    } else {
        page->serve(web, request);
    }
}

struct web *web_create(uv_loop_t *uv, const struct web_options *options)
{
    struct web *web = ALLOC(struct web);
    web->options = *options;
    web->started_wall_ms = system_wall_ms();
    web->server = rpc_http_create(uv, &(struct rpc_http_options){options->tls, handle, web});
    web->relay = relay_create(uv);
    return web;
}

void web_destroy(struct web *web)
{
    web->closing = true;
    relay_destroy(web->relay);
    rpc_http_destroy(web->server);
    free(web);
}

void web_adopt(struct web *web, int fd)
{
    rpc_http_adopt(web->server, fd);
}

void web_set_readiness(struct web *web, enum web_readiness readiness)
{
    web->readiness = readiness;
}
