/* What a log group is asked and what it answers. Numbers are varints unless a width is given.
 *
 *   command    one operation; or up to LOG_MAX_OPERATIONS: proposals, or a LOG_COPY and its own
 *   operation  u8 kind | flags | offset | writer epoch | sized request id | details | sized data
 *   details    only with their flag: time | upload | piece | sized hash | sized base hash
 *   data       of a proposal, a sized record each
 *   result     for each operation: reason | sized message | u8 remembered | term | index | effect
 *   effect     first offset | next offset | writer epoch
 *   query      flags | offset | limit | max bytes
 *   page       oldest offset | end offset | first offset | checkpoint | each record: time | sized
 *   checkpoint offset | size | sized hash
 *   question   u8 0x7F | a flotilla.disk.v1.LogQuestion, whose answer is a LogAnswer
 *
 * Commands stay in the Raft log, whose entries carry their version, and records are read from there
 * in place. An unknown kind or flag is refused, which leaves room for more. */
#pragma once

#include "base/reader.h"
#include "flotilla/disk/v1/log.pb-c.h"
#include "groups/machines/machine.h"

enum {
    LOG_MAX_OPERATIONS = 4096,
    LOG_MAX_RECORDS = 256 * 1024, /* In one proposal. */
    /* The most that a record's offset, time and framing add to a reply. */
    LOG_RECORD_OVERHEAD_BYTES = 32,

    LOG_INDEX_HASH_BYTES = 16,
    LOG_MAX_INDEX_BYTES = 1024 * 1024, /* Of a full index, and of all its deltas. */
    LOG_MAX_DELTAS = 256,

    LOG_CHECKPOINT_HASH_BYTES = 32,
    LOG_MAX_PIECE_BYTES = 1024 * 1024,
    LOG_MAX_UPLOADS = 4, /* Under way at once. */
    LOG_UPLOAD_IDLE_MS = 60 * 1000,

    LOG_MAX_CURSOR_BYTES = 4096,
};

/* That a mirror may skip to, so that its offsets never wrap. */
#define LOG_MAX_OFFSET ((uint64_t)INT64_MAX)
#define LOG_MAX_CHECKPOINT_BYTES ((uint64_t)64 * 1024 * 1024 * 1024)

/* The numbers are stored: add, never renumber. */
enum log_operation_kind {
    LOG_PROPOSE = 1, /* May expect an `offset`, and an index with the `hash`. */
    LOG_CLAIM = 2,
    LOG_TRIM = 3,      /* Keeps the records from `offset` on. May be `forced`. */
    LOG_SET_INDEX = 4, /* A `hash`, for a delta a `base_hash`, and the blob as data. */
    LOG_SEAL = 5,      /* From then on nothing changes the records' end or the index. */

    /* Of a checkpoint for `offset`. The effect's first_offset is the number of the upload. */
    LOG_BEGIN_UPLOAD = 6,
    LOG_ADD_PIECE = 7, /* To the `upload`, numbered from zero. A repeat changes nothing. */
    /* Has `piece` pieces, with the SHA-256 `hash`. May be `trimming`. Safe to repeat. */
    LOG_FINISH_UPLOAD = 8,
    LOG_ABANDON_UPLOAD = 9,

    /* A mirror's records, index, uploads and seal come only behind this, in the same command, which
     * takes effect whole or not at all and has one outcome: that of the last operation, or a
     * refusal. `offset` must be the number of copies before it, and its data becomes the cursor.
     *
     * What follows is nothing; or a trim or one operation of an upload; or any proposals, index
     * changes, skips and a seal. A proposal then needs its `offset` and `time_ms`. An upload ends
     * all others, may be for an offset beyond the end, and skips there when it is finished, unless
     * that is `forced`.
     *
     * One that is `forced` stands alone and only raises the number, to interrupt a copier. */
    LOG_COPY = 10,
    LOG_SKIP = 11, /* Only in a copy: removes all records, and goes on at `offset`. */
    /* A mirror takes writes from then on, and no more copies. Unless this is `forced`, its last
     * copy must have said that it is `whole`. For a restore, its writer epoch rises to
     * `writer_epoch`, and later claims go on above `offset`. */
    LOG_PROMOTE = 12,
};

struct log_operation {
    enum log_operation_kind kind;
    bool has_offset;
    bool forced;
    bool trimming;
    bool whole;
    uint64_t offset;
    uint64_t writer_epoch;
    struct slice request_id;
    uint64_t time_ms;
    uint64_t upload;
    uint64_t piece;
    struct slice hash;
    struct slice base_hash;
    struct slice data;
};

void log_operation_append(const struct log_operation *operation, struct buffer *command);
/* Appends all of an operation but its data, which takes `data_bytes` and must follow. */
void log_operation_begin(const struct log_operation *operation, size_t data_bytes,
                         struct buffer *command);
/* What buffer_append_sized() makes of a record of this size. */
size_t log_record_get_encoded_bytes(size_t size);

/* When its records were appended: to the original, if it is a copy. */
static inline uint64_t log_proposal_get_time(const struct log_operation *proposal,
                                             const struct raft_entry *entry)
{
    return proposal->time_ms != 0 ? proposal->time_ms : entry->wall_ms;
}

/* Whether a writer may give an index this hash. */
bool log_index_hash_is_valid(struct slice hash);

/* False if it is malformed. Does not look inside the records. */
bool log_operation_take(struct reader *command, struct log_operation *operation);

struct log_effect {
    uint64_t first_offset; /* Of the proposal's records; after a trim, of the log's. */
    uint64_t next_offset;
    uint64_t writer_epoch;
};

void log_effect_append(const struct log_effect *effect, struct buffer *bytes);
struct log_effect log_effect_take(struct reader *reader);

struct log_outcome {
    struct status status;
    bool remembered; /* Under its request id, so every other attempt has this outcome too. */
    struct position position;
    struct log_effect effect;
};

void log_outcome_append(const struct log_outcome *outcome, struct buffer *result);
bool log_outcome_take(struct reader *result, struct log_outcome *outcome);

struct log_query {
    bool has_offset;
    uint64_t offset;
    uint64_t limit; /* Zero means none, as for max_bytes. */
    uint64_t max_bytes;
    bool allows_checkpoint;
};

void log_query_append(const struct log_query *query, struct buffer *bytes);
bool log_query_decode(struct slice bytes, struct log_query *query);

void log_question_append(const Flotilla__Disk__V1__LogQuestion *question, struct buffer *bytes);
/* NULL unless the bytes are a question. */
const Flotilla__Disk__V1__LogQuestion *log_question_decode(struct slice bytes, struct arena *arena);

struct log_page_head {
    uint64_t oldest_offset;
    uint64_t end_offset;
    uint64_t first_offset;
    /* Unless the hash is empty, the reader must load this checkpoint first. */
    uint64_t checkpoint_offset;
    uint64_t checkpoint_bytes;
    struct slice checkpoint_hash;
};

struct log_page_record {
    uint64_t time_ms;
    struct slice data;
};

void log_page_append_head(const struct log_page_head *head, struct buffer *page);
void log_page_append_record(struct log_page_record record, struct buffer *page);
struct log_page_head log_page_take_head(struct reader *page);
struct log_page_record log_page_take_record(struct reader *page);
