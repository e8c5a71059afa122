/* The stamp: a small file that says whose data directory this is, and of which cluster.
 *
 *   "FLOTILLA" | u32 version | sized node name | u64 incarnation | list digest |
 *   sized listed address | sized listed listener | sized agreement | sized admission |
 *   u32 cluster version | u8 has stores | u32 CRC-32C of all before it
 *
 * Every version starts with the same two fields and ends with the checksum. */
#pragma once

#include "base/buffer.h"

#define STAMP_FILE_NAME "stamp"
/* What a crash inside stamp_write() may leave behind. */
#define STAMP_DRAFT_FILE_NAME "stamp.new"

enum {
    STAMP_VERSION = 1,
    STAMP_MAX_NAME_BYTES = 128,
    STAMP_MAX_ADDRESS_BYTES = 300,
    STAMP_DIGEST_BYTES = 32,
};

struct stamp {
    char node_name[STAMP_MAX_NAME_BYTES + 1];
    uint64_t incarnation;

    /* All zero unless the node was given a list of founders with itself in it: the list's digest,
     * the node's address there, and where it listened for peers at the time. */
    uint8_t list_digest[STAMP_DIGEST_BYTES];
    char listed_address[STAMP_MAX_ADDRESS_BYTES + 1];
    char listed_listener[STAMP_MAX_ADDRESS_BYTES + 1];

    /* Both are opaque here. An agreement stays until an admission replaces it, for good. */
    struct buffer agreement;
    struct buffer admission;

    uint32_t cluster_version; /* A build must follow this payload version to open the stores. */
    bool has_stores;
};

enum stamp_outcome { STAMP_FOUND, STAMP_ABSENT, STAMP_DAMAGED, STAMP_LATER_VERSION };

/* Fills `stamp` only for STAMP_FOUND. An I/O error in either call stops the process. */
enum stamp_outcome stamp_read(const char *directory, struct stamp *stamp);

/* Synced when it returns. A crash leaves the old stamp or the new. */
void stamp_write(const char *directory, const struct stamp *stamp);

void stamp_free(struct stamp *stamp);
