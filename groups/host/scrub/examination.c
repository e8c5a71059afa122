/* The cut is a call on the state worker, and each step a job in the inspection lane. */
#include "groups/host/scrub/examination.h"

#include <inttypes.h>

#include "base/logging.h"
#include "base/reader.h"
#include "groups/host/inspection.h"
#include "groups/host/scrub/quarantine.h"
#include "groups/machines/stored_entries.h"

enum {
    STEPS_PER_SECOND = 10,
    MAX_STEP_BYTES = MIB,
    SEEK_BYTES = 4 * KIB, /* What any step is taken to cost, besides what it reads. */
};

struct examination {
    struct replica *replica;
    uint64_t round;
    uint64_t asker_node_id; /* Zero until it is asked. */
    uint64_t asked_ms;
    enum { CUTTING, HASHING, READING, DONE } phase;
    struct timer timer;
    bool busy;
    bool dropped;

    /* The call's or the job's, while one is out. The position stays as the call left it. */
    struct state_call call;
    struct job job;
    struct raft_base position;
    struct engine_cursor *cut; /* NULL after its last row. */
    uint64_t state_hash;
    uint64_t next_index;
    uint64_t chain; /* Of the entry before that one, or zero if it was not read. */
    uint64_t damaged_index;
    size_t step_bytes;
};

static size_t get_full_step_bytes(const struct host *host)
{
    return MIN(host->tuning->scrub_bytes_per_second / STEPS_PER_SECOND + 1, MAX_STEP_BYTES);
}

static void close_cut(struct examination *examination)
{
    if (examination->cut != NULL) {
        examination->cut->engine->ops->close_cursor(examination->cut);
        examination->cut = NULL;
    }
}

static void destroy(struct examination *examination)
{
    close_cut(examination);
    free(examination);
}

void examination_stop(struct replica *replica)
{
    struct examination *examination = replica->examination;
    if (examination == NULL) {
        return;
    }
    replica->examination = NULL;
    timers_cancel(&replica->host->timers, &examination->timer);
    examination->dropped = true;
    if (!examination->busy) {
        destroy(examination);
    }
}

/* ---- Off the loop ---- */

static void run_cut(struct state_call *call, struct state_worker *worker)
{
    (void)worker;
    struct examination *examination = CONTAINER_OF(call, struct examination, call);
    struct applier *applier = &examination->replica->applier;
    examination->cut = applier_cut(applier);
    examination->position = applier->applied;
}

static void hash_rows(struct job *job)
{
    struct examination *examination = CONTAINER_OF(job, struct examination, job);
    size_t full_bytes = get_full_step_bytes(examination->replica->host);
    examination->step_bytes =
        inspection_hash_rows(examination->cut, full_bytes, &examination->state_hash);
    if (examination->step_bytes < full_bytes) {
        close_cut(examination);
    }
}

static bool is_step_over(const struct examination *examination)
{
    return examination->next_index > examination->position.index ||
           examination->step_bytes >= get_full_step_bytes(examination->replica->host);
}

static bool pass_entry(void *context, struct raft_entry *entry)
{
    struct examination *examination = context;
    if ((examination->chain != 0 && entry->previous_chain != examination->chain) ||
        (entry->index == examination->position.index &&
         entry->chain != examination->position.chain)) {
        return false;
    }
    examination->next_index++;
    examination->chain = entry->chain;
    examination->step_bytes += raft_entry_get_bytes(entry);
    return !is_step_over(examination);
}

static void read_entries(struct job *job)
{
    struct examination *examination = CONTAINER_OF(job, struct examination, job);
    const struct replica *replica = examination->replica;
    (void)stored_entries_check(replica->host->options.log_store, replica->log,
                               examination->next_index, pass_entry, examination);
    if (!is_step_over(examination)) {
        examination->damaged_index = examination->next_index;
    }
}

/* ---- On the loop ---- */

static void post_report(const struct replica *replica, uint64_t node_id, uint64_t round,
                        scrub_report *report)
{
    scrub_message message = exchange_address(replica->id, round);
    message.body_case = SCRUB_BODY(REPORT);
    message.report = report;
    exchange_post(replica, node_id, &message);
}

static void report_progress(const struct examination *examination)
{
    if (examination->asker_node_id == 0 || examination->phase == CUTTING) {
        return;
    }
    scrub_report report = FLOTILLA__PEER__V1__SCRUB_MESSAGE__REPORT__INIT;
    report.index = examination->position.index;
    report.done = examination->phase == DONE;
    if (report.done) {
        report.state_hash = examination->state_hash;
        report.damaged_index = examination->damaged_index;
        report.copied_from_replica_id = examination->replica->copied_from_id;
    }
    post_report(examination->replica, examination->asker_node_id, examination->round, &report);
}

/* It outlasts the asker's patience with the others. */
static uint64_t get_expiry_ms(const struct examination *examination)
{
    return examination->asked_ms + 2 * exchange_get_patience_ms(examination->replica->host);
}

static void await_rate(struct examination *examination)
{
    struct host *host = examination->replica->host;
    timers_set(&host->timers, &examination->timer, host->scrub.paid_until_us / 1000);
}

/* False if nothing is to follow. */
static bool end_work(struct examination *examination)
{
    examination->busy = false;
    if (examination->dropped) {
        destroy(examination);
        return false;
    }
    host_read_clock(examination->replica->host);
    return true;
}

/* What was trimmed meanwhile needs no check. False if nothing is left. */
static bool find_next_entry(struct examination *examination)
{
    if (examination->next_index < examination->replica->floor_index) {
        examination->next_index = examination->replica->floor_index;
        examination->chain = 0;
    }
    return examination->next_index <= examination->position.index &&
           examination->damaged_index == 0;
}

static void complete(struct examination *examination)
{
    struct replica *replica = examination->replica;
    if (examination->damaged_index != 0) {
        LOG_ERROR("group %" PRIu64 ": entry %" PRIu64 " of the log here is damaged or missing",
                  replica->group->id, examination->damaged_index);
    }
    examination->phase = DONE;
    report_progress(examination);
    timers_set(&replica->host->timers, &examination->timer, get_expiry_ms(examination));
}

static void finish_step(struct job *job)
{
    struct examination *examination = CONTAINER_OF(job, struct examination, job);
    struct replica *replica = examination->replica;
    struct host *host = replica->host;
    if (examination->phase == READING) {
        replica->log_readers--;
        replica_stir(replica);
    }
    if (!end_work(examination)) {
        return;
    }
    uint64_t cost_us =
        (examination->step_bytes + SEEK_BYTES) * 1000000 / host->tuning->scrub_bytes_per_second;
    host->scrub.paid_until_us = MAX(host->scrub.paid_until_us, host->now_ms * 1000) + cost_us;
    examination->phase = examination->cut != NULL ? HASHING : READING;
    if (examination->phase == READING && !find_next_entry(examination)) {
        complete(examination);
    } else {
        await_rate(examination);
    }
}

static void take_timer(struct host *host, struct timer *timer)
{
    struct examination *examination = CONTAINER_OF(timer, struct examination, timer);
    if (host->now_ms >= get_expiry_ms(examination)) {
        examination_stop(examination->replica);
    } else if (examination->phase == DONE) {
        timers_set(&host->timers, timer, get_expiry_ms(examination));
    } else if (examination->phase == READING && !find_next_entry(examination)) {
        complete(examination);
    } else {
        examination->replica->log_readers += examination->phase == READING;
        examination->busy = true;
        examination->step_bytes = 0;
        examination->job =
            (struct job){examination->phase == HASHING ? hash_rows : read_entries, finish_step};
        host_execute(host, JOB_LANE_INSPECTION, &examination->job);
    }
}

static void begin_hashing(struct examination *examination)
{
    examination->phase = HASHING;
    await_rate(examination);
}

static void finish_cut(struct state_call *call)
{
    struct examination *examination = CONTAINER_OF(call, struct examination, call);
    if (end_work(examination)) {
        begin_hashing(examination);
        report_progress(examination);
    }
}

static struct examination *replace(struct replica *replica, uint64_t round)
{
    examination_stop(replica);
    struct examination *examination = ALLOC(struct examination);
    examination->replica = replica;
    examination->round = round;
    examination->asked_ms = replica->host->now_ms;
    examination->timer.fire = take_timer;
    replica->examination = examination;
    return examination;
}

void examination_begin_at_entry(struct replica *replica, const struct raft_entry *entry,
                                struct engine_cursor *cut)
{
    if (replica->raft == NULL) {
        cut->engine->ops->close_cursor(cut);
        return;
    }
    struct reader body = reader_make(raft_entry_get_body(entry));
    struct examination *examination = replace(replica, reader_take_u64(&body));
    examination->position =
        (struct raft_base){entry->index, entry->term, entry->chain, entry->clock_ms};
    examination->cut = cut;
    begin_hashing(examination);
}

static struct examination *find(const struct replica *replica, uint64_t round)
{
    struct examination *examination = replica->examination;
    return examination != NULL && examination->round == round ? examination : NULL;
}

void examination_take_ask(struct replica *replica, uint64_t from_node_id,
                          const scrub_message *message)
{
    if (replica->quarantine != NULL) {
        scrub_report report = FLOTILLA__PEER__V1__SCRUB_MESSAGE__REPORT__INIT;
        report.quarantined = true;
        post_report(replica, from_node_id, message->round, &report);
        return;
    }
    struct examination *examination = find(replica, message->round);
    if (examination == NULL && message->ask->begins && replica->raft != NULL && !replica->empty) {
        examination = replace(replica, message->round);
        examination->busy = true;
        examination->call = (struct state_call){run_cut, finish_cut};
        state_queue_call(replica->host, &examination->call);
    }
    if (examination != NULL) {
        examination->asker_node_id = from_node_id;
        examination->asked_ms = replica->host->now_ms;
        report_progress(examination);
    }
}

void examination_take_judgement(struct replica *replica, const scrub_message *message)
{
    const struct examination *examination = find(replica, message->round);
    if (examination == NULL || examination->phase != DONE) {
        return;
    }
    if (message->body_case == SCRUB_BODY(CONFIRM) && replica->copied_from_id != 0) {
        replica->copied_from_id = 0;
        replica_store_record_anew(replica);
    } else if (message->body_case == SCRUB_BODY(CONDEMN) &&
               message->condemn->configuration_index == raft_get_config(replica->raft)->index) {
        quarantine_begin(replica, message->condemn->sound_node_ids,
                         message->condemn->n_sound_node_ids);
    }
}
