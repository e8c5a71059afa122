/* The simulation's life, its time, and how it reports a failure. */
#include "tests/sim/sim.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fatal.h"
#include "base/logging.h"
#include "tests/sim/checks/chronicle.h"
#include "tests/sim/checks/keepsakes.h"
#include "tests/sim/checks/lineages.h"
#include "tests/sim/checks/owners.h"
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

/* What the faults themselves give a node cause to say. */
static bool is_expected_warning(const char *message)
{
    static const char *const parts[] = {"of the disk are free",
                                        "gave up a snapshot for node",
                                        "refused a snapshot from node",
                                        "is larger than the snapshots that node",
                                        "is denied",
                                        "of its replicas are suspended",
                                        "cannot be split"};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (strstr(message, parts[i]) != NULL) {
            return true;
        }
    }
    return false;
}

/* Only the log says why something was done. */
static void count_reasons(const char *message)
{
    static const struct {
        const char *part;
        enum situation situation;
    } reasons[] = {
        {"its node is dead", SITUATION_REPLICA_REBUILT},
        {"its node is draining", SITUATION_REPLICA_DRAINED},
        {" MiB) against ", SITUATION_REPLICAS_EVENED},
        {"cannot be split", SITUATION_SHARD_OVERSIZED},
    };
    for (size_t i = 0; i < COUNT_OF(reasons); i++) {
        current->situations[reasons[i].situation] += strstr(message, reasons[i].part) != NULL;
    }
}

static void take_log_line(enum logging_level level, const char *message)
{
    bool is_of_rot = current->rot.replicas.count > 0 && strstr(message, " damaged") != NULL;
    SIM_REQUIRE(level < LOGGING_WARN || is_expected_warning(message) || is_of_rot,
                "a node logged: %s", message);
    count_reasons(message);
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

static void found_cluster(struct sim *sim)
{
    struct arena arena = {0};
    Flotilla__Disk__V1__CatalogNode *founders[SIM_MAX_MACHINES];
    Flotilla__Disk__V1__CatalogSettings settings = FLOTILLA__DISK__V1__CATALOG_SETTINGS__INIT;
    settings.cluster_id = rng_next(&sim->rng);
    settings.timing = raft_timing_to_message(&sim->scenario.tuning.timing, &arena);
    settings.cluster_version = sim->census.cluster_version = 1;
    settings.founders = founders;
    settings.n_founders = sim->scenario.node_count;
    for (size_t i = 0; i < settings.n_founders; i++) {
        founders[i] = sim->nodes[i].volume->applicant;
        founders[i]->abilities->payload_version = sim->nodes[i].payload_version;
    }
    for (size_t i = 0; i < settings.n_founders; i++) {
        volume_stamp(sim->nodes[i].volume, catalog_make_admission(&settings, i + 1, &arena));
        node_start(&sim->nodes[i]);
    }
    arena_free(&arena);
}

struct sim *sim_create(uint64_t seed, const struct scenario *scenario, bool tracing)
{
    struct sim *sim = ALLOC(struct sim);
    current = sim;
    sim->seed = seed;
    sim->rng.state = ~seed; /* The scenario was drawn from the seed itself. */
    sim->scenario = *scenario;
    sim->tracing = tracing;
    sim->raft_check = raft_check_create();
    sim->owners = owners_create();
    sim->chronicle = chronicle_create();
    sim->lineages = lineages_create();
    sim->keepsakes = keepsakes_create();
    watch_for_failures(sim);

    network_init(&sim->network);
    sim->machine_count = scenario->node_count + SIM_SPARE_MACHINES;
    for (size_t i = 0; i < sim->machine_count; i++) {
        node_init(&sim->nodes[i], sim, i + 1);
        sim->nodes[i].payload_version += rng_chance(&sim->rng, scenario->upgraded_percent);
    }
    found_cluster(sim);
    return sim;
}

void sim_destroy(struct sim *sim)
{
    for (size_t i = 0; i < sim->machine_count; i++) {
        node_halt(&sim->nodes[i]);
    }
    for (size_t i = 0; i < sim->machine_count; i++) {
        node_free(&sim->nodes[i]);
    }
    network_free(sim);
    owners_destroy(sim->owners);
    chronicle_destroy(sim->chronicle);
    lineages_destroy(sim->lineages);
    keepsakes_destroy(sim->keepsakes);
    raft_check_destroy(sim->raft_check);
    VECTOR_FREE(&sim->rot.replicas);
    census_free(&sim->census);
    sources_free(&sim->sources);
    free(sim);
    current = NULL;
}

struct sim_node *sim_find_node(struct sim *sim, uint64_t node_id)
{
    for (size_t i = 0; i < sim->machine_count && node_id != 0; i++) {
        if (sim->nodes[i].id == node_id) {
            return &sim->nodes[i];
        }
    }
    return NULL;
}

bool sim_is_running(struct sim *sim, uint64_t node_id)
{
    const struct sim_node *node = sim_find_node(sim, node_id);
    return node != NULL && node->running;
}

struct sim_node *sim_draw_member(struct sim *sim)
{
    struct sim_node *members[SIM_MAX_MACHINES] = {&sim->nodes[0]};
    size_t count = 0;
    for (size_t i = 0; i < sim->machine_count; i++) {
        if (sim->nodes[i].id != 0) {
            members[count++] = &sim->nodes[i];
        }
    }
    return members[rng_below(&sim->rng, MAX(count, 1))];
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
