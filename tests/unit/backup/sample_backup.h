/* A small backup with every kind of block, for tests to damage. */
#pragma once

#include "groups/backup/framing.h"

/* The places of its blocks. The keyspace has the cuts below and from "m". */
enum {
    SAMPLE_HEADER,
    SAMPLE_KEYSPACE,
    SAMPLE_ABANDONED_CUT,
    SAMPLE_ABANDONED_KEYS,
    SAMPLE_ABANDONMENT,
    SAMPLE_LOWER_CUT,
    SAMPLE_LOWER_KEYS,
    SAMPLE_LEASES,
    SAMPLE_LOWER_END,
    SAMPLE_UPPER_CUT,
    SAMPLE_UPPER_KEYS,
    SAMPLE_UPPER_END,
    SAMPLE_LOG,
    SAMPLE_LOG_CUT,
    SAMPLE_CHECKPOINT,
    SAMPLE_LOG_STATE,
    SAMPLE_INDEX,
    SAMPLE_RECORDS,
    SAMPLE_LOG_END,
    SAMPLE_TRAILER,
    SAMPLE_BLOCK_COUNT
};

Flotilla__V1__BackupBlock **sample_backup_make(struct arena *arena);

/* Passes over NULL, and stops after a trailer. */
struct slice sample_backup_encode(Flotilla__V1__BackupBlock *const *blocks, size_t count,
                                  struct arena *arena);
