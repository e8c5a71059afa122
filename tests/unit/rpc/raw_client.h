/* An HTTP/2 client that frames by hand, so that it can break any rule. It never answers a ping or
 * opens a window unless told to. Each wait turns the fixture's loop. */
#pragma once

#include <nghttp2/nghttp2.h>

#include "tests/unit/rpc/fixture.h"

enum { RAW_MAX_STREAMS = 2048, RAW_WINDOW_BYTES = 65535 };

struct raw_stream {
    struct buffer headers; /* Of every block, as lines of "name: value". */
    struct buffer data;
    int header_blocks;
    size_t credit_bytes;
    bool has_ended; /* By HEADERS, if it is gRPC. */
    bool is_reset;
    uint32_t reset_code;
};

struct raw {
    int fd;
    nghttp2_hd_inflater *inflater;
    struct buffer input;
    int next_id;
    bool is_closed;
    int first_frame_type;
    int ping_acks;
    int pings;
    uint8_t last_ping[8];
    int goaways;
    uint32_t goaway_last_id;
    uint32_t goaway_code;
    char goaway_text[32];
    struct raw_stream streams[RAW_MAX_STREAMS];
};

/* Sends the preface and empty SETTINGS. */
struct raw *raw_connect(void);
struct raw *raw_connect_silently(void);
void raw_close(struct raw *raw);

void raw_write(struct raw *raw, struct slice bytes);
void raw_send_frame(struct raw *raw, uint8_t type, uint8_t flags, int id, struct slice payload);
void raw_send_u32(struct raw *raw, uint8_t type, int id, uint32_t value);

/* `headers` are names and values in turn, then NULL. These return the stream's id. */
int raw_open_exactly(struct raw *raw, const char *const *headers);
/* The usual headers, and one more unless `name` is NULL. */
int raw_open(struct raw *raw, const char *path, const char *name, const char *value);
/* A whole unary request. */
int raw_call(struct raw *raw, const char *path, struct slice message);

void raw_send_data(struct raw *raw, int id, struct slice bytes, bool ends);
void raw_send_prefix(struct raw *raw, int id, uint8_t flag, size_t size);
void raw_send_message(struct raw *raw, int id, uint8_t flag, struct slice message, bool ends);

/* Reads what has come, and returns `raw`. */
struct raw *raw_poll(struct raw *raw);
/* The same, but leaves it in `input`, for a client of HTTP/1.1. */
struct raw *raw_receive(struct raw *raw);
struct raw_stream *raw_get(struct raw *raw, int id);

/* Returns once the server has dealt with all that was sent. */
void raw_sync(struct raw *raw);

bool raw_has_header(struct raw *raw, int id, const char *line);

/* Waits for the trailers. `reason` is NULL if there must be none. */
void raw_expect_status(struct raw *raw, int id, enum rpc_code code, const char *reason);
void raw_expect_reply(struct raw *raw, int id, struct slice message);
