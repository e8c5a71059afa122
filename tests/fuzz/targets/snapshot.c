/* A received snapshot, through the checks that come before an install. An input is the decoded
 * stream: it is spooled with the right checksums, and its own header goes into the manifest. */
#include <openssl/sha.h>
#include <zstd.h>

#include "base/checksum.h"
#include "base/reader.h"
#include "groups/host/snapshots/stream.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/script.h"
#include "tests/support/memory_spools.h"

static void spool_as_one_chunk(struct spool_store *spools, snapshot_manifest *manifest,
                               struct slice stream, struct arena *arena)
{
    size_t capacity = ZSTD_compressBound(stream.size);
    uint8_t *frame = arena_bytes(arena, capacity);
    size_t size = ZSTD_compress(frame, capacity, stream.data, stream.size, 1);

    struct buffer chunk = {0};
    buffer_append_u32(&chunk, (uint32_t)size);
    buffer_append_u32(&chunk, checksum_crc32c(slice_make(frame, size)));
    buffer_append(&chunk, slice_make(frame, size));
    manifest->stored_bytes = chunk.size;
    spools->ops->append(spools, (struct spool_id){manifest->header->group_id, true, manifest->tag},
                        buffer_slice(&chunk));
    buffer_free(&chunk);
}

static void check_contents(const struct snapshot_contents *contents,
                           const snapshot_manifest *manifest)
{
    for (size_t i = 1; i < contents->rows.count; i++) {
        ASSERT(slice_compare(contents->rows.items[i - 1].key, contents->rows.items[i].key) < 0);
    }
    uint64_t next_index = manifest->header->floor_index;
    VECTOR_FOREACH (run, &contents->runs) {
        struct raft_entries entries = {0};
        ASSERT(raft_run_decode(run->bytes, &entries) == RAFT_DECODED &&
               run->first_index == next_index);
        next_index += entries.count;
        raft_entries_free(&entries);
    }
    ASSERT(next_index == manifest->header->position->index + 1);
}

static void repair_runs(struct reader items)
{
    while (items.rest.size > 0 && !items.failed) {
        uint8_t kind = reader_take_u8(&items);
        struct slice first = reader_take_sized(&items);
        if (kind == SNAPSHOT_ITEM_ROW) {
            reader_take_sized(&items);
        } else if (!items.failed) {
            fuzz_repair_run((uint8_t *)first.data, first.size);
        }
    }
}

static enum snapshot_reading read_stream(struct slice input)
{
    struct arena arena = {0};
    struct slice stream = arena_copy(&arena, input);
    struct reader items = reader_make(stream);
    uint8_t digest[SNAPSHOT_DIGEST_BYTES];
    snapshot_manifest manifest = FLOTILLA__DISK__V1__SNAPSHOT_MANIFEST__INIT;
    reader_take_u8(&items);
    manifest.header = message_unpack(&flotilla__disk__v1__snapshot_header__descriptor,
                                     reader_take_sized(&items), &arena);
    repair_runs(items);
    manifest.sha256 =
        slice_to_field(slice_make(SHA256(stream.data, stream.size, digest), sizeof digest));
    manifest.decoded_bytes = manifest.stored_bytes = stream.size;

    enum snapshot_reading reading = SNAPSHOT_DAMAGED;
    if (snapshot_manifest_is_sound(&manifest)) {
        struct spool_store *spools = memory_spools_create();
        spool_as_one_chunk(spools, &manifest, stream, &arena);
        struct snapshot_reader *reader =
            snapshot_reader_create(&manifest, spools, MACHINE_PAYLOAD_VERSION);
        reading = snapshot_reader_next(reader);
        ASSERT(reading != SNAPSHOT_MORE);
        if (reading == SNAPSHOT_WHOLE) {
            check_contents(snapshot_reader_get_contents(reader), &manifest);
        }
        snapshot_reader_destroy(reader);
        spools->ops->close(spools);
    }
    arena_free(&arena);
    return reading;
}

static void run(struct slice input)
{
    read_stream(input);
}

static void add_spool_as_seed(struct node *node, struct spool_id id)
{
    struct buffer frame = {0};
    struct buffer stream = {0};
    for (uint64_t offset = 0; snapshot_read_frame(node->spools, id, &offset, &frame);) {
        size_t size = ZSTD_getFrameContentSize(frame.data, frame.size);
        ASSERT(ZSTD_decompress(buffer_extend(&stream, size), size, frame.data, frame.size) == size);
    }
    ASSERT(read_stream(buffer_slice(&stream)) == SNAPSHOT_WHOLE);
    fuzz_add_seed(buffer_slice(&stream));
    buffer_free(&frame);
    buffer_free(&stream);
}

static void make_seeds(void)
{
    script_catch_installs(add_spool_as_seed);
}

const struct fuzz_target snapshot_target = {"snapshot", run, make_seeds, false};
