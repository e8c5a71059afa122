/* Compactions tell RocksDB how many blobs are dead, whether or not they collect them. */
#include "storage/rocks_blobs.h"

#include "base/assert.h"
#include "base/macros.h"

enum { REVIEW_BYTES = 16 * MIB, BYTES_PER_DEAD_BYTE = 10 };

static uint64_t get_bytes(const struct rocks_blobs *blobs, const char *property)
{
    uint64_t bytes = 0;
    ASSERT(rocksdb_property_int_cf(blobs->db, blobs->column, property, &bytes) == 0);
    return bytes;
}

char *rocks_blobs_review(struct rocks_blobs *blobs)
{
    char *error = NULL;
    bool collects = get_bytes(blobs, "rocksdb.live-blob-file-garbage-size") * BYTES_PER_DEAD_BYTE >
                    get_bytes(blobs, "rocksdb.live-blob-file-size");
    if (collects != blobs->are_collected) {
        rocksdb_set_options_cf(blobs->db, blobs->column, 1,
                               (const char *const[]){"enable_blob_garbage_collection"},
                               (const char *const[]){collects ? "true" : "false"}, &error);
    }
    blobs->unreviewed_bytes = 0;
    blobs->are_collected = collects;
    return error;
}

char *rocks_blobs_count_written(struct rocks_blobs *blobs, size_t bytes)
{
    blobs->unreviewed_bytes += bytes;
    return blobs->unreviewed_bytes >= REVIEW_BYTES ? rocks_blobs_review(blobs) : NULL;
}
