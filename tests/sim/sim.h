/* A whole cluster on one thread: the shipped routers, hosts, cores, machines and encodings, over a
 * simulated network, disks, clocks and workers. Everything follows from the seed. */
#pragma once

#include "groups/host/timers.h"
#include "groups/routing/router.h"
#include "tests/sim/checks/census.h"
#include "tests/sim/checks/sources.h"
#include "tests/sim/scenario.h"
#include "tests/sim/situations.h"
#include "tests/sim/world/network.h"
#include "tests/sim/world/node.h"
#include "tests/sim/world/rot.h"
#include "tests/support/rng.h"

#define US_PER_MS ((uint64_t)1000)

struct sim {
    uint64_t seed;
    struct rng rng;
    struct scenario scenario;
    uint64_t now_us; /* True time, which no node knows. */
    struct timers events;
    bool tracing;
    uint64_t digest; /* Of every frame, write and answer so far. */

    size_t machine_count;
    struct sim_node nodes[SIM_MAX_MACHINES]; /* The founders, and then the spare machines. */
    struct network network;
    struct rot rot;

    struct raft_check *raft_check;
    struct owners *owners;
    struct chronicle *chronicle;
    struct lineages *lineages;
    struct keepsakes *keepsakes;
    bool history_may_fork; /* After a disaster: see checks/lineages.h. */
    struct census census;
    struct sources sources;
    struct sim_node *newest_leader;   /* Won the latest election of any group. May be NULL. */
    struct event *next_fault;         /* While a storm lasts. */
    struct sim_node *last_crashed;    /* May be NULL. */
    struct event *on_unsynced_commit; /* Scheduled to happen just after the next. May be NULL. */
    bool may_raise_version;           /* Someone has asked for it, so no build goes back. */
    uint64_t situations[SITUATION_COUNT];
};

/* Starts every founder. One simulation exists at a time. */
struct sim *sim_create(uint64_t seed, const struct scenario *scenario, bool tracing);
void sim_destroy(struct sim *sim);

/* For code that is called from inside the product, and so is handed nothing. May be NULL. */
struct sim *sim_get_current(void);

/* The machine on which that node's volume is mounted, or NULL. */
struct sim_node *sim_find_node(struct sim *sim, uint64_t node_id);
bool sim_is_running(struct sim *sim, uint64_t node_id);

/* A machine with a stamped volume, running or not, if there is any. */
struct sim_node *sim_draw_member(struct sim *sim);

/* Replaces any earlier time. */
void sim_schedule(struct sim *sim, struct event *event, uint64_t delay_us);
void sim_cancel(struct sim *sim, struct event *event);

void sim_run_for(struct sim *sim, uint64_t duration_ms);

/* Runs until the condition, tested after every event, holds. False if it did not in time. */
typedef bool sim_condition(struct sim *sim, void *context);
bool sim_run_until(struct sim *sim, sim_condition *holds, void *context, uint64_t limit_ms);

/* Mostly near the typical value, and now and then ten times that. */
uint64_t sim_draw_delay(struct sim *sim, uint64_t typical_us);

void sim_absorb(struct sim *sim, struct slice bytes);

#define SIM_TRACE(sim, ...) ((sim)->tracing ? sim_trace(sim, __VA_ARGS__) : (void)0)
void sim_trace(const struct sim *sim, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Prints the finding, the seed and how to replay it, and exits with 1. */
#define SIM_REQUIRE(condition, ...) ((condition) ? (void)0 : sim_fail(__VA_ARGS__))
_Noreturn void sim_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The command that replays the current run, given without its seed. */
void sim_set_replay_command(const char *command);
