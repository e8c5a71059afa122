/* A stream wraps each message and ends it with a line break. A failure has the members of etcd 3.6,
 * `code` and `message`, and also those that clients of 3.4 and 3.5 read. */
#include "server/etcd/json_codec.h"

#include "rpc/wire/text.h"
#include "server/json/canonical.h"

static void *decode(const ProtobufCMessageDescriptor *type, struct slice bytes, struct arena *arena,
                    struct rpc_status *error)
{
    struct status status;
    ProtobufCMessage *message = canonical_read_message(type, bytes, arena, &status);
    if (message == NULL) {
        *error = (struct rpc_status){RPC_INVALID_ARGUMENT, RPC_REASON_INVALID_ARGUMENT,
                                     arena_string(arena, status.message)};
    }
    return message;
}

static void encode(const ProtobufCMessage *message, bool is_streamed, struct buffer *out)
{
    buffer_append(out, is_streamed ? TEXT("{\"result\":") : SLICE_EMPTY);
    canonical_append_message(out, message);
    buffer_append(out, is_streamed ? TEXT("}\n") : SLICE_EMPTY);
}

static void encode_failure(const struct rpc_status *status, bool is_streamed, struct buffer *out)
{
    buffer_append(out, TEXT("{\"error\":"));
    if (is_streamed) {
        buffer_append_format(out, "{\"grpc_code\":%d,\"http_code\":%d", (int)status->code,
                             rpc_code_get_http_status(status->code));
    } else {
        canonical_append_text(out, status->message);
    }
    buffer_append_format(out, ",\"code\":%d,\"message\":", (int)status->code);
    canonical_append_text(out, status->message);
    buffer_append(out, is_streamed ? TEXT("}}\n") : TEXT("}"));
}

const struct rpc_codec etcd_json_codec = {
    .content_type = "application/json",
    .find_end = canonical_find_end,
    .decode = decode,
    .encode = encode,
    .encode_failure = encode_failure,
};
