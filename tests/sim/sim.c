/* The simulation's life, its time, and how it reports a failure. */
#include "tests/sim/sim.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fatal.h"
#include "base/logging.h"
#include "tests/sim/checks/raft_check.h"

/* Far above any honest run: more at one instant is a loop that never sleeps. */
enum { MAX_EVENTS_AT_ONCE = 1000000 };

static struct sim *current;
static const char *replay_command;
static char failure_footer[512];

struct sim *sim_get_current(void)
{
    return current;
}

void sim_set_replay_command(const char *command)
{
    replay_command = command;
}

static void print_footer(void)
{
    (void)!write(STDERR_FILENO, failure_footer, strlen(failure_footer));
}

void sim_fail(const char *format, ...)
{
    fflush(stdout);
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "FAILED at %.3f ms: ", (double)current->now_us / US_PER_MS);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    print_footer();
    _exit(1);
}

static void report_crash(int signal_number)
{
    (void)signal_number;
    (void)!write(STDERR_FILENO, failure_footer, strlen(failure_footer));
    _exit(1);
}

static void report_fatal(enum fatal_cause cause, const char *message)
{
    sim_fail("a node stopped with exit code %d: %s", (int)cause, message);
}

static void take_log_line(enum logging_level level, const char *message)
{
    SIM_REQUIRE(level < LOGGING_WARN, "a node logged: %s", message);
    SIM_TRACE(current, "log: %s", message);
}

void sim_trace(const struct sim *sim, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    printf("%10.3f  ", (double)sim->now_us / US_PER_MS);
    vprintf(format, arguments);
    putchar('\n');
    va_end(arguments);
}

static void watch_for_failures(const struct sim *sim)
{
    int length = snprintf(failure_footer, sizeof failure_footer, "seed %" PRIu64 "\n", sim->seed);
    if (replay_command != NULL) {
        snprintf(failure_footer + length, sizeof failure_footer - length,
                 "replay: %s --seed %" PRIu64 " --trace\n", replay_command, sim->seed);
    }
    fatal_set_hook(report_fatal);
    logging_set_sink(take_log_line);
    signal(SIGABRT, report_crash);
#ifndef __SANITIZE_ADDRESS__
    signal(SIGSEGV, report_crash);
#endif
}

struct sim *sim_create(uint64_t seed, const struct scenario *scenario, bool tracing)
{
    static const char *const names[SIM_MAX_NODES] = {"n1", "n2", "n3", "n4", "n5", "n6", "n7"};
    struct sim *sim = ALLOC(struct sim);
    current = sim;
    sim->seed = seed;
    sim->rng.state = ~seed; /* The scenario was drawn from the seed itself. */
    sim->scenario = *scenario;
    sim->tracing = tracing;
    sim->raft_check = raft_check_create();
    watch_for_failures(sim);

    for (size_t i = 0; i < scenario->node_count; i++) {
        sim->founders[i] = (struct founder){names[i], "peer", "client", "", rng_next(&sim->rng)};
    }
    sim->founding = (struct founding){rng_next(&sim->rng), sim->founders, scenario->node_count};
    network_init(&sim->network);
    for (size_t i = 0; i < scenario->node_count; i++) {
        node_init(&sim->nodes[i], sim, i + 1);
        node_start(&sim->nodes[i]);
    }
    return sim;
}

void sim_destroy(struct sim *sim)
{
    for (size_t i = 0; i < sim->scenario.node_count; i++) {
        node_free(&sim->nodes[i]);
    }
    network_free(sim);
    raft_check_destroy(sim->raft_check);
    free(sim);
    current = NULL;
}

void sim_schedule(struct sim *sim, struct event *event, uint64_t delay_us)
{
    timers_set(&sim->events, &event->timer, sim->now_us + delay_us);
}

void sim_cancel(struct sim *sim, struct event *event)
{
    timers_cancel(&sim->events, &event->timer);
}

bool sim_run_until(struct sim *sim, sim_condition *holds, void *context, uint64_t limit_ms)
{
    uint64_t end_us = sim->now_us + limit_ms * US_PER_MS;
    uint64_t events_at_once = 0;
    while (holds == NULL || !holds(sim, context)) {
        struct timer *due = timers_take_due(&sim->events, end_us);
        if (due == NULL) {
            sim->now_us = end_us;
            return false;
        }
        events_at_once = due->due_ms == sim->now_us ? events_at_once + 1 : 0;
        SIM_REQUIRE(events_at_once < MAX_EVENTS_AT_ONCE, "time stands still");
        sim->now_us = due->due_ms;
        struct event *event = CONTAINER_OF(due, struct event, timer);
        event->happen(sim, event);
    }
    return true;
}

void sim_run_for(struct sim *sim, uint64_t duration_ms)
{
    sim_run_until(sim, NULL, NULL, duration_ms);
}

uint64_t sim_draw_delay(struct sim *sim, uint64_t typical_us)
{
    uint64_t draw = rng_next(&sim->rng);
    uint64_t spread_us = draw % 32 == 0 ? 10 * typical_us : typical_us;
    return typical_us / 2 + (draw >> 8) % (spread_us + 1);
}

void sim_absorb(struct sim *sim, struct slice bytes)
{
    sim->digest = checksum_hash64(bytes, sim->digest + sim->now_us);
}
