/* Does for the writer and the restorer what the commands do. */
#include "tests/sim/load/backup_job.h"

#include <inttypes.h>

#include "groups/common/limits.h"
#include "groups/routing/access/access_routes.h"
#include "groups/routing/backup/backup_routes.h"
#include "groups/routing/mirror/mirror_routes.h"
#include "tests/sim/load/sim_copier.h"

enum { RETRY_PAUSE_MS = 20 };

static bool may_pass(enum reason reason)
{
    return reason == REASON_NOT_LEADER || reason == REASON_NO_QUORUM || reason == REASON_CLOSED ||
           reason == REASON_OVERLOADED || reason == REASON_OUTCOME_UNKNOWN ||
           reason == REASON_STALE_ROUTE;
}

static bool is_paused(const struct backup_job *job)
{
    return job->max_answers != 0 && job->answer_count >= job->max_answers;
}

void backup_job_resume(struct backup_job *job)
{
    uint64_t delay_us =
        job->repeats ? RETRY_PAUSE_MS * US_PER_MS : job->sim->scenario.network_us + job->pause_us;
    sim_schedule(job->sim, &job->turn, sim_draw_delay(job->sim, delay_us));
}

static void take_answer(struct sim_call *call, const struct status *status,
                        const ProtobufCMessage *response)
{
    struct backup_job *job = CONTAINER_OF(call, struct backup_job, call);
    SIM_TRACE(job->sim, "a backup job gets %s %s", reason_get_name(status->reason),
              status_is_ok(status) ? "" : status->message);
    job->is_calling = false;
    if (job->has_ended) {
        return;
    }
    job->repeats = may_pass(status->reason) || rng_chance(&job->sim->rng, job->lost_percent);
    job->answer_count += !job->repeats;
    if (!job->repeats && job->restorer != NULL) {
        restorer_finish_call(job->restorer, status, response);
    } else if (!job->repeats && job->wanted.method != BACKUP_RECORD) {
        job->status = *status;
        job->has_ended = response == NULL ||
                         !backup_writer_take(job->writer, response, &job->bytes, &job->status);
    }
    if (!job->has_ended && !is_paused(job)) {
        backup_job_resume(job);
    }
}

static bool find_call(struct backup_job *job)
{
    if (job->restorer != NULL) {
        bool calls = restorer_next_call(job->restorer, &job->wanted);
        job->status = *restorer_report(job->restorer).status;
        job->has_asked_to_finish |=
            calls && job->wanted.method == BACKUP_FINISH_RESTORE && status_is_ok(&job->status);
        return calls;
    }
    if (backup_writer_next_call(job->writer, &job->wanted) ||
        backup_writer_next_record(job->writer, &job->wanted)) {
        return true;
    }
    job->image = backup_image_create(buffer_slice(&job->bytes));
    return false;
}

static void take_turn(struct sim *sim, struct event *event)
{
    static route_handler *const handlers[] = {
        [BACKUP_LIST_SOURCES] = route_backup_list_sources,
        [BACKUP_LIST_USERS] = route_access_list_users,
        [BACKUP_LIST_ROLES] = route_access_list_roles,
        [BACKUP_READ] = route_backup_read,
        [BACKUP_RECORD] = route_backup_record,
        [BACKUP_BEGIN_RESTORE] = route_restore_begin,
        [BACKUP_COPY_CHANGES] = route_mirror_copy_changes,
        [BACKUP_COPY_RECORDS] = route_mirror_copy_records,
        [BACKUP_RESTORE_LEASES] = route_restore_leases,
        [BACKUP_PREPARE_RESTORE] = route_restore_prepare,
        [BACKUP_FINISH_RESTORE] = route_restore_finish,
    };
    struct backup_job *job = CONTAINER_OF(event, struct backup_job, turn);
    if (!job->repeats && !find_call(job)) {
        job->has_ended = true;
        return;
    }
    const ProtobufCMessage *request = job->wanted.request;
    struct sim_node *node = sim_copier_draw_node(sim);
    SIM_TRACE(sim, "a backup job asks n%" PRIu64 ": %s", node->id, request->descriptor->short_name);
    struct arena *arena = &job->call.arena;
    arena_reset(arena);
    job->is_calling = true;
    job->call.timeout_ms = 2 * sim->scenario.tuning.timing.election_max_ms;
    call_send(&job->call, node, handlers[job->wanted.method],
              message_unpack(request->descriptor, message_pack(request, arena), arena));
}

static struct backup_job *start_job(struct sim *sim)
{
    struct backup_job *job = ALLOC(struct backup_job);
    *job = (struct backup_job){.sim = sim, .call.answer = take_answer, .turn.happen = take_turn};
    backup_job_resume(job);
    return job;
}

struct backup_job *backup_job_take(struct sim *sim, const struct backup_writer_options *options)
{
    struct backup_job *job = start_job(sim);
    job->writer = backup_writer_create(options);
    return job;
}

struct backup_job *backup_job_restore(struct sim *sim, const struct backup_image *image,
                                      const char *prefix, bool in_place)
{
    struct backup_job *job = start_job(sim);
    size_t count = image->outline.entries.count;
    struct restore_target *targets = ARENA_ARRAY(&job->arena, struct restore_target, count);
    for (size_t i = 0; i < count; i++) {
        targets[i].entry = &image->outline.entries.items[i];
        char *name = alloc_format("%s%s", prefix, targets[i].entry->source->name);
        targets[i].name = arena_string(&job->arena, name);
        free(name);
    }
    job->input = memory_input_make(buffer_slice(&image->bytes));
    job->restorer = restorer_create(&(struct restorer_options){
        .outline = &image->outline,
        .sha256 = image->decoder.sha256,
        .input = &job->input.input,
        .targets = targets,
        .target_count = count,
        .restore_id = rng_between(&sim->rng, 1, UINT32_MAX),
        .in_place = in_place,
        .max_copy_bytes = rng_chance(&sim->rng, 50) ? rng_between(&sim->rng, 1, 2000) : 0});
    return job;
}

void backup_job_kill(struct backup_job *job)
{
    if (!job->has_ended) {
        job->has_ended = true;
        status_fail(&job->status, REASON_CLOSED, "it was killed");
    }
    sim_cancel(job->sim, &job->turn);
}

static bool is_still(struct sim *sim, void *context)
{
    (void)sim;
    const struct backup_job *job = context;
    return !job->is_calling && (job->has_ended || is_paused(job));
}

void backup_job_await(struct backup_job *job, uint64_t limit_ms)
{
    SIM_REQUIRE(sim_run_until(job->sim, is_still, job, limit_ms),
                "a backup or a restore does not end; it has had %" PRIu64 " answers",
                job->answer_count);
}

void backup_job_destroy(struct backup_job *job)
{
    backup_job_kill(job);
    if (job->is_calling) {
        backup_job_await(job, LIMIT_MAX_TIMEOUT_MS);
    }
    if (job->writer != NULL) {
        backup_writer_destroy(job->writer);
    }
    if (job->restorer != NULL) {
        restorer_destroy(job->restorer);
    }
    buffer_free(&job->bytes);
    arena_free(&job->call.arena);
    arena_free(&job->arena);
    free(job);
}
