/* What a log group is asked and what it answers. Numbers are varints unless a width is given.
 *
 *   command    one operation, or up to LOG_MAX_OPERATIONS proposals
 *   operation  u8 kind | flags | offset | writer epoch | sized request id | sized records
 *   records    a sized record each
 *   result     for each operation: reason | sized message | u8 remembered | term | index | effect
 *   effect     first offset | next offset | writer epoch
 *   query      flags | offset | limit | max bytes
 *   page       oldest offset | end offset | first offset | for each record: time | sized record
 *
 * Commands stay in the Raft log, whose entries carry their version, and records are read from there
 * in place. An unknown kind or flag is refused, which leaves room for more. */
#pragma once

#include "base/reader.h"
#include "groups/machines/machine.h"

enum {
    LOG_MAX_OPERATIONS = 4096,
    LOG_MAX_RECORDS = 256 * 1024, /* In one proposal. */
    /* The most that a record's offset, time and framing add to a reply. */
    LOG_RECORD_OVERHEAD_BYTES = 32,
};

/* The numbers are stored: add, never renumber. */
enum log_operation_kind { LOG_PROPOSE = 1, LOG_CLAIM = 2, LOG_TRIM = 3 };

struct log_operation {
    enum log_operation_kind kind;
    bool has_offset;
    uint64_t offset; /* The one that a proposal expects, or the first that a trim keeps. */
    uint64_t writer_epoch;
    struct slice request_id;
    struct slice records;
};

/* Appends all of an operation but its records, which take `records_bytes` and must follow. */
void log_operation_begin(const struct log_operation *operation, size_t records_bytes,
                         struct buffer *command);
/* What buffer_append_sized() makes of a record of this size. */
size_t log_record_get_encoded_bytes(size_t size);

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
};

void log_query_append(const struct log_query *query, struct buffer *bytes);
bool log_query_decode(struct slice bytes, struct log_query *query);

struct log_page_head {
    uint64_t oldest_offset;
    uint64_t end_offset;
    uint64_t first_offset;
};

struct log_page_record {
    uint64_t time_ms;
    struct slice data;
};

void log_page_append_head(const struct log_page_head *head, struct buffer *page);
void log_page_append_record(struct log_page_record record, struct buffer *page);
struct log_page_head log_page_take_head(struct reader *page);
struct log_page_record log_page_take_record(struct reader *page);
