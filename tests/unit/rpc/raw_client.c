/* Writes headers as plain literals, and reads them with nghttp2's inflater. */
#include "tests/unit/rpc/raw_client.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/reader.h"

enum { FRAME_BYTES = 16384 };

struct raw *raw_connect_silently(void)
{
    struct raw *raw = ALLOC(struct raw);
    raw->fd = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr_in address;
    uv_ip4_addr("127.0.0.1", rpc_listener_get_port(fixture.listener), &address);
    assert_int_equal(connect(raw->fd, (struct sockaddr *)&address, sizeof address), 0);
    setsockopt(raw->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    assert_int_equal(nghttp2_hd_inflate_new(&raw->inflater), 0);
    raw->next_id = 1;
    raw->first_frame_type = -1;
    return raw;
}

struct raw *raw_connect(void)
{
    struct raw *raw = raw_connect_silently();
    raw_write(raw, slice_from_text(NGHTTP2_CLIENT_MAGIC));
    raw_send_frame(raw, NGHTTP2_SETTINGS, 0, 0, SLICE_EMPTY);
    return raw;
}

void raw_close(struct raw *raw)
{
    close(raw->fd);
    for (size_t i = 0; i < RAW_MAX_STREAMS; i++) {
        buffer_free(&raw->streams[i].headers);
        buffer_free(&raw->streams[i].data);
    }
    nghttp2_hd_inflate_del(raw->inflater);
    buffer_free(&raw->input);
    free(raw);
}

static bool write_some(struct raw *raw, struct slice *bytes)
{
    ssize_t size = send(raw->fd, bytes->data, bytes->size, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (size < 0) {
        return errno != EAGAIN;
    }
    *bytes = slice_skip(*bytes, size);
    return bytes->size == 0;
}

void raw_write(struct raw *raw, struct slice bytes)
{
    RUN_UNTIL(write_some(raw, &bytes));
}

void raw_send_frame(struct raw *raw, uint8_t type, uint8_t flags, int id, struct slice payload)
{
    struct buffer frame = {0};
    buffer_append_u32(&frame, payload.size << 8 | type);
    buffer_append_u8(&frame, flags);
    buffer_append_u32(&frame, id);
    buffer_append(&frame, payload);
    raw_write(raw, buffer_slice(&frame));
    buffer_free(&frame);
}

void raw_send_u32(struct raw *raw, uint8_t type, int id, uint32_t value)
{
    value = htonl(value);
    raw_send_frame(raw, type, 0, id, slice_make(&value, sizeof value));
}

static void append_literal(struct buffer *block, const char *text)
{
    size_t size = strlen(text);
    buffer_append_u8(block, MIN(size, 127));
    if (size >= 127) {
        buffer_append_varint(block, size - 127);
    }
    buffer_append(block, slice_make(text, size));
}

int raw_open_exactly(struct raw *raw, const char *const *headers)
{
    struct buffer block = {0};
    for (; headers[0] != NULL; headers += 2) {
        buffer_append_u8(&block, 0);
        append_literal(&block, headers[0]);
        append_literal(&block, headers[1]);
    }
    int id = raw->next_id;
    raw->next_id += 2;
    raw_send_frame(raw, NGHTTP2_HEADERS, NGHTTP2_FLAG_END_HEADERS, id, buffer_slice(&block));
    buffer_free(&block);
    return id;
}

int raw_open(struct raw *raw, const char *path, const char *name, const char *value)
{
    const char *headers[] = {":method",
                             "POST",
                             ":scheme",
                             "http",
                             ":path",
                             path,
                             ":authority",
                             "http://with/slash",
                             "content-type",
                             "application/grpc",
                             name,
                             value,
                             NULL};
    return raw_open_exactly(raw, headers);
}

void raw_send_data(struct raw *raw, int id, struct slice bytes, bool ends)
{
    for (; bytes.size > FRAME_BYTES; bytes = slice_skip(bytes, FRAME_BYTES)) {
        raw_send_frame(raw, NGHTTP2_DATA, 0, id, slice_make(bytes.data, FRAME_BYTES));
    }
    raw_send_frame(raw, NGHTTP2_DATA, ends ? NGHTTP2_FLAG_END_STREAM : 0, id, bytes);
}

void raw_send_prefix(struct raw *raw, int id, uint8_t flag, size_t size)
{
    uint8_t prefix[] = {flag, size >> 24, size >> 16, size >> 8, size};
    raw_send_data(raw, id, slice_make(prefix, sizeof prefix), false);
}

void raw_send_message(struct raw *raw, int id, uint8_t flag, struct slice message, bool ends)
{
    raw_send_prefix(raw, id, flag, message.size);
    raw_send_data(raw, id, message, ends);
}

int raw_call(struct raw *raw, const char *path, struct slice message)
{
    int id = raw_open(raw, path, NULL, NULL);
    raw_send_message(raw, id, 0, message, true);
    return id;
}

static void read_headers(struct raw *raw, struct raw_stream *stream, struct slice block)
{
    stream->header_blocks++;
    for (int flags = 0; (flags & NGHTTP2_HD_INFLATE_FINAL) == 0;) {
        nghttp2_nv header;
        ssize_t used =
            nghttp2_hd_inflate_hd2(raw->inflater, &header, &flags, block.data, block.size, 1);
        assert_true(used >= 0);
        block = slice_skip(block, used);
        if (flags & NGHTTP2_HD_INFLATE_EMIT) {
            buffer_append_format(&stream->headers, "%.*s: %.*s\n", (int)header.namelen, header.name,
                                 (int)header.valuelen, header.value);
        }
    }
    nghttp2_hd_inflate_end_headers(raw->inflater);
}

static void read_frame(struct raw *raw, uint8_t type, uint8_t flags, uint32_t id, struct slice body)
{
    struct raw_stream *stream = &raw->streams[id / 2];
    struct reader reader = reader_make(body);
    if (raw->first_frame_type < 0) {
        raw->first_frame_type = type;
    }
    if (type == NGHTTP2_HEADERS) {
        read_headers(raw, stream, body);
        stream->has_ended = flags & NGHTTP2_FLAG_END_STREAM;
    } else if (type == NGHTTP2_DATA) {
        stream->has_ended = flags & NGHTTP2_FLAG_END_STREAM;
        assert_false(stream->has_ended && strstr((char *)stream->headers.data, "application/grpc"));
        buffer_append(&stream->data, body);
    } else if (type == NGHTTP2_RST_STREAM && !stream->is_reset) {
        stream->is_reset = true;
        stream->reset_code = reader_take_u32(&reader);
    } else if (type == NGHTTP2_WINDOW_UPDATE && id != 0) {
        stream->credit_bytes += reader_take_u32(&reader);
    } else if (type == NGHTTP2_PING) {
        *(flags & NGHTTP2_FLAG_ACK ? &raw->ping_acks : &raw->pings) += 1;
        if (!(flags & NGHTTP2_FLAG_ACK)) {
            slice_copy_to(body, raw->last_ping);
        }
    } else if (type == NGHTTP2_GOAWAY) {
        raw->goaways++;
        raw->goaway_last_id = reader_take_u32(&reader);
        raw->goaway_code = reader_take_u32(&reader);
        slice_copy_to(reader_take(&reader, MIN(reader.rest.size, sizeof raw->goaway_text - 1)),
                      raw->goaway_text);
    }
}

struct raw *raw_receive(struct raw *raw)
{
    uint8_t bytes[FRAME_BYTES];
    ssize_t size = 0;
    while ((size = recv(raw->fd, bytes, sizeof bytes, MSG_DONTWAIT)) > 0) {
        buffer_append(&raw->input, slice_make(bytes, size));
    }
    raw->is_closed |= size == 0 || errno != EAGAIN;
    return raw;
}

struct raw *raw_poll(struct raw *raw)
{
    raw_receive(raw);
    for (;;) {
        struct reader reader = reader_make(buffer_slice(&raw->input));
        uint32_t size_and_type = reader_take_u32(&reader);
        uint8_t flags = reader_take_u8(&reader);
        uint32_t id = reader_take_u32(&reader);
        struct slice body = reader_take(&reader, size_and_type >> 8);
        if (reader.failed) {
            return raw;
        }
        read_frame(raw, size_and_type & 0xff, flags, id, body);
        buffer_drop_front(&raw->input, raw->input.size - reader.rest.size);
    }
}

struct raw_stream *raw_get(struct raw *raw, int id)
{
    return &raw_poll(raw)->streams[id / 2];
}

/* Twice, because an acknowledgement overtakes the frames queued with it. */
void raw_sync(struct raw *raw)
{
    for (int i = 0; i < 2; i++) {
        int acks = raw->ping_acks;
        raw_send_frame(raw, NGHTTP2_PING, 0, 0, slice_from_text("in sync?"));
        RUN_UNTIL(raw_poll(raw)->ping_acks > acks);
    }
}

bool raw_has_header(struct raw *raw, int id, const char *line)
{
    const char *headers = (const char *)raw_get(raw, id)->headers.data;
    return headers != NULL && strstr(headers, line) != NULL;
}

void raw_expect_status(struct raw *raw, int id, enum rpc_code code, const char *reason)
{
    RUN_UNTIL(raw_get(raw, id)->has_ended || raw_get(raw, id)->is_reset);
    char status[32];
    char error[96];
    snprintf(status, sizeof status, "grpc-status: %d\n", code);
    snprintf(error, sizeof error, "test-error: %s\n", reason == NULL ? "" : reason);
    bool has_reason = raw_has_header(raw, id, reason == NULL ? "test-error" : error);
    if (!raw_has_header(raw, id, status) || has_reason != (reason != NULL)) {
        fail_msg("expected %s%sbut got\n%s", status, error, raw_get(raw, id)->headers.data);
    }
}

void raw_expect_reply(struct raw *raw, int id, struct slice message)
{
    raw_expect_status(raw, id, RPC_OK, NULL);
    struct reader reader = reader_make(buffer_slice(&raw_get(raw, id)->data));
    assert_int_equal(reader_take_u8(&reader), 0);
    assert_int_equal(reader_take_u32(&reader), message.size);
    assert_true(!reader.failed && slice_equal(reader.rest, message));
}
