/* One job runs at a time, and the next begins once its last call has been answered. */
#include "tests/sim/load/backups.h"

#include <inttypes.h>

#include "tests/sim/checks/backup_rules.h"
#include "tests/sim/checks/chronicle.h"
#include "tests/sim/load/backup_job.h"
#include "tests/sim/load/operations.h"

#define KIND(name) FLOTILLA__V1__SOURCE_KIND__SOURCE_KIND_##name

enum { POLL_MS = 10, MIN_ROUNDS = 2, MAX_ROUNDS = 4, LOST_PERCENT = 5 };

static const struct backup_choice originals[] = {{KIND(KEYSPACE), SHARDED_KEYSPACE, false},
                                                 {KIND(KEYSPACE), "default", false},
                                                 {KIND(LOG), "log0", false}};
static const struct backup_choice copies[] = {
    {KIND(KEYSPACE), RESTORED_PREFIX SHARDED_KEYSPACE, false},
    {KIND(KEYSPACE), RESTORED_PREFIX "default", false},
    {KIND(LOG), RESTORED_PREFIX "log0", false}};

struct backups {
    struct load *load;
    struct sim *sim;
    struct event poll;
    enum { RESTING, TAKING, RESTORING, CHECKING } stage;
    unsigned round_count;
    struct backup_job *job;
    uint64_t first_serial;

    VECTOR(struct backup_image *) images;
    /* The copies are those of one of these backups. */
    VECTOR(const struct backup_image *) candidates;
    bool copies_exist;
    uint64_t seen_revisions[COUNT_OF(copies)]; /* The highest before the last whole restore. */
    uint64_t revisions[COUNT_OF(copies)];
};

static void take_backup(struct backups *backups, const struct backup_choice *choices)
{
    struct rng *rng = &backups->sim->rng;
    backups->first_serial = chronicle_get_serial(backups->sim);
    backups->job = backup_job_take(
        backups->sim,
        &(struct backup_writer_options){
            .choices = choices,
            .choice_count = COUNT_OF(originals) - (backups->sim->scenario.log_group_count == 0),
            .page_bytes = rng_chance(rng, 70) ? rng_between(rng, 1, 1000) : 0});
}

static void begin_restore(struct backups *backups, struct backup_image *image)
{
    struct sim *sim = backups->sim;
    backup_check_cuts(sim, image, backups->first_serial);
    if (image->outline.abandoned_cuts.count > 0) {
        SIM_REACH(sim, BACKUP_CUT_ABANDONED);
    }
    VECTOR_PUSH(&backups->images, image);
    backups->job = backup_job_restore(sim, image, RESTORED_PREFIX, true);
    backups->job->max_answers = rng_chance(&sim->rng, 30) ? rng_between(&sim->rng, 1, 30) : 0;
    backups->stage = RESTORING;
}

static void end_restore(struct backups *backups, const struct backup_job *job)
{
    enum reason reason = job->status.reason;
    /* A late call of a killed restore may take the staged names over. */
    SIM_REQUIRE(reason == REASON_OK || reason == REASON_CLOSED || reason == REASON_NO_SPACE ||
                    reason == REASON_PRECONDITION_FAILED || reason == REASON_NOT_FOUND,
                "a restore has failed: %s", job->status.message);
    if (reason == REASON_OK) {
        if (backups->copies_exist) {
            SIM_REACH(backups->sim, RESTORED_IN_PLACE);
        }
        backups->candidates.count = 0;
        backups->copies_exist = true;
        memcpy(backups->seen_revisions, backups->revisions, sizeof backups->revisions);
    } else if (backups->copies_exist) {
        SIM_REACH(backups->sim, RESTORE_INTERRUPTED);
    }
    if (job->has_asked_to_finish) {
        VECTOR_PUSH(&backups->candidates, backups->images.items[backups->images.count - 1]);
    }
    take_backup(backups, copies);
    backups->stage = CHECKING;
}

static void check_copies(struct backups *backups, const struct backup_image *image)
{
    for (size_t i = 0; i < image->outline.entries.count; i++) {
        const char *name = copies[i].name;
        bool is_whole = false;
        VECTOR_FOREACH (candidate, &backups->candidates) {
            is_whole |= backup_is_restored(*candidate, originals[i].name, image, name);
        }
        SIM_REQUIRE(is_whole, "%s is not what any finished restore has brought", name);
        VECTOR_FOREACH (cut, &image->cuts) {
            if (cut->log == NULL && strcmp(cut->source->name, name) == 0) {
                SIM_REQUIRE(cut->cut->revision > backups->seen_revisions[i],
                            "%s has gone back to revision %" PRIu64, name, cut->cut->revision);
                backups->revisions[i] = MAX(backups->revisions[i], cut->cut->revision);
            }
        }
    }
}

static void end_job(struct backups *backups, struct backup_job *job)
{
    if (backups->stage == RESTORING) {
        end_restore(backups, job);
        return;
    }
    bool may_be_missing = backups->stage == CHECKING && !backups->copies_exist;
    SIM_REQUIRE(job->image != NULL || job->status.reason == REASON_COMPACTED ||
                    (job->status.reason == REASON_NOT_FOUND && may_be_missing),
                "a backup has failed: %s", job->status.message);
    if (backups->stage == TAKING && job->image != NULL) {
        begin_restore(backups, job->image);
        return;
    }
    backups->stage = RESTING;
    if (job->image != NULL) {
        check_copies(backups, job->image);
        backup_image_destroy(job->image);
    }
}

static bool has_rounds_left(const struct backups *backups)
{
    return backups->round_count < (backups->load->running ? MAX_ROUNDS : MIN_ROUNDS);
}

static void go_on(struct sim *sim, struct event *event)
{
    struct backups *backups = CONTAINER_OF(event, struct backups, poll);
    struct backup_job *job = backups->job;
    if (job == NULL && has_rounds_left(backups)) {
        backups->round_count++;
        take_backup(backups, originals);
        backups->job->pause_us =
            rng_chance(&sim->rng, 70) ? sim->scenario.storm_ms * US_PER_MS / 40 : 0;
        backups->stage = TAKING;
    } else if (job == NULL) {
        return;
    } else if (job->max_answers != 0 && job->answer_count + 1 >= job->max_answers &&
               !job->has_ended) {
        SIM_TRACE(sim, "FAULT a restore is killed");
        backup_job_kill(job);
    } else if (job->has_ended && !job->is_calling) {
        backups->job = NULL;
        end_job(backups, job);
        backup_job_destroy(job);
    }
    if (backups->job != NULL) {
        backups->job->lost_percent = backups->load->running ? LOST_PERCENT : 0;
        backups->job->pause_us *= backups->load->running;
    }
    sim_schedule(sim, event, POLL_MS * US_PER_MS);
}

struct backups *backups_create(struct load *load)
{
    struct sim *sim = load->sim;
    if (!sim->scenario.chores[CHORE_BACKUPS]) {
        return NULL;
    }
    struct backups *backups = ALLOC(struct backups);
    *backups = (struct backups){.load = load, .sim = sim, .poll.happen = go_on};
    sim_schedule(sim, &backups->poll, rng_below(&sim->rng, sim->scenario.storm_ms * US_PER_MS / 4));
    return backups;
}

static bool is_over(struct sim *sim, void *context)
{
    (void)sim;
    const struct backups *backups = context;
    return backups->job == NULL && !has_rounds_left(backups);
}

void backups_require_end(struct backups *backups, uint64_t limit_ms)
{
    SIM_REQUIRE(backups == NULL ||
                    sim_run_until(backups->sim, is_over, backups, MIN_ROUNDS * limit_ms),
                "a backup or a restore does not end");
    backups_destroy(backups);
}

void backups_destroy(struct backups *backups)
{
    if (backups == NULL) {
        return;
    }
    sim_cancel(backups->sim, &backups->poll);
    if (backups->job != NULL) {
        if (backups->job->image != NULL) {
            backup_image_destroy(backups->job->image);
        }
        backup_job_destroy(backups->job);
    }
    VECTOR_FOREACH (image, &backups->images) {
        backup_image_destroy(*image);
    }
    VECTOR_FREE(&backups->images);
    VECTOR_FREE(&backups->candidates);
    free(backups);
}
