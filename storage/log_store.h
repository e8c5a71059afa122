/* The one log that all of a node's groups share: runs of entries, and a few records a group.
 * Runs and records are opaque here. */
#pragma once

#include "storage/engine.h"

/* One group's entries. */
struct log_id {
    uint64_t group_id;
    bool long_lived; /* The entries hold records that stay, so they get their own column. */
};

/* The numbers are stored. */
enum log_record_kind {
    LOG_RECORD_REPLICA = 1,
    LOG_RECORD_HARD_STATE = 2,
    LOG_RECORD_TOMBSTONE = 3,
    LOG_RECORD_SALVAGE = 8,
};

/* ---- A batch: one loop's changes in one turn, in order. It copies what it is given, and building
 * it touches no disk. ---- */

struct log_batch *log_batch_create(void);
void log_batch_destroy(struct log_batch *batch);
size_t log_batch_get_bytes(const struct log_batch *batch);

void log_batch_put_record(struct log_batch *batch, enum log_record_kind kind, uint64_t group_id,
                          struct slice record);
void log_batch_delete_record(struct log_batch *batch, enum log_record_kind kind, uint64_t group_id);

void log_batch_append_run(struct log_batch *batch, struct log_id log, uint64_t first_index,
                          struct slice run);

/* Deletes the runs that start between the two indexes, both included. A run at first_index must be
 * appended in the same batch: it hides the rest of any earlier run that reaches into the gap. */
void log_batch_truncate(struct log_batch *batch, struct log_id log, uint64_t first_index,
                        uint64_t last_index);

/* Frees the runs that lie wholly below new_floor. The entry at new_floor must be durable already,
 * and old_floor is the new_floor of the trim before, or 1. */
void log_batch_trim(struct log_batch *batch, struct log_id log, uint64_t old_floor,
                    uint64_t new_floor);

void log_batch_remove_log(struct log_batch *batch, struct log_id log);

/* ---- The store. Every call may block. ---- */

/* Borrows the engine. Stops the process if the numbered writes have a gap or end below
 * `witnessed_number`, and otherwise makes one write, whose number is this boot's id. */
struct log_store *log_store_open(struct engine *engine, uint64_t witnessed_number);
/* The same for a node that will speak to peers. The token is random, and not zero. */
struct log_store *log_store_boot(struct engine *engine, uint64_t witnessed_number,
                                 uint64_t boot_token);
/* For an empty engine. Its writes are numbered as if `last_number` had been made. */
struct log_store *log_store_create_after(struct engine *engine, uint64_t last_number);
/* Only to read, whatever state the log is in. Says whether writes are missing before its last. */
struct log_store *log_store_open_remains(struct engine *engine, bool *has_gap);
/* Makes the checks of an opening, and returns the number of the last write. Writes nothing. */
uint64_t log_store_check_writes(struct log_store *store, uint64_t witnessed_number);
void log_store_close(struct log_store *store);

/* Higher at every start of the node. */
uint64_t log_store_get_boot_id(const struct log_store *store);

/* Each write also stores what is new in it. */
struct peer_witness *log_store_get_peer_witness(const struct log_store *store);

/* Merges the batches into one synced write and returns its number. One thread at a time. */
uint64_t log_store_write(struct log_store *store, struct log_batch *const *batches, size_t count);

/* Frees the room of the runs that were deleted below this index. Slow; any thread. */
void log_store_reclaim(struct log_store *store, struct log_id log, uint64_t index);

/* In order of group id. Any thread. */
typedef void log_record_visitor(void *context, uint64_t group_id, struct slice record);
void log_store_visit_records(struct log_store *store, enum log_record_kind kind,
                             log_record_visitor *visit, void *context);

/* Visits runs in order, from the one that holds from_index, which is at or above the floor, until
 * the visitor returns false. Entries of a run at or above end_index were replaced and must be
 * ignored; it is UINT64_MAX for the last run. Any thread. */
typedef bool log_run_visitor(void *context, uint64_t first_index, uint64_t end_index,
                             struct slice run);
void log_store_visit_runs(struct log_store *store, struct log_id log, uint64_t from_index,
                          log_run_visitor *visit, void *context);
