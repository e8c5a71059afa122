/* All that counts of a backup, decoded and in memory. */
#pragma once

#include "groups/backup/outline.h"

/* One cut of a keyspace, or that of a log. */
struct image_cut {
    const Flotilla__V1__BackupSource *source;
    const Flotilla__V1__BackupCut *cut;
    VECTOR(const Flotilla__V1__Change *) keys;
    const Flotilla__V1__BackupLogState *log;
    struct buffer checkpoint;
    VECTOR(const Flotilla__V1__FeedRecord *) records;
    VECTOR(struct slice) index_hashes; /* Of each record. */
    struct slice last_index_hash;      /* All zero for none, like those. */
};

struct backup_image {
    struct buffer bytes;
    struct backup_decoder decoder;
    struct backup_outline outline;
    VECTOR(struct image_cut) cuts;
    struct arena arena;
};

/* Copies the file, and fails the run unless it is sound. */
struct backup_image *backup_image_create(struct slice bytes);
void backup_image_destroy(struct backup_image *image);

/* NULL if it has no source of that name. */
const struct backup_entry *backup_image_find(const struct backup_image *image, const char *name);
