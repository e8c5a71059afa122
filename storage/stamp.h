/* The stamp: a small file that says whose data directory this is, and of which cluster.
 *
 *   "FLOTILLA" | u32 version | sized node name | u64 incarnation | list digest | u8 founded |
 *   sized agreement | u32 CRC-32C of all before it
 *
 * Every version starts with the same two fields and ends with the checksum. */
#pragma once

#include "base/buffer.h"

#define STAMP_FILE_NAME "stamp"
/* What a crash inside stamp_write() may leave behind. */
#define STAMP_DRAFT_FILE_NAME "stamp.new"

enum { STAMP_VERSION = 1, STAMP_MAX_NAME_BYTES = 128, STAMP_DIGEST_BYTES = 32 };

struct stamp {
    char node_name[STAMP_MAX_NAME_BYTES + 1];
    uint64_t incarnation;
    uint8_t list_digest[STAMP_DIGEST_BYTES]; /* Of the founders that the node was first given. */
    struct buffer agreement; /* Opaque here. Empty until the founders are known; then permanent. */
    bool founded;            /* Every founder confirmed the agreement, and the stores exist. */
};

enum stamp_outcome { STAMP_FOUND, STAMP_ABSENT, STAMP_DAMAGED, STAMP_LATER_VERSION };

/* Fills `stamp` only for STAMP_FOUND. An I/O error in either call stops the process. */
enum stamp_outcome stamp_read(const char *directory, struct stamp *stamp);

/* Synced when it returns. A crash leaves the old stamp or the new. */
void stamp_write(const char *directory, const struct stamp *stamp);

void stamp_free(struct stamp *stamp);
