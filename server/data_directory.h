/* A node's data directory: whether this node may use it, and the stores inside it.
 *
 * The first start goes through several stamps, and a crash between any two resumes from the last:
 * this node's name and incarnation; for a founder, the agreement; the admission; and then that the
 * stores exist. No vote or write is promised before the last, and after it no store is ever made.
 */
#pragma once

#include "flotilla/disk/v1/catalog.pb-c.h"
#include "server/config/settings.h"
#include "server/disk/set_aside.h"
#include "server/runtime/disk_gauge.h"
#include "storage/log_store.h"
#include "storage/spool.h"
#include "storage/stamp.h"

struct data_directory {
    const char *path;
    int lock_fd;
    struct set_aside set_aside; /* What earlier nodes left here. */
    bool stamped;
    struct stamp stamp;                             /* As synced, if stamped. */
    const Flotilla__Disk__V1__Admission *admission; /* The stamp's, or NULL. */
    struct arena arena;

    /* NULL until the stores are open. */
    struct engine *log_engine;
    struct engine *state_engine;
    struct witness *witness;
    struct log_store *log_store;
    struct spool_store *spools;
    struct disk_gauge *disk_gauge;
};

/* Locks and inspects the directory, and changes nothing but to finish setting data aside. Damage
 * stops the process. Close it only after success. */
bool data_directory_open(const struct settings *settings, struct data_directory *directory,
                         struct refusal *refusal);

/* Flushes and closes the stores, if they are open, and unlocks. */
void data_directory_close(struct data_directory *directory);

/* The steps. Each blocks until it is durable; the first keeps what an earlier start drew. */
void data_directory_stamp(struct data_directory *directory, const struct settings *settings);
void data_directory_record_agreement(struct data_directory *directory, struct slice agreement);
void data_directory_record_admission(struct data_directory *directory,
                                     const Flotilla__Disk__V1__Admission *admission);
void data_directory_open_stores(struct data_directory *directory, size_t cache_bytes);

/* Blocks. From now on, builds that cannot follow this version refuse the directory. */
void data_directory_raise_version(struct data_directory *directory, uint32_t cluster_version);
