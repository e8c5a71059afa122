/* Writes and checks the frames, the padding and the hash. */
#include "groups/backup/framing.h"

#include <inttypes.h>

#include "base/checksum.h"
#include "base/reader.h"

#define MAGIC "FLOTILLA-BACKUP\n"

enum { PADDED_BYTES = 512 };

static size_t count_padding(uint64_t size)
{
    return (PADDED_BYTES - size % PADDED_BYTES) % PADDED_BYTES;
}

static void finish_hash(struct sha256 *hashing, uint8_t digest[SHA256_BYTES])
{
    struct arena arena = {0};
    slice_copy_to(sha256_finish(hashing, &arena), digest);
    arena_free(&arena);
}

/* ---- Writing ---- */

void backup_encode(struct backup_encoder *encoder, const Flotilla__V1__BackupBlock *block,
                   struct buffer *bytes)
{
    size_t start = bytes->size;
    if (encoder->hashing == NULL) {
        encoder->hashing = sha256_create();
        buffer_append(bytes, slice_from_text(MAGIC));
        buffer_append_u32(bytes, BACKUP_FORMAT_VERSION);
    }
    size_t block_start = bytes->size;
    buffer_append_u32(bytes, (uint32_t)protobuf_c_message_get_packed_size(&block->base));
    message_append(&block->base, bytes);
    buffer_append_u32(bytes, checksum_crc32(slice_skip(buffer_slice(bytes), block_start)));

    bool ends = block->body_case == BACKUP_BLOCK(TRAILER);
    size_t padding = ends ? count_padding(encoder->size + bytes->size - start) : 0;
    memset(buffer_extend(bytes, padding), 0, padding);
    sha256_add(encoder->hashing, slice_skip(buffer_slice(bytes), start));
    if (ends) {
        finish_hash(encoder->hashing, buffer_extend(bytes, SHA256_BYTES));
    }
    encoder->size += bytes->size - start;
}

void backup_encoder_free(struct backup_encoder *encoder)
{
    if (encoder->hashing != NULL) {
        sha256_destroy(encoder->hashing);
    }
}

/* ---- Reading ---- */

/* Appends to the decoder's bytes. False if the input ends first. */
static bool read_more(struct backup_decoder *decoder, size_t size)
{
    struct buffer *bytes = &decoder->bytes;
    size_t count = decoder->input->read(decoder->input, buffer_extend(bytes, size), size);
    bytes->size -= size - count;
    decoder->size += count;
    return count == size;
}

static bool require_more(struct backup_decoder *decoder, size_t size, struct status *status)
{
    return read_more(decoder, size) ||
           status_fail(status, REASON_INVALID_ARGUMENT,
                       "the backup is cut short: it ends after %" PRIu64 " bytes", decoder->size);
}

static uint32_t get_last_u32(const struct backup_decoder *decoder)
{
    struct reader reader = reader_make(
        slice_skip(buffer_slice(&decoder->bytes), decoder->bytes.size - sizeof(uint32_t)));
    return reader_take_u32(&reader);
}

static void pass_bytes(struct backup_decoder *decoder)
{
    sha256_add(decoder->hashing, buffer_slice(&decoder->bytes));
    buffer_clear(&decoder->bytes);
}

static bool read_start(struct backup_decoder *decoder, struct status *status)
{
    decoder->hashing = sha256_create();
    read_more(decoder, strlen(MAGIC));
    if (decoder->size == 0 ||
        !slice_starts_with(slice_from_text(MAGIC), buffer_slice(&decoder->bytes))) {
        return status_fail(status, REASON_INVALID_ARGUMENT, "%s",
                           decoder->size == 0
                               ? "the backup is empty"
                               : "this is no Flotilla backup; if it is compressed or encrypted, "
                                 "undo that first");
    }
    if (!require_more(decoder, sizeof(uint32_t), status)) {
        return false;
    }
    uint32_t version = get_last_u32(decoder);
    pass_bytes(decoder);
    return version == BACKUP_FORMAT_VERSION ||
           status_fail(status, REASON_VERSION_UNSUPPORTED,
                       "the backup has format %" PRIu32 ", and this release reads up to %d; it is "
                       "from a later release, or damaged",
                       version, BACKUP_FORMAT_VERSION);
}

static bool read_ending(struct backup_decoder *decoder, struct status *status)
{
    if (!require_more(decoder, count_padding(decoder->size), status)) {
        return false;
    }
    pass_bytes(decoder);
    finish_hash(decoder->hashing, decoder->sha256);
    if (!require_more(decoder, SHA256_BYTES, status)) {
        return false;
    }
    if (!slice_equal(buffer_slice(&decoder->bytes), slice_make(decoder->sha256, SHA256_BYTES))) {
        return status_fail(status, REASON_INVALID_ARGUMENT,
                           "the backup is damaged: its SHA-256 is not the one that it ends with");
    }
    return !read_more(decoder, 1) ||
           status_fail(status, REASON_INVALID_ARGUMENT,
                       "the backup is followed by other data, after %" PRIu64 " bytes",
                       decoder->size - 1);
}

static bool refuse_block(const struct backup_decoder *decoder, const char *problem,
                         struct status *status)
{
    return status_fail(status, REASON_INVALID_ARGUMENT,
                       "the backup is damaged: the block at byte %" PRIu64 " %s",
                       decoder->block_start, problem);
}

static bool read_frame(struct backup_decoder *decoder, struct slice *body, struct status *status)
{
    decoder->block_start = decoder->size;
    if (!require_more(decoder, sizeof(uint32_t), status)) {
        return false;
    }
    size_t size = get_last_u32(decoder);
    if (size > BACKUP_MAX_BLOCK_BYTES) {
        return refuse_block(decoder, "has an impossible size", status);
    }
    if (!require_more(decoder, size + sizeof(uint32_t), status)) {
        return false;
    }
    struct slice checked = slice_make(decoder->bytes.data, sizeof(uint32_t) + size);
    *body = slice_skip(checked, sizeof(uint32_t));
    return checksum_crc32(checked) == get_last_u32(decoder) ||
           refuse_block(decoder, "has a wrong checksum", status);
}

const Flotilla__V1__BackupBlock *backup_decode(struct backup_decoder *decoder, struct arena *arena,
                                               struct status *status)
{
    struct slice body = SLICE_EMPTY;
    if ((decoder->hashing == NULL && !read_start(decoder, status)) ||
        !read_frame(decoder, &body, status)) {
        return NULL;
    }
    const Flotilla__V1__BackupBlock *block =
        message_unpack(&flotilla__v1__backup_block__descriptor, body, arena);
    if (block == NULL) {
        refuse_block(decoder, "is malformed", status);
        return NULL;
    }
    pass_bytes(decoder);
    return block->body_case != BACKUP_BLOCK(TRAILER) || read_ending(decoder, status) ? block : NULL;
}

void backup_decoder_free(struct backup_decoder *decoder)
{
    if (decoder->hashing != NULL) {
        sha256_destroy(decoder->hashing);
    }
    buffer_free(&decoder->bytes);
}
