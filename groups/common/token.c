/* Encodes and checks tokens. */
#include "groups/common/token.h"

#include "base/buffer.h"
#include "base/checksum.h"
#include "base/reader.h"

enum { TOKEN_VERSION = 1, CRC_BYTES = 4 };

struct slice token_encode(const struct token *token, struct arena *arena)
{
    struct buffer bytes = {0};
    buffer_append_u8(&bytes, TOKEN_VERSION);
    buffer_append_u64(&bytes, token->lineage.cluster_id);
    buffer_append_u64(&bytes, token->lineage.epoch);
    buffer_append_varint(&bytes, token->group_id);
    buffer_append_varint(&bytes, token->position.term);
    buffer_append_varint(&bytes, token->position.index);
    buffer_append_varint(&bytes, token->keyspace_id);
    buffer_append_varint(&bytes, token->revision);
    buffer_append_sized(&bytes, token->range_start);
    buffer_append_sized(&bytes, token->range_end);
    buffer_append_u32(&bytes, checksum_crc32c(buffer_slice(&bytes)));

    struct slice encoded = arena_copy(arena, buffer_slice(&bytes));
    buffer_free(&bytes);
    return encoded;
}

static bool refuse_damaged(struct status *status)
{
    return status_fail(
        status, REASON_INVALID_ARGUMENT,
        "the token is damaged or is not a token; pass it exactly as it was returned");
}

bool token_decode(struct slice bytes, struct token *token, struct status *status)
{
    if (bytes.size <= CRC_BYTES) {
        return refuse_damaged(status);
    }
    struct slice body = slice_make(bytes.data, bytes.size - CRC_BYTES);
    struct reader trailer = reader_make(slice_skip(bytes, body.size));
    if (reader_take_u32(&trailer) != checksum_crc32c(body)) {
        return refuse_damaged(status);
    }

    struct reader reader = reader_make(body);
    uint8_t version = reader_take_u8(&reader);
    if (version != TOKEN_VERSION) {
        return status_fail(status, REASON_VERSION_UNSUPPORTED,
                           "the token has version %u and this node reads version %d; upgrade it",
                           version, TOKEN_VERSION);
    }
    token->lineage.cluster_id = reader_take_u64(&reader);
    token->lineage.epoch = reader_take_u64(&reader);
    token->group_id = reader_take_varint(&reader);
    token->position.term = reader_take_varint(&reader);
    token->position.index = reader_take_varint(&reader);
    token->keyspace_id = reader_take_varint(&reader);
    token->revision = reader_take_varint(&reader);
    token->range_start = reader_take_sized(&reader);
    token->range_end = reader_take_sized(&reader);
    return reader_is_done(&reader) || refuse_damaged(status);
}
