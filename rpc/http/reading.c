/* Gathers the pieces that http_parser hands out. */
#include "rpc/http/reading.h"

#include <strings.h>

#include "rpc/http/target.h"

static int refuse(struct http_reading *reading, enum http_status status, const char *cause)
{
    reading->refusal = status;
    reading->cause = cause;
    return -1;
}

/* Empties `text`. */
static struct slice keep_text(struct http_reading *reading, struct buffer *text)
{
    char *kept = arena_zeroed(&reading->exchange->request.arena, text->size + 1, 1);
    slice_copy_to(buffer_slice(text), kept);
    struct slice result = slice_make(kept, text->size);
    buffer_clear(text);
    return result;
}

/* Of the target, or of a header. */
static int end_line(struct http_reading *reading)
{
    if (reading->place == IN_TARGET) {
        reading->exchange->target = keep_text(reading, &reading->name);
        return http_target_read(reading->exchange->target, &reading->exchange->request)
                   ? 0
                   : refuse(reading, HTTP_STATUS_BAD_REQUEST, "the URL is malformed, or not UTF-8");
    }
    struct rpc_http_pair header = {(const char *)keep_text(reading, &reading->name).data,
                                   keep_text(reading, &reading->value)};
    VECTOR_PUSH(&reading->exchange->request.headers, header);
    return 0;
}

static int gather_head(struct http_reading *reading, struct buffer *text, struct slice bytes)
{
    reading->head_bytes += bytes.size;
    if (reading->head_bytes > RPC_HTTP_MAX_HEAD_BYTES) {
        return refuse(reading, HTTP_STATUS_REQUEST_HEADER_FIELDS_TOO_LARGE,
                      "the URL and the headers have more than 16 KiB");
    }
    buffer_append(text, bytes);
    return 0;
}

static int on_begin(http_parser *parser)
{
    struct http_reading *reading = parser->data;
    reading->exchange = ALLOC(struct http_exchange);
    reading->place = IN_TARGET;
    reading->head_bytes = 0;
    return 0;
}

static int on_target(http_parser *parser, const char *bytes, size_t size)
{
    struct http_reading *reading = parser->data;
    return gather_head(reading, &reading->name, slice_make(bytes, size));
}

static int on_name(http_parser *parser, const char *bytes, size_t size)
{
    struct http_reading *reading = parser->data;
    if (reading->place == IN_BODY) {
        return 0; /* Trailers are ignored. */
    }
    if (reading->place != IN_NAME && end_line(reading) != 0) {
        return -1;
    }
    reading->place = IN_NAME;
    return gather_head(reading, &reading->name, slice_make(bytes, size));
}

static int on_value(http_parser *parser, const char *bytes, size_t size)
{
    struct http_reading *reading = parser->data;
    if (reading->place == IN_BODY) {
        return 0;
    }
    reading->place = IN_VALUE;
    return gather_head(reading, &reading->value, slice_make(bytes, size));
}

static int on_head_end(http_parser *parser)
{
    struct http_reading *reading = parser->data;
    if (end_line(reading) != 0) {
        return -1;
    }
    reading->place = IN_BODY;
    struct http_exchange *exchange = reading->exchange;
    exchange->wants_no_body = parser->method == HTTP_HEAD;
    exchange->request.method = http_method_str(exchange->wants_no_body ? HTTP_GET : parser->method);
    /* Nothing is upgraded, and an HTTP/1.0 client would need to be told that it may stay. */
    parser->upgrade = 0;
    exchange->knows_chunks = parser->http_minor > 0;
    exchange->keeps_alive = parser->http_minor > 0 && http_should_keep_alive(parser);
    const char *expectation = rpc_http_find_header(&exchange->request, "Expect");
    reading->awaits_continue = expectation != NULL && strcasecmp(expectation, "100-continue") == 0;
    if (reading->listener != NULL) {
        reading->listener->on_head(reading->context, exchange);
    }
    return 0;
}

static int on_body(http_parser *parser, const char *bytes, size_t size)
{
    struct http_reading *reading = parser->data;
    if (reading->listener != NULL) {
        reading->listener->on_body(reading->context, slice_make(bytes, size));
        return 0;
    }
    if (reading->value.size + size > RPC_HTTP_MAX_BODY_BYTES) {
        return refuse(reading, HTTP_STATUS_PAYLOAD_TOO_LARGE, "the body has more than 512 KiB");
    }
    buffer_append(&reading->value, slice_make(bytes, size));
    return 0;
}

static int on_end(http_parser *parser)
{
    struct http_reading *reading = parser->data;
    reading->exchange->request.body = keep_text(reading, &reading->value);
    buffer_free(&reading->value);
    reading->awaits_continue = false;
    http_parser_pause(parser, 1);
    return 0;
}

void http_reading_init(struct http_reading *reading)
{
    *reading = (struct http_reading){0};
    http_parser_init(&reading->parser, HTTP_REQUEST);
    reading->parser.data = reading;
}

void http_reading_free(struct http_reading *reading)
{
    if (reading->exchange != NULL) {
        http_exchange_destroy(reading->exchange);
    }
    buffer_free(&reading->name);
    buffer_free(&reading->value);
}

struct http_exchange *http_reading_take(struct http_reading *reading, struct buffer *input)
{
    static const http_parser_settings callbacks = {
        .on_message_begin = on_begin,
        .on_url = on_target,
        .on_header_field = on_name,
        .on_header_value = on_value,
        .on_headers_complete = on_head_end,
        .on_body = on_body,
        .on_message_complete = on_end,
    };
    if (input->size == 0) {
        return NULL;
    }
    buffer_drop_front(input, http_parser_execute(&reading->parser, &callbacks,
                                                 (const char *)input->data, input->size));
    if (HTTP_PARSER_ERRNO(&reading->parser) == HPE_PAUSED) {
        http_parser_pause(&reading->parser, 0);
        struct http_exchange *whole = reading->exchange;
        reading->exchange = NULL;
        return whole;
    }
    if (HTTP_PARSER_ERRNO(&reading->parser) != HPE_OK && reading->refusal == 0) {
        refuse(reading, HTTP_STATUS_BAD_REQUEST, "this port speaks HTTP/1.1");
    }
    return NULL;
}

void http_exchange_destroy(struct http_exchange *exchange)
{
    VECTOR_FREE(&exchange->request.parameters);
    VECTOR_FREE(&exchange->request.headers);
    arena_free(&exchange->request.arena);
    free(exchange);
}

const char *rpc_http_find_header(const struct rpc_http_request *request, const char *name)
{
    VECTOR_FOREACH (header, &request->headers) {
        if (strcasecmp(header->name, name) == 0) {
            return (const char *)header->value.data;
        }
    }
    return NULL;
}
