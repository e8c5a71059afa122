/* Turns a cut of the state, and then the retained entries, into chunks. */
#include <inttypes.h>
#include <openssl/evp.h>
#include <zstd.h>

#include "base/assert.h"
#include "base/checksum.h"
#include "base/fatal.h"
#include "base/message.h"
#include "groups/host/log_writes.h"
#include "groups/host/snapshots/stream.h"
#include "groups/machines/stored_entries.h"

enum { COMPRESSION_LEVEL = 1 };

struct snapshot_writer {
    struct arena arena;
    snapshot_manifest manifest;
    uint8_t digest[SNAPSHOT_DIGEST_BYTES];
    EVP_MD_CTX *hashing;
    struct engine_cursor *cut; /* NULL after its last row. */
    struct log_store *log_store;
    struct log_id log;
    uint64_t next_index;
    struct buffer items; /* Of the next chunk. */
};

struct snapshot_writer *snapshot_writer_create(const Flotilla__Disk__V1__SnapshotHeader *header,
                                               struct engine_cursor *cut,
                                               struct log_store *log_store, struct log_id log)
{
    struct snapshot_writer *writer = ALLOC(struct snapshot_writer);
    struct slice packed = message_pack(&header->base, &writer->arena);
    writer->manifest = (snapshot_manifest)FLOTILLA__DISK__V1__SNAPSHOT_MANIFEST__INIT;
    writer->manifest.header = message_unpack(header->base.descriptor, packed, &writer->arena);
    writer->hashing = EVP_MD_CTX_new();
    bool started = EVP_DigestInit_ex(writer->hashing, EVP_sha256(), NULL) == 1;
    ASSERT(started);
    writer->cut = cut;
    writer->log_store = log_store;
    writer->log = log;
    writer->next_index = header->floor_index;
    buffer_append_u8(&writer->items, SNAPSHOT_ITEM_HEADER);
    buffer_append_sized(&writer->items, packed);
    return writer;
}

static void close_cut(struct snapshot_writer *writer)
{
    if (writer->cut != NULL) {
        writer->cut->engine->ops->close_cursor(writer->cut);
        writer->cut = NULL;
    }
}

void snapshot_writer_destroy(struct snapshot_writer *writer)
{
    if (writer != NULL) {
        close_cut(writer);
        EVP_MD_CTX_free(writer->hashing);
        buffer_free(&writer->items);
        arena_free(&writer->arena);
        free(writer);
    }
}

static void add_row(struct snapshot_writer *writer)
{
    struct slice key;
    struct slice value;
    if (!writer->cut->engine->ops->next(writer->cut, &key, &value)) {
        close_cut(writer);
        return;
    }
    buffer_append_u8(&writer->items, SNAPSHOT_ITEM_ROW);
    buffer_append_sized(&writer->items, slice_skip(key, STATE_KEY_PREFIX_BYTES));
    buffer_append_sized(&writer->items, value);
}

struct gathering {
    struct raft_entries entries;
    uint64_t last_index;
    size_t bytes;
    size_t full_bytes;
};

static bool gather_entry(void *context, struct raft_entry *entry)
{
    struct gathering *run = context;
    VECTOR_PUSH(&run->entries, raft_entry_retain(entry));
    run->bytes += raft_entry_get_bytes(entry);
    return entry->index < run->last_index && run->bytes < run->full_bytes &&
           run->entries.count < LOG_FULL_RUN_ENTRIES;
}

static void add_run(struct snapshot_writer *writer, size_t full_bytes)
{
    struct gathering run = {.last_index = writer->manifest.header->position->index,
                            .full_bytes = full_bytes};
    stored_entries_visit(writer->log_store, writer->log, writer->next_index, gather_entry, &run);
    if (run.entries.count == 0) {
        fatal_stop(FATAL_DAMAGED, "group %" PRIu64 ": entry %" PRIu64 " is missing from the log",
                   writer->log.group_id, writer->next_index);
    }
    struct buffer encoded = {0};
    raft_run_encode(run.entries.items, run.entries.count, &encoded);
    buffer_append_u8(&writer->items, SNAPSHOT_ITEM_RUN);
    buffer_append_sized(&writer->items, buffer_slice(&encoded));
    writer->next_index += run.entries.count;
    buffer_free(&encoded);
    raft_entries_free(&run.entries);
}

static bool has_more(const struct snapshot_writer *writer)
{
    return writer->cut != NULL || writer->next_index <= writer->manifest.header->position->index;
}

static void seal_chunk(struct slice items, struct buffer *chunk)
{
    struct buffer frame = {0};
    buffer_reserve(&frame, ZSTD_compressBound(items.size));
    frame.size =
        ZSTD_compress(frame.data, frame.capacity, items.data, items.size, COMPRESSION_LEVEL);
    ASSERT(!ZSTD_isError(frame.size) && MAX(frame.size, items.size) <= SNAPSHOT_MAX_CHUNK_BYTES);
    buffer_clear(chunk);
    buffer_append_u32(chunk, (uint32_t)frame.size);
    buffer_append_u32(chunk, checksum_crc32c(buffer_slice(&frame)));
    buffer_append(chunk, buffer_slice(&frame));
    buffer_free(&frame);
}

bool snapshot_writer_next(struct snapshot_writer *writer, size_t decoded_bytes,
                          struct buffer *chunk)
{
    struct buffer *items = &writer->items;
    while (items->size < decoded_bytes && has_more(writer)) {
        if (writer->cut != NULL) {
            add_row(writer);
        } else {
            add_run(writer, MIN(decoded_bytes, LOG_FULL_RUN_BYTES));
        }
    }
    seal_chunk(buffer_slice(items), chunk);

    snapshot_manifest *manifest = &writer->manifest;
    manifest->decoded_bytes += items->size;
    manifest->stored_bytes += chunk->size;
    manifest->tag = checksum_hash64(buffer_slice(chunk), manifest->tag);
    bool hashed = EVP_DigestUpdate(writer->hashing, items->data, items->size) == 1;
    buffer_clear(items);
    if (!has_more(writer)) {
        hashed = hashed && EVP_DigestFinal_ex(writer->hashing, writer->digest, NULL) == 1;
        manifest->sha256 = slice_to_field(slice_make(writer->digest, sizeof writer->digest));
        buffer_free(items);
    }
    ASSERT(hashed);
    return has_more(writer);
}

const snapshot_manifest *snapshot_writer_get_manifest(const struct snapshot_writer *writer)
{
    return &writer->manifest;
}
