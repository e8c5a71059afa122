/* A snapshot's contents as bytes. A spool is a series of chunks, each of whole items:
 *
 *   chunk   u32 size | u32 CRC-32C | one zstd frame of that size and CRC
 *   stream  header | row ... | run ...
 *
 *   header  u8 = 1 | sized SnapshotHeader
 *   row     u8 = 2 | sized key | sized value      the group's state, in order of key
 *   run     u8 = 3 | sized run                    a log group's retained entries: see raft/run.c
 *
 * Everything here may block, and one thread at a time uses a writer or a reader. */
#pragma once

#include "base/macros.h"
#include "base/vector.h"
#include "flotilla/disk/v1/snapshot.pb-c.h"
#include "storage/log_store.h"
#include "storage/spool.h"
#include "storage/state_store.h"

enum {
    SNAPSHOT_VERSION = 1,
    SNAPSHOT_FRAMING_BYTES = 8,
    SNAPSHOT_MAX_CHUNK_BYTES = 16 * MIB, /* Stored or decoded. Well above the largest item. */
    SNAPSHOT_DIGEST_BYTES = 32,
};

enum snapshot_item { SNAPSHOT_ITEM_HEADER = 1, SNAPSHOT_ITEM_ROW = 2, SNAPSHOT_ITEM_RUN = 3 };

typedef Flotilla__Disk__V1__SnapshotManifest snapshot_manifest;

/* ---- Writing ---- */

/* Copies the header, and takes the cut over. The log must keep the header's entries meanwhile. */
struct snapshot_writer *snapshot_writer_create(const Flotilla__Disk__V1__SnapshotHeader *header,
                                               struct engine_cursor *cut,
                                               struct log_store *log_store, struct log_id log);
void snapshot_writer_destroy(struct snapshot_writer *writer);

/* Replaces `chunk` with the next one, which ends with the item that takes it to `decoded_bytes`.
 * False if it is the last. */
bool snapshot_writer_next(struct snapshot_writer *writer, size_t decoded_bytes,
                          struct buffer *chunk);

/* Its sizes grow with each chunk, and it is complete after the last. */
const snapshot_manifest *snapshot_writer_get_manifest(const struct snapshot_writer *writer);

/* ---- Reading; safe on any bytes ---- */

/* Whether it takes a later build than this one, which follows `payload_version`. */
bool snapshot_header_is_later(const Flotilla__Disk__V1__SnapshotHeader *header,
                              uint32_t payload_version);

/* Whether it has every part, and they fit together. Says nothing of versions. */
bool snapshot_manifest_is_sound(const snapshot_manifest *manifest);

/* If a whole chunk starts at `*offset`, puts its frame in `frame` and moves the offset past it. */
bool snapshot_read_frame(struct spool_store *spools, struct spool_id id, uint64_t *offset,
                         struct buffer *frame);

struct snapshot_run {
    uint64_t first_index;
    struct slice bytes;
};

/* One chunk's. */
struct snapshot_contents {
    VECTOR(struct state_row) rows;
    VECTOR(struct snapshot_run) runs;
};

enum snapshot_reading {
    SNAPSHOT_MORE,
    SNAPSHOT_WHOLE, /* That was the last chunk, and all of the stream matches the manifest. */
    SNAPSHOT_DAMAGED,
    SNAPSHOT_LATER_VERSION, /* It is whole, but holds something of a later version. */
};

/* Reads the incoming spool of a sound manifest, which it copies. */
struct snapshot_reader *snapshot_reader_create(const snapshot_manifest *manifest,
                                               struct spool_store *spools,
                                               uint32_t payload_version);
void snapshot_reader_destroy(struct snapshot_reader *reader);

/* Call it again only after SNAPSHOT_MORE. */
enum snapshot_reading snapshot_reader_next(struct snapshot_reader *reader);

/* They last until the next call. */
const struct snapshot_contents *snapshot_reader_get_contents(const struct snapshot_reader *reader);
