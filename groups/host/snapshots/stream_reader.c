/* Takes a spool apart chunk by chunk, and checks all that can be checked without the machine. */
#include <openssl/evp.h>
#include <zstd.h>

#include "base/assert.h"
#include "base/checksum.h"
#include "base/message.h"
#include "base/reader.h"
#include "groups/host/applied_position.h"
#include "groups/host/snapshots/stream.h"

struct snapshot_reader {
    struct arena arena;
    const snapshot_manifest *manifest;
    struct slice packed_header;
    struct spool_store *spools;
    uint32_t payload_version;

    uint64_t offset;
    uint64_t decoded_bytes;
    EVP_MD_CTX *hashing;
    struct buffer frame;
    struct buffer items;
    struct snapshot_contents contents;

    uint8_t last_item; /* Zero at first. */
    struct buffer last_key;
    uint64_t next_index;
    uint64_t chain; /* Of the entry before that one. */
    bool has_position;
    bool has_later_version;
};

bool snapshot_header_is_later(const Flotilla__Disk__V1__SnapshotHeader *header,
                              uint32_t payload_version)
{
    return header->version > SNAPSHOT_VERSION || header->payload_version > payload_version;
}

bool snapshot_manifest_is_sound(const snapshot_manifest *manifest)
{
    const Flotilla__Disk__V1__SnapshotHeader *header = manifest->header;
    if (header == NULL || header->lineage == NULL || header->position == NULL) {
        return false;
    }
    const Flotilla__Disk__V1__LogBase *position = header->position;
    struct raft_config *config = raft_config_from_message(position->configuration);
    bool sound = config != NULL && config->index <= position->index && position->term > 0 &&
                 position->term <= header->term && header->term < INT64_MAX &&
                 position->index > 0 && position->index < INT64_MAX && header->floor_index > 0 &&
                 header->floor_index <= position->index + 1 &&
                 manifest->sha256.len == SNAPSHOT_DIGEST_BYTES && manifest->stored_bytes > 0 &&
                 MAX(manifest->stored_bytes, manifest->decoded_bytes) < INT64_MAX;
    free(config);
    return sound;
}

bool snapshot_read_frame(struct spool_store *spools, struct spool_id id, uint64_t *offset,
                         struct buffer *frame)
{
    spools->ops->read(spools, id, *offset, SNAPSHOT_FRAMING_BYTES, frame);
    struct reader framing = reader_make(buffer_slice(frame));
    uint32_t size = reader_take_u32(&framing);
    uint32_t crc = reader_take_u32(&framing);
    /* A crash may leave zeros, which would pass for an empty frame and its CRC. */
    if (framing.failed || size == 0 || size > SNAPSHOT_MAX_CHUNK_BYTES) {
        return false;
    }
    spools->ops->read(spools, id, *offset + SNAPSHOT_FRAMING_BYTES, size, frame);
    if (frame->size != size || checksum_crc32c(buffer_slice(frame)) != crc) {
        return false;
    }
    *offset += SNAPSHOT_FRAMING_BYTES + size;
    return true;
}

struct snapshot_reader *snapshot_reader_create(const snapshot_manifest *manifest,
                                               struct spool_store *spools, uint32_t payload_version)
{
    struct snapshot_reader *reader = ALLOC(struct snapshot_reader);
    reader->manifest = message_unpack(
        manifest->base.descriptor, message_pack(&manifest->base, &reader->arena), &reader->arena);
    reader->packed_header = message_pack(&manifest->header->base, &reader->arena);
    reader->spools = spools;
    reader->payload_version = payload_version;
    reader->next_index = manifest->header->floor_index;
    reader->hashing = EVP_MD_CTX_new();
    bool started = EVP_DigestInit_ex(reader->hashing, EVP_sha256(), NULL) == 1;
    ASSERT(started && reader->manifest != NULL);
    return reader;
}

void snapshot_reader_destroy(struct snapshot_reader *reader)
{
    if (reader != NULL) {
        EVP_MD_CTX_free(reader->hashing);
        buffer_free(&reader->frame);
        buffer_free(&reader->items);
        buffer_free(&reader->last_key);
        VECTOR_FREE(&reader->contents.rows);
        VECTOR_FREE(&reader->contents.runs);
        arena_free(&reader->arena);
        free(reader);
    }
}

static bool decode_chunk(struct snapshot_reader *reader)
{
    const snapshot_manifest *manifest = reader->manifest;
    struct spool_id id = {manifest->header->group_id, true, manifest->tag};
    if (!snapshot_read_frame(reader->spools, id, &reader->offset, &reader->frame)) {
        return false;
    }
    /* Its two codes for "unknown" are the largest numbers. */
    unsigned long long size = ZSTD_getFrameContentSize(reader->frame.data, reader->frame.size);
    if (size > MIN(SNAPSHOT_MAX_CHUNK_BYTES, manifest->decoded_bytes - reader->decoded_bytes)) {
        return false;
    }
    buffer_clear(&reader->items);
    uint8_t *items = buffer_extend(&reader->items, size);
    reader->decoded_bytes += size;
    return ZSTD_decompress(items, size, reader->frame.data, reader->frame.size) == size &&
           EVP_DigestUpdate(reader->hashing, items, size) == 1;
}

static bool take_position(struct snapshot_reader *reader, struct slice value)
{
    const Flotilla__Disk__V1__LogBase *position = reader->manifest->header->position;
    struct raft_base applied;
    enum raft_decoding decoding = applied_position_decode(value, &applied);
    reader->has_position = true;
    reader->has_later_version |= decoding == RAFT_LATER_VERSION;
    return decoding == RAFT_LATER_VERSION ||
           (decoding == RAFT_DECODED && applied.index == position->index &&
            applied.term == position->term && applied.chain == position->chain &&
            applied.clock_ms == position->clock_ms);
}

static bool take_row(struct snapshot_reader *reader, struct reader *items)
{
    struct state_row row;
    row.key = reader_take_sized(items);
    row.value = reader_take_sized(items);
    if (items->failed || (reader->last_item == SNAPSHOT_ITEM_ROW &&
                          slice_compare(row.key, buffer_slice(&reader->last_key)) <= 0)) {
        return false;
    }
    buffer_assign(&reader->last_key, row.key);
    VECTOR_PUSH(&reader->contents.rows, row);
    return !applied_position_is_key(row.key) || take_position(reader, row.value);
}

static bool take_run(struct snapshot_reader *reader, struct slice run)
{
    struct raft_entries entries = {0};
    enum raft_decoding decoding = raft_run_decode(run, &entries);
    reader->has_later_version |= decoding == RAFT_LATER_VERSION;
    if (decoding != RAFT_DECODED) {
        return decoding == RAFT_LATER_VERSION;
    }
    const struct raft_entry *first = entries.items[0];
    bool joins = first->index == reader->next_index &&
                 (reader->last_item != SNAPSHOT_ITEM_RUN || first->previous_chain == reader->chain);
    VECTOR_PUSH(&reader->contents.runs, (struct snapshot_run){first->index, run});
    VECTOR_FOREACH (entry, &entries) {
        reader->has_later_version |= (*entry)->payload_version > reader->payload_version;
        reader->next_index++;
        reader->chain = (*entry)->chain;
    }
    raft_entries_free(&entries);
    return joins || reader->has_later_version;
}

static bool take_item(struct snapshot_reader *reader, struct reader *items)
{
    uint8_t item = reader_take_u8(items);
    bool taken = false;
    if (reader->last_item == 0) {
        taken = item == SNAPSHOT_ITEM_HEADER &&
                slice_equal(reader_take_sized(items), reader->packed_header);
    } else if (item == SNAPSHOT_ITEM_ROW) {
        taken = reader->last_item != SNAPSHOT_ITEM_RUN && take_row(reader, items);
    } else if (item == SNAPSHOT_ITEM_RUN) {
        taken = take_run(reader, reader_take_sized(items));
    }
    reader->last_item = item;
    return taken;
}

static enum snapshot_reading conclude(struct snapshot_reader *reader)
{
    const snapshot_manifest *manifest = reader->manifest;
    const Flotilla__Disk__V1__LogBase *position = manifest->header->position;
    uint8_t digest[SNAPSHOT_DIGEST_BYTES];
    if (reader->offset != manifest->stored_bytes ||
        reader->decoded_bytes != manifest->decoded_bytes ||
        EVP_DigestFinal_ex(reader->hashing, digest, NULL) != 1 ||
        !slice_equal(slice_make(digest, sizeof digest), slice_from_field(manifest->sha256))) {
        return SNAPSHOT_DAMAGED;
    }
    if (reader->has_later_version) {
        return SNAPSHOT_LATER_VERSION;
    }
    bool entries_reach_position =
        reader->next_index == position->index + 1 &&
        (reader->last_item != SNAPSHOT_ITEM_RUN || reader->chain == position->chain);
    return reader->has_position && entries_reach_position ? SNAPSHOT_WHOLE : SNAPSHOT_DAMAGED;
}

enum snapshot_reading snapshot_reader_next(struct snapshot_reader *reader)
{
    reader->contents.rows.count = 0;
    reader->contents.runs.count = 0;
    if (!decode_chunk(reader)) {
        return SNAPSHOT_DAMAGED;
    }
    for (struct reader items = reader_make(buffer_slice(&reader->items)); items.rest.size > 0;) {
        if (!take_item(reader, &items)) {
            return SNAPSHOT_DAMAGED;
        }
    }
    return reader->offset < reader->manifest->stored_bytes ? SNAPSHOT_MORE : conclude(reader);
}

const struct snapshot_contents *snapshot_reader_get_contents(const struct snapshot_reader *reader)
{
    return &reader->contents;
}
