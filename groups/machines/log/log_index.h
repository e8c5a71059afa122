/* A log group's index: its writers' blobs, each in force from the offset at which it was set.
 *
 *   0x03 | u64 offset | u64 number -> blob size | version
 *   0x04 | u64 number              -> sized hash | sized base hash | blob
 *   version:  number | number of its full index | bytes of the deltas since | hash
 */
#pragma once

#include "groups/machines/log/log_command.h"

/* The index after one change. Zero is no index. */
struct index_version {
    uint64_t number;
    uint64_t full_number;
    uint64_t delta_bytes;
    uint8_t hash[LOG_INDEX_HASH_BYTES];
};

struct log_index {
    const struct machine_context *context;
    struct index_version latest;
    uint64_t latest_offset;
    uint64_t needed_number; /* No retained record needs a change below this. */
    uint64_t swept_number;  /* The changes up to this one are deleted. */
    uint64_t swept_offset;  /* Its offset. */
    uint64_t stored_bytes;
};

static inline struct slice index_version_get_hash(const struct index_version *version)
{
    return slice_make(version->hash, sizeof version->hash);
}

/* Moves past a LOG_SET_INDEX, or fails with PRECONDITION_FAILED and stays. */
bool index_version_advance(struct index_version *version, const struct log_operation *change,
                           struct status *status);

/* `index` starts with only its context set, which is also a log without an index. */
void log_index_decode(struct log_index *index, struct reader *reader);
void log_index_encode(const struct log_index *index, struct buffer *bytes);

/* Fails as index_version_advance() does. `offset` is the log's end. */
bool log_index_set(struct log_index *index, const struct log_operation *change, uint64_t offset,
                   struct status *status);

/* Deletes a bounded number of the changes that no record from `oldest_offset` on needs. */
void log_index_sweep(struct log_index *index, uint64_t oldest_offset);
bool log_index_needs_sweep(const struct log_index *index);

/* What is in force at an offset that is not trimmed. */
struct index_version log_index_find(const struct log_index *index, uint64_t offset);

/* The offset of the first change above this one, or UINT64_MAX. */
uint64_t log_index_find_next_change(const struct log_index *index, uint64_t offset);

/* A change that is not swept, in the machine's scratch. */
Flotilla__V1__Index *log_index_load_change(const struct log_index *index, uint64_t number);
