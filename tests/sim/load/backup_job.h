/* One run of `flotilla backup` or `flotilla restore`: the shipped writer or restorer, whose calls
 * go to any node and are repeated while their failures may pass. */
#pragma once

#include "groups/backup/restorer.h"
#include "groups/backup/writer.h"
#include "tests/sim/checks/backup_image.h"
#include "tests/sim/world/call.h"
#include "tests/support/memory_input.h"

struct backup_job {
    struct sim *sim;
    /* A script may set these. Unless zero, the job pauses once it has had this many answers. */
    uint64_t max_answers;
    uint64_t pause_us;     /* Typical, between two calls, as for a slow disk. */
    unsigned lost_percent; /* Of replies, so that the call is repeated. */

    uint64_t answer_count;
    bool has_ended;
    struct status status;
    struct backup_image *image; /* What a backup has made. The caller takes it over. */
    bool has_asked_to_finish;   /* A restore, which may then have taken effect. */

    struct backup_writer *writer;
    struct buffer bytes;
    struct restorer *restorer;
    struct memory_input input;
    struct backup_call wanted;
    bool repeats;
    bool is_calling;
    struct sim_call call;
    struct event turn;
    struct arena arena;
};

/* What they are given outlives the job. A restore puts `prefix` before each name. */
struct backup_job *backup_job_take(struct sim *sim, const struct backup_writer_options *options);
struct backup_job *backup_job_restore(struct sim *sim, const struct backup_image *image,
                                      const char *prefix, bool in_place);

/* After a pause. */
void backup_job_resume(struct backup_job *job);

/* As `kill -9` does. A call that is under way may still take effect. */
void backup_job_kill(struct backup_job *job);

/* Runs until it has ended or paused, and none of its calls is under way. */
void backup_job_await(struct backup_job *job, uint64_t limit_ms);

/* Kills and awaits it first. */
void backup_job_destroy(struct backup_job *job);
