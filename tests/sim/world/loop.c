/* A loop wakes a little after its first input, so that inputs gather as they do under load. */
#include "tests/sim/world/loop.h"

#include "groups/host/parts.h"
#include "tests/sim/sim.h"

enum { WAKE_US = 60 };

static struct sim_loop *running_loop;

struct sim_loop *loop_get_running(void)
{
    return running_loop;
}

static struct sim_loop *get_loop(struct platform *platform)
{
    return CONTAINER_OF(platform, struct sim_loop, platform);
}

static void deliver_inputs(struct sim_loop *loop, bool alive)
{
    while (!STAILQ_EMPTY(&loop->inputs)) {
        struct input *input = STAILQ_FIRST(&loop->inputs);
        STAILQ_REMOVE_HEAD(&loop->inputs, link);
        input->deliver(loop, input, alive);
    }
}

static void run_turn(struct sim *sim, struct event *event)
{
    struct sim_loop *loop = CONTAINER_OF(event, struct sim_loop, wake);
    if (node_defer(loop->node, event, loop->node->paused_until_us)) {
        return;
    }
    running_loop = loop;
    deliver_inputs(loop, true);
    sim_cancel(sim, &loop->wake);
    loop->woken_by_input = false;
    uint64_t next_ms = host_run_turn(loop->host);
    running_loop = NULL;
    if (!loop->woken_by_input) {
        sim_schedule(sim, &loop->wake, node_get_delay_until(loop->node, next_ms));
    }
}

void loop_post(struct sim_loop *loop, struct input *input)
{
    struct sim *sim = loop->node->sim;
    STAILQ_INSERT_TAIL(&loop->inputs, input, link);
    if (!loop->woken_by_input) {
        loop->woken_by_input = true;
        sim_schedule(sim, &loop->wake, sim_draw_delay(sim, WAKE_US));
    }
}

/* ---- Inputs ---- */

struct frame_input {
    struct input input;
    uint64_t from_node_id;
    size_t size;
    uint8_t bytes[];
};

static void deliver_frame(struct sim_loop *loop, struct input *input, bool alive)
{
    struct frame_input *frame = CONTAINER_OF(input, struct frame_input, input);
    if (alive) {
        host_receive_frame(loop->host, frame->from_node_id, slice_make(frame->bytes, frame->size));
    }
    free(frame);
}

void loop_post_frame(struct sim_loop *loop, uint64_t from_node_id, struct slice bytes)
{
    struct frame_input *frame = alloc_bytes(sizeof *frame + bytes.size);
    *frame = (struct frame_input){{.deliver = deliver_frame}, from_node_id, bytes.size};
    slice_copy_to(bytes, frame->bytes);
    loop_post(loop, &frame->input);
}

struct call_input {
    struct input input;
    host_input *call;
    uint64_t argument;
};

static void deliver_call(struct sim_loop *loop, struct input *input, bool alive)
{
    struct call_input *call = CONTAINER_OF(input, struct call_input, input);
    if (alive) {
        call->call(loop->host, call->argument);
    }
    free(call);
}

void loop_post_call(struct sim_loop *loop, host_input *function, uint64_t argument)
{
    struct call_input *call = ALLOC(struct call_input);
    *call = (struct call_input){{.deliver = deliver_call}, function, argument};
    loop_post(loop, &call->input);
}

/* ---- Workers ---- */

struct job_input {
    struct input input;
    struct job *job;
};

/* A closed host still needs its jobs finished, to free them. */
static void finish_job(struct sim_loop *loop, struct input *input, bool alive)
{
    (void)loop;
    (void)alive;
    struct job *job = CONTAINER_OF(input, struct job_input, input)->job;
    free(input);
    job->finish(job);
}

static void run_first_job(struct sim_lane *lane)
{
    struct input *input = STAILQ_FIRST(&lane->jobs);
    STAILQ_REMOVE_HEAD(&lane->jobs, link);
    struct job *job = CONTAINER_OF(input, struct job_input, input)->job;
    job->run(job);
    loop_post(lane->loop, input);
}

static uint64_t get_typical_job_us(const struct sim_lane *lane)
{
    const struct sim_node *node = lane->loop->node;
    switch (lane - lane->loop->lanes) {
    case JOB_LANE_FLUSH:
    case JOB_LANE_INSPECTION:
        return 4 * node_get_sync_us(node);
    case JOB_LANE_SNAPSHOT: /* One chunk, of which there are many. */
        return node_get_sync_us(node) / 2;
    default:
        return node->sim->scenario.job_us;
    }
}

static void schedule_lane(struct sim_lane *lane)
{
    struct sim *sim = lane->loop->node->sim;
    if (!STAILQ_EMPTY(&lane->jobs) && !event_is_scheduled(&lane->event)) {
        sim_schedule(sim, &lane->event, sim_draw_delay(sim, get_typical_job_us(lane)));
    }
}

static void work(struct sim *sim, struct event *event)
{
    (void)sim;
    struct sim_lane *lane = CONTAINER_OF(event, struct sim_lane, event);
    struct sim_node *node = lane->loop->node;
    uint64_t stuck_until_us = lane == &lane->loop->lanes[JOB_LANE_STATE]
                                  ? node->worker_stuck_until_us
                                  : node->stuck_until_us;
    if (!node_defer(node, event, MAX(node->paused_until_us, stuck_until_us))) {
        run_first_job(lane);
        schedule_lane(lane);
    }
}

/* ---- The platform ---- */

static uint64_t read_now_ms(struct platform *platform)
{
    return node_read_clock_ms(get_loop(platform)->node);
}

static uint64_t read_wall_ms(struct platform *platform)
{
    const struct sim_node *node = get_loop(platform)->node;
    return node->wall_origin_ms + node->sim->now_us / US_PER_MS;
}

static uint64_t draw_random(struct platform *platform)
{
    return rng_next(&get_loop(platform)->node->sim->rng);
}

static uint64_t read_free_bytes(struct platform *platform)
{
    return get_loop(platform)->node->free_bytes;
}

static bool send_frame(struct platform *platform, uint64_t node_id, enum peer_lane lane,
                       struct slice frame)
{
    (void)lane;
    struct sim_loop *loop = get_loop(platform);
    /* A node that has crashed sends nothing, while its memory is being freed. */
    return loop->node->crashing || network_send(loop, node_id, frame);
}

static void send_to_loop(struct platform *platform, size_t loop, uint64_t from_node_id,
                         struct slice frame)
{
    struct sim_node *node = get_loop(platform)->node;
    if (node->running) {
        loop_post_frame(&node->loops[loop], from_node_id, frame);
    }
}

static void write_log(struct platform *platform, struct log_batch *batch, uint64_t number)
{
    struct sim_loop *loop = get_loop(platform);
    node_write_log(loop->node, loop->index, batch, number);
}

static void execute(struct platform *platform, enum job_lane lane, struct job *job)
{
    struct sim_loop *loop = get_loop(platform);
    struct job_input *queued = ALLOC(struct job_input);
    *queued = (struct job_input){{.deliver = finish_job}, job};
    STAILQ_INSERT_TAIL(&loop->lanes[lane].jobs, &queued->input, link);
    schedule_lane(&loop->lanes[lane]);
}

void loop_start(struct sim_loop *loop, struct sim_node *node, size_t index)
{
    *loop = (struct sim_loop){
        .platform = {.now_ms = read_now_ms,
                     .wall_ms = read_wall_ms,
                     .random = draw_random,
                     .free_bytes = read_free_bytes,
                     .send = send_frame,
                     .send_to_loop = send_to_loop,
                     .write_log = write_log,
                     .execute = execute},
        .node = node,
        .index = index,
        .wake.happen = run_turn,
    };
    STAILQ_INIT(&loop->inputs);
    for (size_t lane = 0; lane < JOB_LANE_COUNT; lane++) {
        loop->lanes[lane] = (struct sim_lane){.loop = loop, .event.happen = work};
        STAILQ_INIT(&loop->lanes[lane].jobs);
    }
    struct host_options options = {
        .platform = &loop->platform,
        .log_store = node->volume->log_store,
        .state_engine = node->volume->state_engine,
        .spools = node->volume->spools,
        .tuning = node->sim->scenario.tuning,
        .payload_version = node->payload_version,
        .node_id = node->id,
        .loop = index,
        .loop_count = node->loop_count,
    };
    options.tuning.snapshots.max_bytes =
        MAX(options.tuning.snapshots.max_bytes, node->max_snapshot_bytes);
    loop->router = router_create(&options, &node->sim->scenario.router, node->volume->admission,
                                 &node->observer);
    loop->host = router_get_host(loop->router);
    sim_schedule(node->sim, &loop->wake, 0);
}

static void count_snapshots(struct sim *sim, const struct snapshot_counts *counts)
{
    sim->situations[SITUATION_SNAPSHOT_RESUMED] += counts->resumed;
    sim->situations[SITUATION_SNAPSHOT_ABANDONED] += counts->abandoned;
    sim->situations[SITUATION_SNAPSHOT_DAMAGED] += counts->refused_damaged;
    sim->situations[SITUATION_SNAPSHOT_WITHOUT_SPACE] += counts->refused_no_space;
    sim->situations[SITUATION_SNAPSHOT_TOO_LARGE] += counts->too_large;
    sim->situations[SITUATION_CHILD_NOT_FILLED] += counts->not_filled;
    sim->situations[SITUATION_INSTALL_REDONE] += counts->redone;
}

void loop_stop(struct sim_loop *loop)
{
    struct sim *sim = loop->node->sim;
    count_snapshots(sim, &loop->host->snapshots.counts);
    host_close(loop->host);
    for (size_t i = 0; i < JOB_LANE_COUNT; i++) {
        sim_cancel(sim, &loop->lanes[i].event);
        while (!STAILQ_EMPTY(&loop->lanes[i].jobs)) {
            run_first_job(&loop->lanes[i]);
        }
    }
    deliver_inputs(loop, false);
    sim_cancel(sim, &loop->wake);
    router_destroy(loop->router);
    loop->router = NULL;
    loop->host = NULL;
}
