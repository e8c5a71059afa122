/* Restores sources from a backup that has been verified, without any I/O but its input's.
 *
 *   1. Stages every source, so that a name that is taken shows before any data is sent.
 *   2. Reads the file again, and loads the cuts that count.
 *   3. Prepares every source, if the file was still the same.
 *   4. Gives them all their names, in one step.
 *
 * Until the last, nothing that clients use has changed, and it may be dropped at any moment. After
 * a failure its last call deletes what it has staged. One thread makes each restorer_next_call(),
 * and reports its outcome before asking for another. */
#pragma once

#include "groups/backup/calls.h"
#include "groups/backup/outline.h"

struct restore_target {
    const struct backup_entry *entry;
    const char *name;
};

/* What it points to outlives the restorer. */
struct restorer_options {
    const struct backup_outline *outline; /* Complete. */
    const uint8_t *sha256;                /* From the decoder that read it. */
    struct backup_input *input;           /* The same file, at its start. */
    const struct restore_target *targets; /* At least one, in the outline's order. */
    size_t target_count;
    uint64_t restore_id; /* Random, and not zero. */
    bool in_place;

    /* Zero takes what the file has, or the default. */
    uint32_t replicas;
    Flotilla__V1__Policy policy;
    size_t max_copy_bytes;
};

struct restorer *restorer_create(const struct restorer_options *options);
void restorer_destroy(struct restorer *restorer);

/* False once it has ended. */
bool restorer_next_call(struct restorer *restorer, struct backup_call *call);

/* Borrows both. `response` is NULL unless the status is success. */
void restorer_finish_call(struct restorer *restorer, const struct status *status,
                          const void *response);

/* Between two calls: makes it fail with this status, unless it has ended or failed. */
void restorer_give_up(struct restorer *restorer, const struct status *status);

struct restorer_report {
    /* Success so far, or why it has failed. Then nothing has its name, unless `is_in_doubt`. */
    const struct status *status;
    bool is_in_doubt;
    bool has_leftovers;                   /* What was staged could not be deleted. */
    const struct restore_target *current; /* What it is at, or has failed at. May be NULL. */
    uint64_t read_bytes;
};

struct restorer_report restorer_report(const struct restorer *restorer);

/* Whether something had the name of the target with this number when it was staged. */
bool restorer_has_replaced(const struct restorer *restorer, size_t number);
