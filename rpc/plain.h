/* Plain HTTP on a gRPC server's port: calls whose messages are text, over HTTP/1.1 or HTTP/2.
 *
 * A method with a codec is called at its path without gRPC's framing and trailers. Its handler sees
 * an ordinary rpc_call, under the same bounds, timeouts and drain. A header is metadata, less any
 * prefix `Grpc-Metadata-`. The first reply, or else the failure, settles the HTTP status. */
#pragma once

#include "rpc/server.h"

/* How far the search for a message's end has come. Zero at its start. */
struct rpc_scan {
    size_t offset;
    uint64_t state; /* The codec's own. */
};

/* `is_streamed` says that the method's replies are a stream. All must be safe on any input. */
struct rpc_codec {
    bool is_for_get; /* And HEAD. Otherwise it is for POST. */
    const char *content_type;

    /* Bidirectional only, as otherwise the whole body is the request. `bytes` begin with a message,
     * not with the white space between two, and grow from call to call. True once the message
     * ends at `scan->offset`. */
    bool (*find_end)(struct rpc_scan *scan, struct slice bytes);
    /* Unless the method is raw. Returns NULL and fills `error`, whose texts may be in `arena`. */
    void *(*decode)(const ProtobufCMessageDescriptor *type, struct slice bytes, struct arena *arena,
                    struct rpc_status *error);
    void (*encode)(const ProtobufCMessage *message, bool is_streamed, struct buffer *out);
    void (*encode_failure)(const struct rpc_status *status, bool is_streamed, struct buffer *out);
};

/* The usual mapping, that of google.rpc.Code. */
int rpc_code_get_http_status(enum rpc_code code);

/* Finds value number `index`, from 0, of a parameter in the URL. It is decoded, a NUL follows it,
 * and it lives as long as the call's arena. */
bool rpc_call_find_parameter(struct rpc_call *call, const char *name, size_t index,
                             struct slice *value);

/* Finishes a unary call of plain HTTP with exactly this. */
void rpc_call_reply_page(struct rpc_call *call, int http_status, struct slice body);
