/* Raw bytes into a server connection over a socket pair: HTTP/2 after the preface, or HTTP/1.1 with
 * etcd's JSON. The server has small bounds, and must have given back all memory and calls once the
 * client has left. */
#include <sys/socket.h>
#include <unistd.h>
#include <zlib.h>

#include "base/fields.h"
#include "etcd/rpc.pb-c.h"
#include "flotilla/v1/kv.pb-c.h"
#include "rpc/server.h"
#include "server/etcd/json_codec.h"
#include "tests/fuzz/fuzz.h"

enum { DATA, HEADERS, RST_STREAM = 3, SETTINGS, PING = 6, WINDOW_UPDATE = 8 };
enum { END_STREAM = 1, END_HEADERS = 4 };
enum { PIECE_BYTES = 61, MAX_CALLS = 6, MAX_CLOSING_TURNS = 1000 };

struct held_calls {
    struct rpc_call *calls[MAX_CALLS];
    size_t count;
};

static void echo(struct rpc_call *call, void *context)
{
    (void)context;
    rpc_call_reply(call, rpc_call_get_request(call));
}

/* What we write must read as what we read. */
static void echo_json(struct rpc_call *call, void *context)
{
    const ProtobufCMessage *request = rpc_call_get_request(call);
    struct arena *arena = rpc_call_get_arena(call);
    struct buffer text = {0};
    etcd_json_codec.encode(request, false, &text);
    const ProtobufCMessage *again = etcd_json_codec.decode(request->descriptor, buffer_slice(&text),
                                                           arena, &(struct rpc_status){0});
    ASSERT(again != NULL && slice_equal(message_pack(again, arena), message_pack(request, arena)));
    buffer_free(&text);
    echo(call, context);
}

static void hold(struct rpc_call *call, void *context)
{
    struct held_calls *held = context;
    struct slice value;
    rpc_call_find_metadata(call, "note-bin", 0, &value);
    rpc_call_find_parameter(call, "note", 0, &value);
    ASSERT(held->count < MAX_CALLS);
    held->calls[held->count++] = call;
}

static void echo_message(void *call, void *message, struct slice bytes)
{
    (void)bytes;
    rpc_call_send(call, message);
}

static void end_stream(void *call)
{
    rpc_call_finish(call);
}

static void open_stream(struct rpc_call *call, void *context)
{
    (void)context;
    static const struct rpc_call_events events = {.on_message = echo_message,
                                                  .on_cancel = end_stream};
    rpc_call_set_events(call, &events, call);
}

static struct rpc_server *create_server(uv_loop_t *loop, struct held_calls *held,
                                        size_t stream_window_bytes)
{
    const ProtobufCMessageDescriptor *type = &flotilla__v1__put_request__descriptor;
    const struct rpc_method methods[] = {
        {.path = "/t.T/Echo", .request_type = type, .handler = echo},
        {.path = "/t.T/Hold", .handler = hold, .context = held},
        {.path = "/t.T/Stream",
         .kind = RPC_BIDI_STREAMING,
         .request_type = type,
         .handler = open_stream},
        {.path = "/txn",
         .request_type = &etcdserverpb__txn_request__descriptor,
         .handler = echo_json,
         .max_request_bytes = 4 * KIB,
         .codec = &etcd_json_codec},
        {.path = "/hold", .handler = hold, .context = held, .codec = &etcd_json_codec},
        {.path = "/watch",
         .kind = RPC_BIDI_STREAMING,
         .request_type = &etcdserverpb__watch_request__descriptor,
         .handler = open_stream,
         .codec = &etcd_json_codec},
    };
    struct rpc_server *server =
        rpc_server_create(loop, &(struct rpc_server_options){
                                    .reason_trailer = "reason",
                                    .max_streams = MAX_CALLS + 2,
                                    .max_calls = MAX_CALLS,
                                    .max_header_bytes = 512,
                                    .max_message_bytes = 256,
                                    .stream_window_bytes = stream_window_bytes,
                                    .connection_request_bytes = 2 * KIB,
                                });
    rpc_server_add_methods(server, methods, COUNT_OF(methods));
    return server;
}

static void exchange(uv_loop_t *loop, int fd, struct slice bytes)
{
    uint8_t ignored[4 * KIB];
    send(fd, bytes.data, bytes.size, MSG_NOSIGNAL);
    do {
        uv_run(loop, UV_RUN_NOWAIT);
    } while (read(fd, ignored, sizeof ignored) > 0);
}

static void converse(const char *preface, size_t stream_window_bytes, struct slice input)
{
    uv_loop_t loop;
    int fds[2];
    struct held_calls held = {0};
    ASSERT(uv_loop_init(&loop) == 0 &&
           socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds) == 0);
    struct rpc_server *server = create_server(&loop, &held, stream_window_bytes);
    rpc_server_adopt(server, fds[0]);

    exchange(&loop, fds[1], slice_from_text(preface));
    /* The size of the input picks whether it comes at once, and whether the client sees the end. */
    bool is_patient = input.size % 3 == 0;
    size_t piece_bytes = input.size % 2 == 0 ? PIECE_BYTES : input.size;
    for (; input.size > 0; input = slice_skip(input, piece_bytes)) {
        piece_bytes = MIN(piece_bytes, input.size);
        exchange(&loop, fds[1], slice_make(input.data, piece_bytes));
    }
    while (is_patient && held.count > 0) {
        rpc_call_reply_bytes(held.calls[--held.count], slice_from_text("late"));
        exchange(&loop, fds[1], SLICE_EMPTY);
    }

    close(fds[1]);
    for (size_t turns = 0; rpc_server_get_usage(server).connections > 0; turns++) {
        ASSERT(turns < MAX_CLOSING_TURNS);
        uv_run(&loop, UV_RUN_NOWAIT);
    }
    while (held.count > 0) {
        rpc_call_finish(held.calls[--held.count]);
    }
    struct rpc_server_usage usage = rpc_server_get_usage(server);
    ASSERT(usage.calls == 0 && usage.request_bytes == 0 && usage.reply_bytes == 0);
    rpc_server_destroy(server);
    uv_run(&loop, UV_RUN_DEFAULT);
    ASSERT(uv_loop_close(&loop) == 0);
}

static void run(struct slice input)
{
    converse("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 0, input);
}

static void run_json(struct slice input)
{
    converse("", 128, input);
}

void fuzz_append_grpc_message(struct buffer *stream, struct slice message, bool compressed)
{
    uint8_t deflated[4 * KIB];
    if (compressed) {
        uLongf size = sizeof deflated;
        ASSERT(compress(deflated, &size, message.data, message.size) == Z_OK);
        message = slice_make(deflated, size);
    }
    buffer_append_u8(stream, compressed);
    buffer_append_u32(stream, message.size);
    buffer_append(stream, message);
}

/* Empties `payload`. */
static void append_frame(struct buffer *out, uint8_t type, uint8_t flags, uint32_t stream,
                         struct buffer *payload)
{
    buffer_append_u32(out, payload->size << 8 | type);
    buffer_append_u8(out, flags);
    buffer_append_u32(out, stream);
    buffer_append(out, buffer_slice(payload));
    buffer_free(payload);
}

/* Headers are HPACK literals without Huffman coding, which the fuzzer can edit. */
static void append_call(struct buffer *out, uint32_t stream, const char *path, struct slice request)
{
    bool is_grpc = strchr(path, '.') != NULL;
    const char *headers[][2] = {
        {":method", "POST"},
        {":scheme", "http"},
        {":path", path},
        {":authority", "a"},
        {"content-type", is_grpc ? "application/grpc" : "application/json"},
        {"te", "trailers"},
        {"grpc-timeout", "100S"},
        {"grpc-encoding", "deflate"},
        {"note-bin", "AAEC"},
    };
    struct buffer payload = {0};
    for (size_t i = 0; i < COUNT_OF(headers); i++) {
        buffer_append_u8(&payload, 0);
        buffer_append_sized(&payload, slice_from_text(headers[i][0]));
        buffer_append_sized(&payload, slice_from_text(headers[i][1]));
    }
    append_frame(out, HEADERS, END_HEADERS, stream, &payload);
    if (is_grpc) {
        fuzz_append_grpc_message(&payload, request, stream % 4 == 3);
    } else {
        buffer_append(&payload, fields_find(request, 1));
    }
    append_frame(out, DATA, 0, stream, &payload);
    append_frame(out, DATA, END_STREAM, stream, &payload);
}

static void add_seed(const char *path, uint32_t field, const char *text, uint32_t call_count)
{
    struct buffer seed = {0};
    struct buffer payload = {0};
    struct buffer request = {0};
    fields_append_sized(&request, field, slice_from_text(text));
    append_frame(&seed, SETTINGS, 0, 0, &payload);
    for (uint32_t i = 0; i < call_count; i++) {
        append_call(&seed, 2 * i + 1, path, buffer_slice(&request));
    }
    buffer_append_u32(&payload, 1);
    append_frame(&seed, WINDOW_UPDATE, 0, 0, &payload);
    buffer_append_u64(&payload, 0);
    append_frame(&seed, PING, 0, 0, &payload);
    buffer_append_u32(&payload, 0);
    append_frame(&seed, RST_STREAM, 0, 1, &payload);
    fuzz_add_seed(buffer_slice(&seed));
    buffer_free(&seed);
    buffer_free(&request);
}

static void make_seeds(void)
{
    static const char reflection[] = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo";
    add_seed("/t.T/Echo", 1, "keyspace", 2);
    add_seed("/t.T/Stream", 2, "key", 2);
    add_seed("/t.T/Hold", 2, "key", MAX_CALLS + 3);
    add_seed("/grpc.health.v1.Health/Check", 1, "t.T", 2);
    add_seed("/grpc.health.v1.Health/Watch", 1, "", 2);
    add_seed(reflection, 3, "grpc/health/v1/health.proto", 2);
    add_seed(reflection, 4, "grpc.health.v1.Health", 2);
    add_seed(reflection, 7, "", 2);
    add_seed("/txn", 1, "{\"compare\":[{}]}", 2);
    add_seed("/watch", 1, "{} {\"progress_request\":{}}", 2);
}

/* The body has a length, and then comes again in chunks. */
static void add_json_seed(const char *target, const char *body)
{
    struct buffer seed = {0};
    buffer_append_format(&seed, "POST %s HTTP/1.1\r\nContent-Length: %zu\r\n\r\n%s", target,
                         strlen(body), body);
    buffer_append_format(
        &seed,
        "POST %s HTTP/1.1\r\nTransfer-Encoding: chunked\r\nExpect: 100-continue\r\n"
        "Grpc-Metadata-Note-Bin: AAEC\r\n\r\n%zx\r\n%s\r\n0\r\n\r\n"
        "HEAD %s HTTP/1.0\r\n\r\n",
        target, strlen(body), body, target);
    fuzz_add_seed(buffer_slice(&seed));
    buffer_free(&seed);
}

static void make_json_seeds(void)
{
    add_json_seed("/txn",
                  "{\"compare\":[{\"key\":\"YQ==\",\"target\":\"MOD\",\"modRevision\":\"-1\"}],"
                  "\"success\":[{\"request_txn\":{\"failure\":[{\"request_range\":"
                  "{\"limit\":2.0,\"keys_only\":true,\"sort_order\":1,\"x\":null}}]}}]}");
    add_json_seed("/watch", "{\"create_request\":{\"key\":\"-_8\",\"filters\":[\"NOPUT\",1]}}\n"
                            "{\"cancel_request\":{\"watch_id\":1,\"\\\"}\":[]}}");
    add_json_seed("/hold?note=a+%62", "{}");
}

const struct fuzz_target grpc_connection_target = {"grpc_connection", run, make_seeds, false};
const struct fuzz_target json_connection_target = {"json_connection", run_json, make_json_seeds,
                                                   false};
