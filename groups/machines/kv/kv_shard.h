/* A shard, and one run of work on it: an entry or a query. Only the machine's files include this.
 *
 * The state is a few tables, each under a first byte. Numbers in row keys are big-endian.
 *
 *   1                                -> KvHeader
 *   2                                -> KvShape, from its first change on (kv_reshape.h)
 *   3 | key                          -> its latest version, which may be a deletion (kv_version.h)
 *   4 | sized unit | u64 id          -> a lease (kv_lease_table.h)
 *   5 | sized unit | u64 id | key    -> nothing: the key is on the lease
 *   0xF0 to 0xF2                     -> request ids (request_ids.h)
 *   0xF8 | u64 due | u64 lease | ... -> nothing (kv_timers.h)
 *   0xF9 | u64 revision              -> a bundle of changes (kv_history_rows.h)
 *   0xF9 | u64 revision | u32 number -> one change
 *   0xFA | u64 revision              -> KvArrival (kv_arrivals.h)
 *   0xFB | u32 piece                 -> KvControl (kv_staging.h)
 *
 * What moves with a unit comes first, so that a split need not read the rest.
 *
 * Keys are filed as they are even in a hashed keyspace, so every shard lists them in key order.
 *
 * Work is counted in bytes of rows read and written, plus a fixed cost for each row. It comes out
 * the same on every replica, so it may decide where a step stops or whether a request is refused.
 */
#pragma once

#include "flotilla/disk/v1/settings.pb-c.h"
#include "groups/machines/kv/key_layout.h"
#include "groups/machines/kv/kv_command.h"
#include "groups/machines/request_ids.h"

enum kv_table {
    KV_TABLE_HEADER = 1,
    KV_TABLE_SHAPE = 2,
    KV_TABLE_LATEST = 3,
    KV_TABLE_LEASES = 4,
    KV_TABLE_LEASE_KEYS = 5,
    KV_TABLE_RESULTS = REQUEST_IDS_RESULT_TAG,
    KV_TABLE_TIMERS = 0xF8,
    KV_TABLE_HISTORY = 0xF9,
    KV_TABLE_ARRIVALS = 0xFA,
    KV_TABLE_STAGED = 0xFB,
};

enum { KV_FORMAT_VERSION = 1 };

enum {
    KV_READ_WORK = 128,
    KV_WRITE_WORK = 256,
    KV_SEEK_WORK = 2 * KIB,
    KV_STEP_WORK = 4 * MIB,             /* For a scan or a delete that can go on later. */
    KV_COPY_WORK = 16 * MIB,            /* For a copy, which also finishes its transaction. */
    KV_COMMAND_WORK = 32 * MIB,         /* For a transaction, or a shard's part of a batch. */
    KV_WHOLE_DELETE_WORK = 256 * MIB,   /* For etcd's range delete, which cannot be in steps. */
    KV_REQUEST_IDS_STEP_WORK = 2 * MIB, /* What one bounded call on their table counts as. */
};

/* Zero means no bound. */
struct kv_history_bounds {
    uint64_t max_age_ms;
    uint64_t max_bytes;
};

struct kv_shard {
    struct machine machine;
    const struct machine_context *context;
    struct key_layout layout;
    KvShape *shape; /* Its own. Replaced whole, never changed. */
    struct kv_history_bounds history;
    struct kv_history_bounds mirror_history; /* In its place, while the shard is a mirror. */
    bool counts_history;                     /* In its size, and its leases too. */
    KvHeader header;
    struct request_ids request_ids;
    struct kv_load_sample *load_sample; /* Usually NULL. No part of the state. */
};

struct kv_run {
    struct kv_shard *shard;
    KvHeader *header;
    struct arena *arena;
    const struct raft_entry *entry; /* NULL in a query. */
    uint64_t clock_ms;
    uint64_t wall_ms; /* Of its changes: the entry's, unless they are copies. */
    uint64_t work;
    size_t reply_room;
    /* Changes in the open revision. The first raises header->revision. */
    uint32_t change_count;
    /* While it is set, nothing may stop early, and every row's old value is kept. */
    struct kv_savepoint *savepoint;
    /* These two are about the request in hand. */
    const KvSpanSet *lease_bounds;
    Flotilla__Disk__V1__KvCause cause;
    /* Room for encoding, which any call may overwrite. */
    struct buffer row_key;
    struct buffer row_value;
    struct buffer version;
    struct buffer sized_change;
};

typedef Flotilla__Disk__V1__KvSettings KvSettings;

struct key_layout kv_settings_get_layout(const KvSettings *settings);

struct kv_run kv_run_start(struct kv_shard *shard, const struct raft_entry *entry,
                           uint64_t clock_ms);
void kv_run_finish(struct kv_run *run);

/* The next change starts a new revision. */
static inline void kv_run_close_revision(struct kv_run *run)
{
    run->change_count = 0;
}

/* Changes from here on are either kept or undone together. */
void kv_run_set_savepoint(struct kv_run *run);
void kv_run_keep_changes(struct kv_run *run);
void kv_run_undo_changes(struct kv_run *run);

/* Fails with TOO_LARGE once the command has used up KV_COMMAND_WORK. */
bool kv_run_check_work(const struct kv_run *run, struct status *status);
bool kv_refuse_for_work(uint64_t max_work, struct status *status);
/* Takes from the reply's room, or fails with TOO_LARGE. */
bool kv_run_take_room(struct kv_run *run, size_t bytes, struct status *status);
bool kv_refuse_for_room(struct status *status);
/* The same for a request that took effect before. */
bool kv_refuse_to_repeat(struct status *status);

/* These fail with STALE_ROUTE for what another shard owns, and a key also with INVALID_ARGUMENT. */
bool kv_shard_check_key(const struct kv_shard *shard, struct slice key, struct status *status);
bool kv_shard_check_unit(const struct kv_shard *shard, struct slice unit, struct status *status);
bool kv_shard_check_span(const struct kv_shard *shard, const KvSpan *span, struct status *status);
/* Takes sort keys, and also fails while the shard is frozen. */
bool kv_shard_check_range(const struct kv_shard *shard, struct key_span range,
                          struct status *status);

struct key_span kv_shard_get_range(const struct kv_shard *shard);
/* Takes a key or a unit. */
bool kv_shard_owns(const struct kv_shard *shard, struct slice key);
/* Whether rows that it has handed over may still be in its tables, and in its counters. */
bool kv_shard_has_leftovers(const struct kv_shard *shard);

/* Takes a packed KvShape. */
void kv_shard_load_shape(struct kv_shard *shard, struct slice packed);
/* Stores the shape, which may borrow from the one that it replaces. Not under a savepoint. */
void kv_run_set_shape(struct kv_run *run, const KvShape *shape);

_Noreturn void kv_shard_stop_damaged(const struct kv_shard *shard);

/* Stops the process unless what was read from the state makes sense. */
static inline void kv_shard_require_sound(const struct kv_shard *shard, bool sound)
{
    if (!sound) {
        kv_shard_stop_damaged(shard);
    }
}

/* ---- Rows. These count their work; slices last as state_store.h says. ---- */

/* Empties run->row_key, and returns it with the table's byte in it. */
struct buffer *kv_row_start_key(struct kv_run *run, enum kv_table table);

bool kv_row_get(struct kv_run *run, struct slice key, struct slice *value);
/* `value` must not be from kv_row_get(). */
void kv_row_put(struct kv_run *run, struct slice key, struct slice value);
/* The row exists, and `tail` is not empty. */
void kv_row_append(struct kv_run *run, struct slice key, struct slice tail);
void kv_row_delete(struct kv_run *run, struct slice key);

/* Walks the rows whose key is `prefix` followed by something in `span`, which is not empty. */
struct state_cursor *kv_rows_open(struct kv_run *run, struct slice prefix, struct key_span span,
                                  bool reverse);
bool kv_rows_next(struct kv_run *run, struct state_cursor *cursor, struct slice *key,
                  struct slice *value);

/* It may delete the row that it is given. */
typedef void kv_row_visitor(struct kv_run *run, struct slice key, struct slice value,
                            void *context);

/* Visits rows from the key `start` to the end of `last_table`, for about `max_work`. Returns the
 * key to go on at, in the run's arena, or an empty one at the end. */
struct slice kv_rows_visit(struct kv_run *run, struct slice start, enum kv_table last_table,
                           uint64_t max_work, kv_row_visitor *visit, void *context);

/* The key or unit that a row of latest versions, leases, their keys or results is filed under. */
struct slice kv_row_get_subject(struct slice key);
