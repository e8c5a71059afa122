/* Checks that blocks make a backup that can be restored, and keeps what is known of its sources.
 * Both a backup that is being taken and one that is being read pass through here.
 *
 *   backup    header | users, roles, keyspaces, log groups, each in order of name | trailer
 *   keyspace  source | cuts whose ranges follow each other and cover every sort key
 *   its cut   cut | keys... | leases... | mark
 *   log group source | cut | checkpoint... | log | (index | records)... | mark
 *
 * A cut may be abandoned at any point, and a source dropped. Its memory grows with the sources,
 * the users and the abandoned cuts, not with the data. One thread uses it. */
#pragma once

#include "base/vector.h"
#include "groups/backup/framing.h"
#include "groups/machines/log/log_index.h"

struct backup_counts {
    uint64_t rows;  /* Keys or records. */
    uint64_t bytes; /* Of those, their values and a checkpoint. */
    uint64_t cuts;
    uint64_t revision; /* The highest. */
    uint64_t writer_epoch;
    uint64_t checkpoint_offset;
};

struct backup_entry {
    const Flotilla__V1__BackupSource *source;
    uint64_t block_number; /* Of its description, from zero. */
    struct backup_counts counts;
};

/* What a block holds, decoded. */
struct backup_rows {
    Flotilla__V1__Rows rows;
    struct slice checkpoint;
};

/* Zero is one that has had no block. */
struct backup_outline {
    const Flotilla__V1__BackupHeader *header;
    VECTOR(const Flotilla__V1__User *) users;
    VECTOR(const Flotilla__V1__AccessRole *) roles;
    VECTOR(struct backup_entry) entries; /* Without those that were dropped. */
    VECTOR(uint64_t) abandoned_cuts;     /* The numbers of their first blocks, rising. */
    uint64_t block_count;
    bool is_complete;

    /* The rest is its own. */
    struct arena arena;
    enum {
        OUTLINE_BETWEEN_SOURCES,
        OUTLINE_BETWEEN_CUTS,
        OUTLINE_AT_KEYS,
        OUTLINE_AT_LEASES,
        OUTLINE_AT_CHECKPOINT,
        OUTLINE_AT_RECORDS,
    } state;
    struct buffer range_start;
    struct buffer range_end;
    struct buffer last_key;
    uint64_t cut_block_number;
    struct backup_counts cut;
    struct sha256 *checkpoint_hashing;
    uint64_t next_offset;
    uint64_t end_offset;
    struct index_version index;
};

/* Safe on any block. `rows` is in `arena`. Returns NULL, or what is wrong, as words that can follow
 * "the block". After that the outline can only be freed. */
const char *backup_outline_take(struct backup_outline *outline,
                                const Flotilla__V1__BackupBlock *block, struct backup_rows *rows,
                                struct arena *arena);
void backup_outline_free(struct backup_outline *outline);

/* The next block of a file, checked by both. Fails as backup_decode() does. */
const Flotilla__V1__BackupBlock *backup_read(struct backup_decoder *decoder,
                                             struct backup_outline *outline,
                                             struct backup_rows *rows, struct arena *arena,
                                             struct status *status);
/* Reads the rest of the file. */
bool backup_verify(struct backup_decoder *decoder, struct backup_outline *outline,
                   struct status *status);

static inline bool backup_is_keyspace(const Flotilla__V1__BackupSource *source)
{
    return source->kind == FLOTILLA__V1__SOURCE_KIND__SOURCE_KIND_KEYSPACE;
}
