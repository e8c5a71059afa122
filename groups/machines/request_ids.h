/* Remembers the result of each request that had an id, so that a retry takes effect once.
 *
 * Results live in the group's state for at least LIMIT_REQUEST_ID_WINDOW_MS of the group's clock,
 * refusals too: a slow first attempt must not succeed after its retry was refused. Nothing is
 * evicted inside the window. A refusal's message is stored too, so its wording is part of the
 * payload version. The table uses the state keys that start with 0xF0 to 0xF2. */
#pragma once

#include "groups/machines/machine.h"

/* For one group. 50,000 requests a second fill half of the first. */
#define REQUEST_IDS_MAX_COUNT ((uint64_t)32 * 1000 * 1000)
#define REQUEST_IDS_MAX_BYTES ((uint64_t)8 * 1024 * 1024 * 1024)

enum {
    REQUEST_IDS_DEADLINE_STEP_MS = 10 * 1000, /* Windows end on multiples, so ticks are rare. */
    REQUEST_IDS_MAX_EXPIRED = 4096,           /* By one call. */
};

enum { REQUEST_IDS_RESULT_TAG = 0xF1 }; /* The first byte of the rows that hold results. */

/* Embedded in a machine. */
struct request_ids {
    const struct machine_context *context;
    struct machine_heir *heir; /* Instead of a context. */
    uint64_t max_count;        /* The bounds above; a test may lower them after opening. */
    uint64_t max_bytes;
    /* Results are numbered as they are recorded, which is also the order in which they expire. */
    uint64_t oldest_number;
    uint64_t next_number;
    uint64_t count;
    uint64_t bytes;
    uint64_t deadline_ms; /* Of the oldest. */
    bool unsaved;
};

struct request_id {
    struct slice scope; /* What the result is filed under and moves with: a unit, or empty. */
    struct slice id;
    uint64_t fingerprint; /* A hash of the request, to notice an id that is used for another. */
};

void request_ids_open(struct request_ids *ids, const struct machine_context *context);
void request_ids_save(struct request_ids *ids);

/* True if the request is new and must be carried out, then recorded. Otherwise fills `result` with
 * the first outcome, with INVALID_ARGUMENT for a reused id, or with OVERLOADED for a full table. */
bool request_ids_admit(struct request_ids *ids, const struct request_id *request,
                       struct machine_result *result);

/* Every replica records the same, so `result` must be complete even if it is not wanted here. */
void request_ids_record(struct request_ids *ids, const struct request_id *request,
                        uint64_t clock_ms, const struct machine_result *result);

/* Forgets a bounded number of results whose window has passed. */
void request_ids_expire(struct request_ids *ids, uint64_t clock_ms);
uint64_t request_ids_get_deadline(const struct request_ids *ids);

/* ---- Moving results to another group ---- */

/* A result as its row holds it. */
struct request_record {
    struct request_id request;
    struct position position;
    struct slice body;
};

/* The key of the request's row. The keys of longer ids of its scope start with it. */
struct slice request_ids_make_key(const struct request_id *request, struct buffer *key);

/* The record borrows from the row. False if that is damaged. */
bool request_ids_decode(struct slice key, struct slice value, struct request_record *record);

/* An empty table that is written to `heir`, and can only adopt and be saved. */
void request_ids_open_for_heir(struct request_ids *ids, struct machine_heir *heir);

/* Records another group's success, unless its id is known. Its window starts anew, and its position
 * becomes zero: that named an entry of the other log. */
void request_ids_adopt(struct request_ids *ids, const struct request_record *record,
                       uint64_t clock_ms);

typedef bool request_scope_filter(const void *context, struct slice scope);

/* Looks at a bounded number of results from `*number` on, which it advances, and forgets those that
 * the filter does not keep. True once it has seen the last. */
bool request_ids_sift(struct request_ids *ids, uint64_t *number, request_scope_filter *keeps,
                      const void *context);
