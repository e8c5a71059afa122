/* Gathers a call's fields from the path, the query and the body, and sends back what comes of it.
 */
#include "server/http/admin_api.h"

#include <strings.h>

#include "base/macros.h"
#include "base/quantity.h"
#include "groups/common/limits.h"
#include "server/http/answers.h"
#include "server/http/request_json.h"
#include "server/http/routes.h"
#include "server/json/message_json.h"
#include "server/services/gateway.h"

#define JSON_TYPE "application/json"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* NULL for a failure. */
static json_t *read_body(const struct rpc_http_request *request, struct status *status)
{
    /* No form on a page can send this type, whatever the browser. */
    const char *type = rpc_http_find_header(request, "Content-Type");
    if (type != NULL && strncasecmp(type, JSON_TYPE, strlen(JSON_TYPE)) != 0) {
        status_fail(status, REASON_INVALID_ARGUMENT,
                    "the Content-Type must be " JSON_TYPE "; curl sends that with --json");
        return NULL;
    }
    struct slice text = request->body;
    if (slice_starts_with(text, slice_from_text(BYTE_ORDER_MARK))) {
        text = slice_skip(text, strlen(BYTE_ORDER_MARK));
    }
    if (text.size == 0) {
        return json_object();
    }
    json_error_t error;
    json_t *body = json_loadb((const char *)text.data, text.size,
                              JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error);
    if (body == NULL) {
        /* The rest of the text quotes the body. */
        const char *quote = strstr(error.text, " near ");
        status_fail(status, REASON_INVALID_ARGUMENT,
                    "the body is not JSON: line %d, column %d: %.*s", error.line, error.column,
                    (int)(quote != NULL ? (size_t)(quote - error.text) : strlen(error.text)),
                    error.text);
    } else if (!json_is_object(body)) {
        status_fail(status, REASON_INVALID_ARGUMENT, "the body must be a JSON object");
        json_decref(body);
        body = NULL;
    }
    return body;
}

/* A field that comes twice becomes a list, which only a list's reader takes. */
static bool add_field(json_t *fields, const char *name, struct slice value, struct status *status)
{
    json_t *added = json_stringn((const char *)value.data, value.size);
    json_t *earlier = json_object_get(fields, name);
    if (added == NULL) {
        return status_fail(status, REASON_INVALID_ARGUMENT, "the URL is not UTF-8");
    }
    if (json_is_array(earlier)) {
        json_array_append_new(earlier, added);
    } else {
        json_object_set_new(fields, name,
                            earlier != NULL ? json_pack("[Oo]", earlier, added) : added);
    }
    return true;
}

static bool read_timeout(const char *text, uint64_t *timeout_ms, struct status *status)
{
    return (quantity_parse_duration(text, timeout_ms) && *timeout_ms > 0 &&
            *timeout_ms <= LIMIT_MAX_TIMEOUT_MS) ||
           status_fail(status, REASON_INVALID_ARGUMENT,
                       "`timeout` must be a duration from 1ms to %s",
                       quantity_format_duration(LIMIT_MAX_TIMEOUT_MS).text);
}

static bool read_url(struct web_call *call, const struct http_route *route, struct slice name,
                     json_t *fields, struct status *status)
{
    VECTOR_FOREACH (parameter, &call->request->parameters) {
        if (!(strcmp(parameter->name, "timeout") == 0
                  ? read_timeout((const char *)parameter->value.data, &call->timeout_ms, status)
                  : add_field(fields, parameter->name, parameter->value, status))) {
            return false;
        }
    }
    if (route->field != NULL && json_object_get(fields, route->field) != NULL) {
        return status_fail(status, REASON_INVALID_ARGUMENT, "`%s` is given by the path",
                           route->field);
    }
    return route->field == NULL || add_field(fields, route->field, name, status);
}

static void answer(struct relayed_call *relayed)
{
    struct rpc_http_request *request = CONTAINER_OF(relayed, struct web_call, relayed)->request;
    if (status_is_ok(&relayed->status)) {
        http_answer_json(request, message_json_build(relayed->response));
    } else {
        http_answer_failure(request, &relayed->status);
    }
}

static void start_call(struct web *web, struct rpc_http_request *request,
                       const struct http_route *route, struct slice name)
{
    const struct route *method = admin_service_get_route(route->call);
    struct web_call *call = ARENA_NEW(&request->arena, struct web_call);
    *call = (struct web_call){.web = web,
                              .request = request,
                              .handler = method->handler,
                              .route = method,
                              .timeout_ms = LIMIT_DEFAULT_TIMEOUT_MS,
                              .arena = &request->arena,
                              .on_return = answer};
    struct status status;
    json_t *fields = read_body(request, &status);
    if (fields != NULL && read_url(call, route, name, fields, &status)) {
        call->message = request_json_read(method->request_type, fields, call->arena, &status);
    }
    json_decref(fields);
    if (call->message != NULL) {
        web_call_start(call, web->call_count++ % web->options.settings->loops);
    } else {
        http_answer_failure(request, &status);
    }
}

void admin_api_serve(struct web *web, struct rpc_http_request *request)
{
    struct slice name = SLICE_EMPTY;
    const struct http_route *route = http_routes_find(request->method, request->path, &name);
    if (route != NULL) {
        start_call(web, request, route, name);
        return;
    }
    struct buffer methods = {0};
    http_routes_list_methods(request->path, &methods);
    if (methods.size > 0) {
        http_answer_wrong_method(request, (const char *)methods.data);
    } else {
        struct status status;
        status_fail(&status, REASON_NOT_FOUND, "there is no such path; GET /v1 lists the routes");
        http_answer_failure(request, &status);
    }
    buffer_free(&methods);
}
