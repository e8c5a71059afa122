/* Spools: files that only grow, which hold snapshots on their way out or in.
 *
 * Any thread may call, one at a time for each spool, and every call may block. A full disk is an
 * answer; any other I/O error stops the process. */
#pragma once

#include "base/buffer.h"

#define SPOOL_FOLDER_NAME "snapshots"

struct spool_id {
    uint64_t group_id;
    bool incoming;
    uint64_t tag;
};

struct spool_store {
    const struct spool_ops *ops;
    /* What the snapshots that all loops are receiving will take once they are installed. */
    _Atomic uint64_t promised_bytes;
};

typedef void spool_visitor(void *context, struct spool_id id);

struct spool_ops {
    /* Creates the spool if need be. False if the disk is full: a part may have been added. */
    bool (*append)(struct spool_store *store, struct spool_id id, struct slice bytes);
    /* False if the disk is full. Until this, a crash may cut, garble or lose what was appended. */
    bool (*sync)(struct spool_store *store, struct spool_id id);
    /* Replaces the contents of `bytes`: fewer than `size` at the end, none for a missing spool. */
    void (*read)(struct spool_store *store, struct spool_id id, uint64_t offset, size_t size,
                 struct buffer *bytes);
    /* Both do nothing to a missing spool, and a crash may undo a removal. */
    void (*truncate)(struct spool_store *store, struct spool_id id, uint64_t size);
    void (*remove)(struct spool_store *store, struct spool_id id);
    /* The visitor must not call the store. */
    void (*list)(struct spool_store *store, spool_visitor *visit, void *context);
    void (*close)(struct spool_store *store);
};

/* Keeps spools in SPOOL_FOLDER_NAME inside `directory`, and creates that folder if it is missing.
 */
struct spool_store *spool_files_open(const char *directory);
