/* Writes JSON bodies, and picks the HTTP status for a reason. */
#include "server/http/answers.h"

#include <http_parser.h>

#include "rpc/wire/text.h"

static enum http_status choose_http_status(enum reason reason)
{
    switch (reason) {
    case REASON_INVALID_ARGUMENT:
        return HTTP_STATUS_BAD_REQUEST;
    case REASON_UNAUTHENTICATED:
        return HTTP_STATUS_UNAUTHORIZED;
    case REASON_PERMISSION_DENIED:
        return HTTP_STATUS_FORBIDDEN;
    case REASON_NOT_FOUND:
        return HTTP_STATUS_NOT_FOUND;
    case REASON_TOO_LARGE:
        return HTTP_STATUS_PAYLOAD_TOO_LARGE;
    case REASON_OVERLOADED:
        return HTTP_STATUS_TOO_MANY_REQUESTS;
    case REASON_NO_SPACE:
        return HTTP_STATUS_INSUFFICIENT_STORAGE;
    case REASON_OUTCOME_UNKNOWN:
    case REASON_STORAGE_FAILED:
        return HTTP_STATUS_INTERNAL_SERVER_ERROR;
    case REASON_NOT_LEADER:
    case REASON_NO_QUORUM:
    case REASON_CLOSED:
    case REASON_STALE_ROUTE:
        return HTTP_STATUS_SERVICE_UNAVAILABLE;
    default:
        return HTTP_STATUS_CONFLICT;
    }
}

static int gather(const char *bytes, size_t size, void *body)
{
    buffer_append(body, slice_make(bytes, size));
    return 0;
}

static void send_json(struct rpc_http_request *request, enum http_status status,
                      const char *headers, json_t *json)
{
    struct buffer body = {0};
    json_dump_callback(json, gather, &body, JSON_COMPACT);
    json_decref(json);
    buffer_append_u8(&body, '\n');
    rpc_http_respond(request, &(struct rpc_http_response){.status = (int)status,
                                                          .content_type = "application/json",
                                                          .headers = headers,
                                                          .body = buffer_slice(&body)});
    buffer_free(&body);
}

static json_t *describe_failure(const struct status *status)
{
    /* A message that was cut may end inside a character. */
    struct buffer message = {0};
    rpc_text_append_repaired(&message, slice_from_text(status->message), SIZE_MAX);
    buffer_append_u8(&message, '\0');
    json_t *json = json_pack("{s{ssss}}", "error", "reason", reason_get_name(status->reason),
                             "message", (const char *)message.data);
    buffer_free(&message);
    return json;
}

void http_answer_json(struct rpc_http_request *request, json_t *json)
{
    send_json(request, HTTP_STATUS_OK, NULL, json);
}

void http_answer_failure(struct rpc_http_request *request, const struct status *status)
{
    /* The dashboard has a form of its own, which the browser's would hide. */
    const char *challenge =
        rpc_http_find_header(request, "X-Requested-With") != NULL
            ? "WWW-Authenticate: Bearer realm=\"Flotilla\"\r\n"
            : "WWW-Authenticate: Basic realm=\"Flotilla\", charset=\"UTF-8\"\r\n";
    send_json(request, choose_http_status(status->reason),
              status->reason == REASON_UNAUTHENTICATED ? challenge : NULL,
              describe_failure(status));
}

void http_answer_wrong_method(struct rpc_http_request *request, const char *methods)
{
    struct status status;
    status_fail(&status, REASON_INVALID_ARGUMENT, "this path takes %s", methods);
    char *allow = alloc_format("Allow: %s\r\n", methods);
    send_json(request, HTTP_STATUS_METHOD_NOT_ALLOWED, allow, describe_failure(&status));
    free(allow);
}
