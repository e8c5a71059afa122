/* The bytes of an HTTP/1.1 connection. */
#include "rpc/http/reading.h"
#include "rpc/wire/text.h"
#include "tests/fuzz/fuzz.h"

static void record(const struct rpc_http_request *request, struct buffer *requests)
{
    ASSERT(rpc_text_is_valid(slice_from_text(request->path)));
    buffer_append_sized(requests, slice_from_text(request->path));
    buffer_append_sized(requests, request->body);
    VECTOR_FOREACH (parameter, &request->parameters) {
        buffer_append_sized(requests, slice_from_text(parameter->name));
        buffer_append_sized(requests, parameter->value);
    }
}

static struct buffer read_requests(struct slice input, size_t piece_bytes)
{
    struct http_reading reading;
    struct buffer waiting = {0};
    struct buffer requests = {0};
    http_reading_init(&reading);
    while (reading.refusal == 0 && input.size + waiting.size > 0) {
        struct slice piece = slice_make(input.data, MIN(input.size, piece_bytes));
        buffer_append(&waiting, piece);
        input = slice_skip(input, piece.size);
        struct http_exchange *exchange = http_reading_take(&reading, &waiting);
        if (exchange != NULL) {
            record(&exchange->request, &requests);
            http_exchange_destroy(exchange);
        }
    }
    http_reading_free(&reading);
    buffer_free(&waiting);
    return requests;
}

/* The parser may find a fault in one cut and not in the other, but what both read must agree. */
static void run(struct slice input)
{
    struct buffer whole = read_requests(input, SIZE_MAX);
    struct buffer cut = read_requests(input, 7);
    ASSERT(slice_starts_with(buffer_slice(&whole), buffer_slice(&cut)) ||
           slice_starts_with(buffer_slice(&cut), buffer_slice(&whole)));
    buffer_free(&whole);
    buffer_free(&cut);
}

static void make_seeds(void)
{
    fuzz_add_seed(slice_from_text("GET /v1/a%3Ab?c=d+e&f HTTP/1.1\r\nHost: a\r\nEmpty:\r\n\r\n"
                                  "HEAD http://a/ HTTP/1.0\r\nConnection: Upgrade\r\n\r\n"));
    fuzz_add_seed(slice_from_text("POST /v1 HTTP/1.1\r\nContent-Length: 2\r\n\r\n{}"
                                  "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n"
                                  "Expect: 100-continue\r\n\r\n2\r\n{}\r\n0\r\nA: b\r\n\r\n"));
}

const struct fuzz_target http_requests_target = {"http_requests", run, make_seeds, false};
