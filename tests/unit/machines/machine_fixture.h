/* Plays the host for one state machine, over engines in memory. */
#pragma once

#include "groups/machines/machine.h"

enum { MACHINE_FIXTURE_GROUP_ID = 7, MACHINE_FIXTURE_WALL_MS = 1000000 };

struct machine_fixture {
    struct machine_context context; /* Its `announce` is NULL; a test may set it before opening. */
    struct machine *machine;
    /* For the next entry; a test may raise them. */
    uint64_t term;
    uint64_t clock_ms;
    uint64_t wall_origin_ms; /* Its wall time, less the clock. Starts as MACHINE_FIXTURE_WALL_MS. */
    uint32_t payload_version;     /* Starts as the latest. */
    bool wanted;                  /* Starts true. */
    struct position applied;      /* The last entry. */
    struct machine_result result; /* Of the last command or query. */

    uint64_t chain;
    uint64_t floor_index;
    struct buffer settings;
    struct arena scratch;
    struct engine *log_engine;
    struct engine *state_engine;
    struct state_store *state_store;
};

/* A context with no machine yet. Copies the settings. */
struct machine_fixture *machine_fixture_create(struct slice settings);
void machine_fixture_open(struct machine_fixture *fixture, const struct machine_type *type);
void machine_fixture_destroy(struct machine_fixture *fixture);

/* Both return &fixture->result. */
const struct machine_result *machine_fixture_apply(struct machine_fixture *fixture,
                                                   struct slice command);
const struct machine_result *machine_fixture_query(struct machine_fixture *fixture,
                                                   struct slice query);

void machine_fixture_tick(struct machine_fixture *fixture);
/* Moves the clock, ticks for as long as the machine is due, and returns the count of ticks. */
size_t machine_fixture_pass_time(struct machine_fixture *fixture, uint64_t elapsed_ms);

struct machine_summary machine_fixture_summarize(const struct machine_fixture *fixture);

/* Saves and writes down, then trims the log as far as the machine allows. */
void machine_fixture_save(struct machine_fixture *fixture);
/* Saves, then loads the machine afresh. */
void machine_fixture_reopen(struct machine_fixture *fixture);

struct state_digest {
    size_t key_count;
    uint64_t hash; /* Of every key and value. */
};

/* Saves first. */
struct state_digest machine_fixture_digest_state(struct machine_fixture *fixture);
