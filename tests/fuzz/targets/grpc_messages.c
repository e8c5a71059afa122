/* The bytes of a gRPC stream: framing, decompression and the checking of requests. The same bytes
 * also serve as the value of each header that has an encoding. */
#include "rpc/wire/fields.h"
#include "rpc/wire/inbox.h"
#include "rpc/wire/text.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/script.h"

enum { MAX_MESSAGE_BYTES = 8 * KIB };

static void check_request(struct slice bytes)
{
    ASSERT(bytes.size <= MAX_MESSAGE_BYTES);
    struct arena arena = {0};
    struct rpc_status error = {0};
    const ProtobufCMessage *script =
        rpc_fields_unpack_checked(&fuzz__script__descriptor, bytes, &arena, &error);
    ASSERT((script == NULL) == (error.code != 0));
    if (script != NULL) {
        ASSERT(rpc_fields_unpack_checked(script->descriptor, message_pack(script, &arena), &arena,
                                         &error) != NULL);
    }
    arena_free(&arena);
}

static void check_message(const struct inbox_message *message)
{
    if (!message->is_compressed) {
        check_request(message->bytes);
        return;
    }
    for (enum encoding encoding = ENCODING_GZIP; encoding <= ENCODING_DEFLATE; encoding++) {
        struct buffer inflated = {0};
        if (rpc_inbox_inflate(encoding, message->bytes, MAX_MESSAGE_BYTES, &inflated) == NULL) {
            check_request(buffer_slice(&inflated));
        }
        buffer_free(&inflated);
    }
}

/* Returns how many bytes made whole messages. */
static size_t receive(struct slice input, size_t piece_bytes)
{
    struct inbox inbox = {0};
    struct inbox_message message;
    size_t taken_bytes = 0;
    while (rpc_inbox_peek(&inbox, MAX_MESSAGE_BYTES, &message) == NULL &&
           (message.is_whole || input.size > 0)) {
        if (message.is_whole) {
            check_message(&message);
            taken_bytes += message.framed_bytes;
            rpc_inbox_drop(&inbox, message.framed_bytes);
        } else {
            struct slice piece = slice_make(input.data, MIN(input.size, piece_bytes));
            rpc_inbox_append(&inbox, piece);
            input = slice_skip(input, piece.size);
        }
    }
    rpc_inbox_free(&inbox);
    return taken_bytes;
}

static void check_header_value(struct slice value)
{
    struct buffer encoded = {0};
    struct buffer decoded = {0};
    uint64_t number = 0;
    rpc_text_parse_timeout(value, &number);
    rpc_text_parse_number(value, &number);
    rpc_text_is_grpc_content_type(value);
    rpc_text_append_base64_decoded(&decoded, value);
    rpc_text_append_percent_decoded(&decoded, value);

    buffer_clear(&decoded);
    rpc_text_append_percent_encoded(&encoded, value);
    rpc_text_append_percent_decoded(&decoded, buffer_slice(&encoded));
    ASSERT(slice_equal(buffer_slice(&decoded), value));

    buffer_clear(&decoded);
    rpc_text_append_repaired(&decoded, value, value.size);
    ASSERT(rpc_text_is_valid(buffer_slice(&decoded)) && decoded.size <= value.size);
    buffer_free(&encoded);
    buffer_free(&decoded);
}

static void run(struct slice input)
{
    ASSERT(receive(input, SIZE_MAX) == receive(input, 7));
    check_header_value(slice_make(input.data, MIN(input.size, 64)));
}

static void make_seeds(void)
{
    struct arena arena = {0};
    const Fuzz__Samples *samples = script_get_samples(&arena);
    for (size_t i = 0; i < samples->n_scripts; i++) {
        struct slice request = message_pack(&samples->scripts[i]->base, &arena);
        struct buffer stream = {0};
        fuzz_append_grpc_message(&stream, request, false);
        fuzz_append_grpc_message(&stream, request, true);
        fuzz_add_seed(buffer_slice(&stream));
        buffer_free(&stream);
    }
    fuzz_add_seed(slice_from_text("100m"));
    fuzz_add_seed(slice_from_text("application/grpc+proto"));
    arena_free(&arena);
}

const struct fuzz_target grpc_messages_target = {"grpc_messages", run, make_seeds, false};
