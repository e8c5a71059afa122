/* The witness: a file beside the log that holds the number of a write known to be synced.
 *
 * RocksDB cannot tell a log that lost its end from one that is whole; a log shorter than its
 * witness says has lost acknowledged writes. The witness may lag but never leads. It is exact after
 * the process dies, and after a power cut as old as the kernel's last write-back.
 *
 *   two slots, written in turn:  u32 version | u64 number | u32 CRC-32C of both
 *
 * One thread at a time. An I/O error stops the process. */
#pragma once

#include <stdint.h>

#define WITNESS_FILE_NAME "witness"

/* Creates the file in `directory` if it is missing. */
struct witness *witness_open(const char *directory);
void witness_sync(struct witness *witness);
/* Syncs the file. */
void witness_close(struct witness *witness);

/* The number in a file that exists, which is left as it is. */
uint64_t witness_read(const char *directory);

/* For log_store_open(). Zero if nothing was recorded. */
uint64_t witness_get_number(const struct witness *witness);

/* Call once the write of this number is synced, and before acting on that. Does not sync. */
void witness_record(struct witness *witness, uint64_t number);
