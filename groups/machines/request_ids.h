/* Remembers the result of each request that had an id, so that a retry takes effect once.
 *
 * Results live in the group's state for at least LIMIT_REQUEST_ID_WINDOW_MS of the group's clock,
 * refusals too: a slow first attempt must not succeed after its retry was refused. Nothing is
 * evicted inside the window. A refusal's message is stored too, so its wording is part of the
 * payload version. The table uses the state keys that start with 0xF0 to 0xFF. */
#pragma once

#include "groups/machines/machine.h"

/* For one group. 50,000 requests a second fill half of the first. */
#define REQUEST_IDS_MAX_COUNT ((uint64_t)32 * 1000 * 1000)
#define REQUEST_IDS_MAX_BYTES ((uint64_t)8 * 1024 * 1024 * 1024)

enum {
    REQUEST_IDS_DEADLINE_STEP_MS = 10 * 1000, /* Windows end on multiples, so ticks are rare. */
    REQUEST_IDS_MAX_EXPIRED = 4096,           /* By one call. */
};

/* Embedded in a machine. */
struct request_ids {
    const struct machine_context *context;
    uint64_t max_count; /* The bounds above; a test may lower them after opening. */
    uint64_t max_bytes;
    /* Results are numbered as they are recorded, which is also the order in which they expire. */
    uint64_t oldest_number;
    uint64_t next_number;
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
