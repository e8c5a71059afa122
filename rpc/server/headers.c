/* Reads and checks a request's headers, and decides whether the call is taken. */
#include <http_parser.h>

#include "rpc/server/internal.h"

/* What HTTP/2 adds to the size of each header. */
enum { HEADER_OVERHEAD_BYTES = 32 };

enum { PSEUDO_METHOD = 1, PSEUDO_SCHEME = 2, PSEUDO_PATH = 4, PSEUDO_AUTHORITY = 8 };
enum { PSEUDO_REQUIRED = PSEUDO_METHOD | PSEUDO_SCHEME | PSEUDO_PATH };

static const struct rpc_status headers_too_large = {
    RPC_RESOURCE_EXHAUSTED, RPC_REASON_TOO_LARGE, "the request's metadata is over the size limit"};
static const struct rpc_status not_grpc = {
    RPC_INTERNAL, RPC_REASON_INVALID_ARGUMENT,
    "this port serves gRPC: send a POST with content-type application/grpc"};
static const struct rpc_status bad_timeout = {RPC_INTERNAL, RPC_REASON_INVALID_ARGUMENT,
                                              "grpc-timeout is malformed"};
static const struct rpc_status bad_base64 = {RPC_INTERNAL, RPC_REASON_INVALID_ARGUMENT,
                                             "the value of a -bin metadata key is not base64"};
static const struct rpc_status unknown_encoding = {
    RPC_UNIMPLEMENTED, RPC_REASON_UNIMPLEMENTED,
    "unknown grpc-encoding; use gzip, deflate or identity"};
static const struct rpc_status unknown_method = {RPC_UNIMPLEMENTED, RPC_REASON_UNIMPLEMENTED,
                                                 "this server has no such method"};
static const struct rpc_status malformed = {RPC_INVALID_ARGUMENT, RPC_REASON_INVALID_ARGUMENT,
                                            "a header is malformed"};
static const struct rpc_status unknown_path = {RPC_NOT_FOUND, RPC_REASON_NOT_FOUND, "Not Found"};
static const struct rpc_status needs_http2 = {RPC_UNIMPLEMENTED, RPC_REASON_UNIMPLEMENTED,
                                              "this is a method of gRPC, which needs HTTP/2"};
static const struct rpc_status wrong_verb = {RPC_UNIMPLEMENTED, RPC_REASON_UNIMPLEMENTED,
                                             "Method Not Allowed"};
static const struct rpc_status draining = {RPC_UNAVAILABLE, RPC_REASON_CLOSED,
                                           "the server is shutting down; try another"};
static const struct rpc_status too_many_calls = {
    RPC_RESOURCE_EXHAUSTED, RPC_REASON_OVERLOADED,
    "too many calls are in progress; wait and try again"};

static void add_pseudo_header(struct rpc_call *call, struct slice name, struct slice value)
{
    struct request_headers *headers = &call->headers;
    unsigned which = 0;
    if (slice_equal(name, TEXT(":path"))) {
        which = PSEUDO_PATH;
        headers->method = rpc_server_find_method(call->server, value);
        if (headers->method == NULL && call->server->serves_plain_http) {
            rpc_plain_note_target(call, value);
        }
    } else if (slice_equal(name, TEXT(":method"))) {
        which = PSEUDO_METHOD;
        headers->verb = slice_equal(value, TEXT("POST"))   ? VERB_POST
                        : slice_equal(value, TEXT("GET"))  ? VERB_GET
                        : slice_equal(value, TEXT("HEAD")) ? VERB_HEAD
                                                           : VERB_OTHER;
    } else if (slice_equal(name, TEXT(":scheme"))) {
        which = PSEUDO_SCHEME;
    } else if (slice_equal(name, TEXT(":authority"))) {
        which = PSEUDO_AUTHORITY;
    }
    if (which == 0 || (headers->pseudo_seen & which) != 0 || headers->regular_seen) {
        headers->is_malformed = true;
    }
    headers->pseudo_seen |= which;
}

static void store_metadata(struct rpc_call *call, struct slice key, struct slice value)
{
    struct metadata *entry = arena_bytes(&call->arena, sizeof *entry + value.size + 1);
    uint8_t *copy = (uint8_t *)(entry + 1);
    slice_copy_to(value, copy);
    copy[value.size] = '\0';
    entry->key = key;
    entry->value = slice_make(copy, value.size);
    STAILQ_INSERT_TAIL(&call->headers.metadata, entry, link);
}

static struct slice trim_spaces(struct slice text)
{
    while (text.size > 0 && text.data[0] == ' ') {
        text = slice_skip(text, 1);
    }
    while (text.size > 0 && text.data[text.size - 1] == ' ') {
        text.size--;
    }
    return text;
}

/* A proxy may have joined several values with commas. Each counts as a header of its own. */
static void store_binary_metadata(struct rpc_call *call, struct slice key, struct slice values)
{
    struct buffer decoded = {0};
    while (call->headers.size <= call->server->options.max_header_bytes) {
        const uint8_t *comma = memchr(values.data, ',', values.size);
        size_t size = comma == NULL ? values.size : (size_t)(comma - values.data);
        buffer_clear(&decoded);
        if (!rpc_text_append_base64_decoded(&decoded, trim_spaces(slice_make(values.data, size)))) {
            call->headers.fault = &bad_base64;
        }
        store_metadata(call, key, buffer_slice(&decoded));
        if (comma == NULL) {
            break;
        }
        values = slice_skip(values, size + 1);
        call->headers.size += HEADER_OVERHEAD_BYTES;
    }
    buffer_free(&decoded);
}

static void set_encoding(struct request_headers *headers, struct slice name)
{
    if (slice_equal(name, TEXT("gzip"))) {
        headers->encoding = ENCODING_GZIP;
    } else if (slice_equal(name, TEXT("deflate"))) {
        headers->encoding = ENCODING_DEFLATE;
    } else if (!slice_equal(name, TEXT("identity"))) {
        headers->fault = &unknown_encoding;
    }
}

static bool has_plain_method(const struct request_headers *headers)
{
    return headers->method != NULL && headers->method->codec != NULL;
}

static void add_regular_header(struct rpc_call *call, struct slice name, struct slice value)
{
    struct request_headers *headers = &call->headers;
    headers->regular_seen = true;
    struct slice prefix = TEXT("grpc-metadata-");
    if (has_plain_method(headers) && slice_starts_with(name, prefix)) {
        name = slice_skip(name, prefix.size);
    }
    if (slice_equal(name, TEXT("content-type"))) {
        headers->is_grpc = rpc_text_is_grpc_content_type(value);
    } else if (slice_equal(name, TEXT("grpc-timeout"))) {
        headers->has_timeout = rpc_text_parse_timeout(value, &headers->timeout_ms);
        if (!headers->has_timeout) {
            headers->fault = &bad_timeout;
        }
    } else if (slice_equal(name, TEXT("grpc-encoding"))) {
        set_encoding(headers, value);
    } else if (rpc_text_is_binary_key(name)) {
        store_binary_metadata(call, arena_copy(&call->arena, name), value);
    } else if (!slice_equal(name, TEXT("te")) && !slice_equal(name, TEXT("grpc-accept-encoding"))) {
        store_metadata(call, arena_copy(&call->arena, name), value);
    }
}

void rpc_headers_add(struct rpc_call *call, struct slice name, struct slice value)
{
    call->headers.size += name.size + value.size + HEADER_OVERHEAD_BYTES;
    if (call->headers.size > call->server->options.max_header_bytes) {
        return;
    }
    if (!nghttp2_check_header_name(name.data, name.size) ||
        !nghttp2_check_header_value(value.data, value.size)) {
        call->headers.is_malformed = true;
    } else if (name.data[0] == ':') {
        add_pseudo_header(call, name, value);
    } else {
        add_regular_header(call, name, value);
    }
}

static const struct rpc_status *find_refusal(const struct rpc_call *call)
{
    const struct rpc_server *server = call->server;
    const struct pool *pool = call->connection->pool;
    if (call->headers.fault != NULL) {
        return call->headers.fault;
    }
    if (call->headers.method == NULL || call->headers.method->codec != call->plain.codec) {
        return &unknown_method;
    }
    /* Until the last GOAWAY, a call may have been sent before the client saw the first. */
    if (call->connection->goaway == GOAWAY_LAST) {
        return &draining;
    }
    if (call->connection->call_count > server->options.max_streams ||
        pool->call_count > server->options.max_calls / pool->divisor) {
        return &too_many_calls;
    }
    return NULL;
}

static bool accept_unless_refused(struct rpc_call *call)
{
    const struct rpc_status *refusal = find_refusal(call);
    if (refusal != NULL) {
        rpc_replies_end(call, refusal);
        return false;
    }
    call->method = call->headers.method;
    call->max_request_bytes = call->method->max_request_bytes;
    if (call->headers.has_timeout) {
        rpc_call_start_deadline(call);
    }
    return true;
}

static bool is_malformed(const struct request_headers *headers)
{
    return headers->is_malformed || (headers->pseudo_seen & PSEUDO_REQUIRED) != PSEUDO_REQUIRED;
}

static void finish_plain(struct rpc_call *call)
{
    const struct request_headers *headers = &call->headers;
    const struct rpc_codec *codec =
        has_plain_method(headers) ? headers->method->codec : &rpc_plain_text_codec;
    call->plain.codec = codec;
    if (headers->size > call->server->options.max_header_bytes) {
        rpc_replies_end_with_http_status(call, HTTP_STATUS_REQUEST_HEADER_FIELDS_TOO_LARGE,
                                         &headers_too_large);
    } else if (is_malformed(headers)) {
        rpc_replies_end(call, &malformed);
    } else if (headers->method == NULL) {
        rpc_replies_end(call, &unknown_path);
    } else if (!has_plain_method(headers)) {
        rpc_replies_end_with_http_status(call, HTTP_STATUS_HTTP_VERSION_NOT_SUPPORTED,
                                         &needs_http2);
    } else if (headers->verb == VERB_OTHER || (headers->verb == VERB_POST) == codec->is_for_get) {
        rpc_replies_end_with_http_status(call, HTTP_STATUS_METHOD_NOT_ALLOWED, &wrong_verb);
    } else if (accept_unless_refused(call)) {
        rpc_plain_heed_content_length(call);
    }
}

void rpc_headers_finish(struct rpc_call *call)
{
    const struct request_headers *headers = &call->headers;
    if (rpc_call_is_plain(call) ||
        (!headers->is_grpc && (call->plain.target.size > 0 || has_plain_method(headers)))) {
        finish_plain(call);
    } else if (headers->size > call->server->options.max_header_bytes) {
        rpc_replies_end(call, &headers_too_large);
    } else if (is_malformed(headers)) {
        rpc_call_reset(call, NGHTTP2_PROTOCOL_ERROR);
    } else if (headers->verb != VERB_POST) {
        rpc_replies_end_with_http_status(call, HTTP_STATUS_METHOD_NOT_ALLOWED, &not_grpc);
    } else if (!headers->is_grpc) {
        rpc_replies_end_with_http_status(call, HTTP_STATUS_UNSUPPORTED_MEDIA_TYPE, &not_grpc);
    } else {
        accept_unless_refused(call);
    }
}

bool rpc_call_find_metadata(const struct rpc_call *call, const char *key, size_t index,
                            struct slice *value)
{
    const struct metadata *entry = NULL;
    STAILQ_FOREACH (entry, &call->headers.metadata, link) {
        if (slice_equal(entry->key, slice_from_text(key)) && index-- == 0) {
            *value = entry->value;
            return true;
        }
    }
    return false;
}
