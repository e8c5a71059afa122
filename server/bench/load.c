/* Each call takes a slot. In a closed loop a slot starts its next call when its last one ends; in
 * an open loop it waits until one is due, so the backlog is only a count. A call that a node did
 * not take goes to the next channel; nothing else is sent twice. */
#include "server/bench/load.h"

#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "groups/common/status.h"
#include "server/bench/metronome.h"
#include "server/bench/pipeline.h"

enum { TICK_MS = 20, PROGRESS_US = 1000 * 1000, US_PER_MS = 1000, NS_PER_US = 1000 };

struct slot {
    STAILQ_ENTRY(slot) entry; /* While it is idle or resting. */
    struct run *run;
    size_t channel;
    struct rpc_channel *guided; /* Unless NULL, the call went there instead. */
    uint64_t number;
    uint64_t started_us;
    size_t tried_count; /* Channels that this call has been offered to. */
    struct pipeline_call streamed;
};

STAILQ_HEAD(slots, slot);

struct run {
    const struct load_plan *plan;
    struct load_result *result;
    uv_timer_t timer;
    uv_signal_t interrupt;
    struct metronome metronome;
    struct pipeline pipeline;
    struct slots idle;
    struct slots resting; /* After an error, until the next tick: a dead node is no busy loop. */
    size_t busy_count;    /* Slots that may yet make a call, or are making one. */
    uint64_t next_number;
    uint64_t next_beat; /* Of an open loop: how many calls were started or dropped. */
    uint64_t started_us;
    uint64_t counts_from_us;
    uint64_t ends_us;
    uint64_t shown_us;
    uint64_t shown_count;
    bool has_open_line;
};

static uint64_t get_now_us(void)
{
    return uv_hrtime() / NS_PER_US;
}

void load_count_errors(struct load_result *result, const char *reason, uint64_t count)
{
    size_t row = 0;
    while (row < result->reason_count && strcmp(result->errors[row].reason, reason) != 0) {
        row++;
    }
    if (row >= LOAD_MAX_REASONS - 1) {
        row = LOAD_MAX_REASONS - 1;
        reason = "OTHER";
    }
    if (row == result->reason_count) {
        result->reason_count++;
        (void)snprintf(result->errors[row].reason, sizeof result->errors[row].reason, "%s", reason);
    }
    result->errors[row].count += count;
    result->error_count += count;
}

static void finish_call(void *context, const struct rpc_result *reply);

static void send_request(struct slot *slot, const ProtobufCMessage *request)
{
    const struct load_plan *plan = slot->run->plan;
    struct rpc_channel *channel =
        slot->guided != NULL ? slot->guided : plan->channels[slot->channel];
    slot->tried_count += slot->guided == NULL;
    if (plan->source.is_streamed) {
        slot->streamed =
            (struct pipeline_call){.on_result = finish_call,
                                   .context = slot,
                                   .deadline_us = get_now_us() + plan->timeout_ms * US_PER_MS};
        pipeline_send(&slot->run->pipeline, channel, request, &slot->streamed);
        return;
    }
    struct rpc_call_options options = {.path = plan->source.path,
                                       .reply_type = plan->source.reply_type,
                                       .timeout_ms = plan->timeout_ms};
    rpc_channel_call(channel, &options, request, finish_call, slot);
}

static void start_call(struct slot *slot, uint64_t due_us)
{
    struct run *run = slot->run;
    const struct load_plan *plan = run->plan;
    bool is_over = due_us >= run->ends_us ||
                   (plan->ledger != NULL && plan->ledger->count == LOAD_MAX_LEDGER_CALLS);
    const ProtobufCMessage *request =
        is_over ? NULL : plan->source.build(plan->source.context, run->next_number);
    if (request == NULL) {
        if (--run->busy_count == 0) {
            uv_stop(run->timer.loop);
        }
        return;
    }
    if (plan->ledger != NULL) {
        VECTOR_PUSH(plan->ledger, LOAD_IN_DOUBT);
    }
    slot->number = run->next_number++;
    slot->started_us = due_us;
    slot->tried_count = 0;
    slot->guided = plan->aim != NULL ? aim_choose(plan->aim, &plan->source, slot->number) : NULL;
    send_request(slot, request);
}

static void drop_overdue_calls(struct run *run, uint64_t now_us)
{
    double before_us =
        fmin((double)now_us - (double)run->plan->timeout_ms * US_PER_MS, (double)run->ends_us);
    double first_kept = ceil((before_us - (double)run->started_us) / run->plan->interval_us);
    if (first_kept > (double)run->next_beat) {
        if (now_us >= run->counts_from_us) {
            load_count_errors(run->result, "BACKLOG", (uint64_t)first_kept - run->next_beat);
        }
        run->next_beat = (uint64_t)first_kept;
    }
}

static void start_due_calls(struct run *run, uint64_t now_us)
{
    double interval_us = run->plan->interval_us;
    if (interval_us > 0) {
        drop_overdue_calls(run, now_us);
    }
    while (!STAILQ_EMPTY(&run->idle)) {
        uint64_t due_us = interval_us > 0
                              ? run->started_us + (uint64_t)((double)run->next_beat * interval_us)
                              : now_us;
        if (due_us > now_us && due_us < run->ends_us) {
            metronome_set(&run->metronome, due_us);
            return;
        }
        struct slot *slot = STAILQ_FIRST(&run->idle);
        STAILQ_REMOVE_HEAD(&run->idle, entry);
        run->next_beat++;
        start_call(slot, due_us);
    }
}

static void on_beat(void *run)
{
    start_due_calls(run, get_now_us());
}

/* A node that is stopping says CLOSED, and one that is starting NO_QUORUM. At the end of a stream,
 * neither says what became of the requests on it. */
static bool move_call(struct slot *slot, const struct rpc_result *reply)
{
    const struct load_plan *plan = slot->run->plan;
    if (reply->status.code == RPC_OK) {
        return false;
    }
    bool was_refused = strcmp(reply->status.reason, RPC_REASON_CLOSED) == 0 ||
                       reason_find(reply->status.reason) == REASON_NO_QUORUM;
    bool was_not_taken = (reply->never_handled && reply->status.code == RPC_UNAVAILABLE) ||
                         (was_refused && !plan->source.is_streamed);
    if (!was_not_taken || slot->tried_count == plan->channel_count) {
        return false;
    }
    slot->run->result->moved_count++;
    slot->guided = NULL;
    slot->channel = (slot->channel + 1) % plan->channel_count;
    send_request(slot, plan->source.build(plan->source.context, slot->number));
    return true;
}

static const char *find_error(const struct slot *slot, const struct rpc_result *reply)
{
    const struct load_source *source = &slot->run->plan->source;
    if (reply->status.code != RPC_OK) {
        return reply->status.reason[0] != '\0' ? reply->status.reason
                                               : rpc_code_get_name(reply->status.code);
    }
    return source->check != NULL ? source->check(source->context, slot->number, reply->message)
                                 : NULL;
}

static void finish_call(void *context, const struct rpc_result *reply)
{
    struct slot *slot = context;
    struct run *run = slot->run;
    const struct load_source *source = &run->plan->source;
    bool was_direct = run->plan->aim != NULL &&
                      aim_learn(run->plan->aim, source, slot->number, slot->guided, reply);
    if (move_call(slot, reply)) {
        return;
    }
    uint64_t now_us = get_now_us();
    const char *error = find_error(slot, reply);
    if (now_us >= run->counts_from_us) {
        run->result->elapsed_us = now_us - run->counts_from_us;
        if (error == NULL) {
            histogram_add(&run->result->latency_us, now_us - slot->started_us);
            run->result->direct_count += was_direct;
        } else {
            load_count_errors(run->result, error, 1);
        }
    }
    if (error == NULL) {
        if (run->plan->ledger != NULL) {
            run->plan->ledger->items[slot->number] =
                source->get_offset != NULL ? source->get_offset(reply->message) : run->next_number;
        }
        STAILQ_INSERT_TAIL(&run->idle, slot, entry);
        start_due_calls(run, now_us);
        return;
    }
    if (run->plan->stops_at_error) {
        run->ends_us = now_us;
    }
    slot->channel = (slot->channel + 1) % run->plan->channel_count;
    STAILQ_INSERT_TAIL(&run->resting, slot, entry);
}

static void show_progress(struct run *run, uint64_t now_us)
{
    const struct load_result *result = run->result;
    uint64_t count = result->latency_us.count;
    double rate = (double)(count - run->shown_count) * 1e6 / (double)(now_us - run->shown_us);
    run->has_open_line = isatty(STDERR_FILENO);
    (void)fprintf(stderr,
                  "%s%s: %" PRIu64 "s, %" PRIu64 " calls, %.0f a second, %" PRIu64 " errors%s",
                  run->has_open_line ? "\r" : "", run->plan->progress_label,
                  (now_us - run->counts_from_us) / PROGRESS_US, count, rate, result->error_count,
                  run->has_open_line ? "\033[K" : "\n");
    run->shown_us = now_us;
    run->shown_count = count;
}

static void tick(uv_timer_t *timer)
{
    struct run *run = timer->data;
    uint64_t now_us = get_now_us();
    STAILQ_CONCAT(&run->idle, &run->resting);
    start_due_calls(run, now_us);
    pipeline_expire(&run->pipeline, now_us);
    if (run->plan->progress_label != NULL && now_us >= run->shown_us + PROGRESS_US) {
        show_progress(run, now_us);
    }
}

static void end_early(uv_signal_t *interrupt, int number)
{
    (void)number;
    struct run *run = interrupt->data;
    run->ends_us = 0;
}

static void forget_handle(uv_handle_t *handle)
{
    handle->data = NULL;
}

static void close_handle(uv_handle_t *handle)
{
    uv_close(handle, forget_handle);
    while (handle->data != NULL) {
        uv_run(handle->loop, UV_RUN_NOWAIT);
    }
}

void load_run(uv_loop_t *loop, const struct load_plan *plan, struct load_result *result)
{
    struct run run = {.plan = plan,
                      .result = result,
                      .pipeline = {plan->source.path, plan->source.reply_type},
                      .busy_count = plan->in_flight};
    if (!metronome_open(&run.metronome, loop, on_beat, &run)) {
        load_count_errors(result, "TOO_MANY_OPEN_FILES", 1);
        return;
    }
    STAILQ_INIT(&run.idle);
    STAILQ_INIT(&run.resting);
    struct slot *slots = alloc_zeroed(plan->in_flight, sizeof *slots);
    for (size_t i = 0; i < plan->in_flight; i++) {
        slots[i] = (struct slot){.run = &run, .channel = i % plan->channel_count};
        STAILQ_INSERT_TAIL(&run.idle, &slots[i], entry);
    }
    uv_update_time(loop);
    uv_timer_init(loop, &run.timer);
    run.timer.data = &run;
    uv_timer_start(&run.timer, tick, TICK_MS, TICK_MS);
    uv_signal_init(loop, &run.interrupt);
    run.interrupt.data = &run;
    if (plan->duration_ms != 0) {
        uv_signal_start_oneshot(&run.interrupt, end_early, SIGINT);
    }

    run.started_us = get_now_us();
    run.shown_us = run.counts_from_us = run.started_us + plan->warmup_ms * US_PER_MS;
    run.ends_us =
        plan->duration_ms != 0 ? run.counts_from_us + plan->duration_ms * US_PER_MS : UINT64_MAX;
    start_due_calls(&run, run.started_us);
    while (run.busy_count > 0) {
        uv_run(loop, UV_RUN_DEFAULT);
    }
    if (run.has_open_line) {
        (void)fputs("\r\033[K", stderr);
    }
    close_handle((uv_handle_t *)&run.timer);
    close_handle((uv_handle_t *)&run.interrupt);
    metronome_close(&run.metronome);
    pipeline_close(&run.pipeline, loop);
    free(slots);
}
