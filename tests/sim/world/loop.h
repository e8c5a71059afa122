/* One event loop of a simulated node, with its workers: the platform that a host runs on. */
#pragma once

#include "groups/routing/router.h"
#include "tests/sim/event.h"

struct sim_loop;

/* Something for the loop's next turn. */
struct input {
    /* Frees the input. `alive` is false if the node stopped before the loop came to it. */
    void (*deliver)(struct sim_loop *loop, struct input *input, bool alive);
    STAILQ_ENTRY(input) link;
};

struct sim_lane {
    struct sim_loop *loop;
    struct event event;
    STAILQ_HEAD(, input) jobs;
};

struct sim_loop {
    struct platform platform;
    struct sim_node *node;
    size_t index;
    struct router *router;
    struct host *host;

    STAILQ_HEAD(, input) inputs;
    struct event wake;
    bool woken_by_input;
    struct sim_lane lanes[JOB_LANE_COUNT];
};

void loop_start(struct sim_loop *loop, struct sim_node *node, size_t index);

/* Closes the host, lets its jobs end, and destroys it. */
void loop_stop(struct sim_loop *loop);

void loop_post(struct sim_loop *loop, struct input *input);
void loop_post_frame(struct sim_loop *loop, uint64_t from_node_id, struct slice bytes);

typedef void host_input(struct host *host, uint64_t argument);
void loop_post_call(struct sim_loop *loop, host_input *function, uint64_t argument);

/* The loop whose turn it is, or NULL. */
struct sim_loop *loop_get_running(void);
