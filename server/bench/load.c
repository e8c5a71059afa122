/* A closed loop: each slot starts its next call when its last one ends. A call that a node did not
 * take goes to the next channel; nothing else is sent twice. */
#include "server/bench/load.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "groups/common/status.h"

enum { TICK_MS = 20, PROGRESS_US = 1000 * 1000, US_PER_MS = 1000, NS_PER_US = 1000 };

struct slot {
    struct run *run;
    size_t channel;
    struct rpc_channel *guided; /* Unless NULL, the call went there instead. */
    uint64_t number;
    uint64_t started_us;
    size_t tried_count; /* Channels that this call has been offered to. */
    bool is_resting; /* After an error, until the next tick, so that a dead node is no busy loop. */
};

struct run {
    const struct load_plan *plan;
    struct load_result *result;
    uv_timer_t timer;
    uv_signal_t interrupt;
    struct slot *slots;
    size_t busy_count; /* Slots that are calling or resting. */
    uint64_t next_number;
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

static void count_error(struct load_result *result, const char *reason)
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
    result->errors[row].count++;
    result->error_count++;
}

static void finish_call(void *context, const struct rpc_result *reply);

static void send_request(struct slot *slot, const ProtobufCMessage *request)
{
    const struct load_plan *plan = slot->run->plan;
    struct rpc_call_options options = {.path = plan->source.path,
                                       .reply_type = plan->source.reply_type,
                                       .timeout_ms = plan->timeout_ms};
    slot->tried_count += slot->guided == NULL;
    rpc_channel_call(slot->guided != NULL ? slot->guided : plan->channels[slot->channel], &options,
                     request, finish_call, slot);
}

static void start_call(struct slot *slot, uint64_t now_us)
{
    struct run *run = slot->run;
    const struct load_source *source = &run->plan->source;
    slot->number = run->next_number++;
    const ProtobufCMessage *request =
        now_us < run->ends_us ? source->build(source->context, slot->number) : NULL;
    if (request == NULL) {
        if (--run->busy_count == 0) {
            uv_stop(run->timer.loop);
        }
        return;
    }
    slot->started_us = now_us;
    slot->tried_count = 0;
    struct guide *guide = run->plan->guide;
    slot->guided =
        guide != NULL ? guide_choose(guide, source->get_key(source->context, slot->number)) : NULL;
    send_request(slot, request);
}

/* A node that is stopping says CLOSED, and one that is starting NO_QUORUM. */
static bool move_call(struct slot *slot, const struct rpc_result *reply)
{
    const struct load_plan *plan = slot->run->plan;
    bool was_not_taken = (reply->never_handled && reply->status.code == RPC_UNAVAILABLE) ||
                         strcmp(reply->status.reason, RPC_REASON_CLOSED) == 0 ||
                         reason_find(reply->status.reason) == REASON_NO_QUORUM;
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
    bool was_direct = run->plan->guide != NULL &&
                      guide_learn(run->plan->guide, source->get_key(source->context, slot->number),
                                  slot->guided, reply);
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
            count_error(run->result, error);
        }
    }
    if (error == NULL) {
        start_call(slot, now_us);
        return;
    }
    if (run->plan->stops_at_error) {
        run->ends_us = now_us;
    }
    slot->channel = (slot->channel + 1) % run->plan->channel_count;
    slot->is_resting = true;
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
    for (size_t i = 0; i < run->plan->in_flight; i++) {
        if (run->slots[i].is_resting) {
            run->slots[i].is_resting = false;
            start_call(&run->slots[i], now_us);
        }
    }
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
    struct run run = {.plan = plan, .result = result, .busy_count = plan->in_flight};
    run.slots = alloc_zeroed(plan->in_flight, sizeof *run.slots);
    uv_update_time(loop);
    uv_timer_init(loop, &run.timer);
    run.timer.data = &run;
    uv_timer_start(&run.timer, tick, TICK_MS, TICK_MS);
    uv_signal_init(loop, &run.interrupt);
    run.interrupt.data = &run;
    if (plan->duration_ms != 0) {
        uv_signal_start_oneshot(&run.interrupt, end_early, SIGINT);
    }

    uint64_t now_us = get_now_us();
    run.shown_us = run.counts_from_us = now_us + plan->warmup_ms * US_PER_MS;
    run.ends_us =
        plan->duration_ms != 0 ? run.counts_from_us + plan->duration_ms * US_PER_MS : UINT64_MAX;
    for (size_t i = 0; i < plan->in_flight; i++) {
        run.slots[i] = (struct slot){.run = &run, .channel = i % plan->channel_count};
        start_call(&run.slots[i], now_us);
    }
    while (run.busy_count > 0) {
        uv_run(loop, UV_RUN_DEFAULT);
    }
    if (run.has_open_line) {
        (void)fputs("\r\033[K", stderr);
    }
    close_handle((uv_handle_t *)&run.timer);
    close_handle((uv_handle_t *)&run.interrupt);
    free(run.slots);
}
