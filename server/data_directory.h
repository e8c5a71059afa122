/* A node's data directory: whether this node may use it, and the stores inside it.
 *
 * The first start goes through three stamps, and a crash between any two resumes from the last:
 * this node's name and incarnation; then the founders' agreement; then, once the stores exist,
 * "founded". Nothing is promised to anyone before the third, and after it no store is ever made. */
#pragma once

#include "server/config/settings.h"
#include "server/runtime/disk_gauge.h"
#include "storage/log_store.h"
#include "storage/stamp.h"

struct data_directory {
    const char *path;
    int lock_fd;
    bool stamped;
    struct stamp stamp; /* As synced, if stamped. */

    /* NULL until the stores are open. */
    struct engine *log_engine;
    struct engine *state_engine;
    struct witness *witness;
    struct log_store *log_store;
    struct disk_gauge *disk_gauge;
};

/* Locks and inspects the directory, and changes nothing in it. Close it only after success. */
bool data_directory_open(const struct settings *settings, struct data_directory *directory,
                         struct refusal *refusal);

/* Flushes and closes the stores, if they are open, and unlocks. */
void data_directory_close(struct data_directory *directory);

/* The three steps. Each blocks until it is durable; the first does nothing if it was done. */
void data_directory_stamp(struct data_directory *directory, const struct settings *settings);
void data_directory_record_agreement(struct data_directory *directory, struct slice agreement);
void data_directory_open_stores(struct data_directory *directory, size_t cache_bytes);
