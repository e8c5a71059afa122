/* Decides when RocksDB collects a column's blob files. With that on, every compaction copies the
 * oldest quarter of all blobs, dead or alive. So it is on only while many are dead.
 * Only the engine includes this. One thread at a time. */
#pragma once

#include <rocksdb/c.h>
#include <stdbool.h>

struct rocks_blobs {
    rocksdb_t *db;
    rocksdb_column_family_handle_t *column;
    size_t unreviewed_bytes;
    bool are_collected;
};

/* Both return NULL, or RocksDB's error. The second reviews once enough was written. */
char *rocks_blobs_review(struct rocks_blobs *blobs);
char *rocks_blobs_count_written(struct rocks_blobs *blobs, size_t bytes);
