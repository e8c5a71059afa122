/* Checks what clients saw for linearizability.
 *
 * Each key and each log is an object whose writes are unique and land at gapless positions: a key's
 * versions, or a log's offsets plus one. The cluster thereby states an order itself, so no search
 * is needed. That order is a linearization if each position has one write and each write one
 * position, and no operation falls below the floor: the highest position that any had seen before
 * it began. */
#pragma once

#include "tests/sim/sim.h"

struct object {
    char name[32];
    uint64_t floor;
    VECTOR(uint64_t) writes; /* By position, from 1; zero where none was seen. */
};

struct write {
    struct object *object;
    uint64_t floor;
    uint64_t position; /* Zero until seen. */
    enum { WRITE_OPEN, WRITE_ACKNOWLEDGED, WRITE_UNKNOWN, WRITE_REFUSED } outcome;
};

struct history {
    struct sim *sim;
    VECTOR(struct write) writes; /* By id, from 1. */
};

/* Returns the write's id. */
uint64_t history_begin_write(struct history *history, struct object *object);

/* The bytes to write, which name the id and vary in size. */
struct slice history_make_value(uint64_t write_id, struct arena *arena);

void history_acknowledge(struct history *history, uint64_t write_id, uint64_t position);
void history_refuse(struct history *history, uint64_t write_id);
void history_leave_unknown(struct history *history, uint64_t write_id);

/* Any read, however stale, found this value at this position. */
void history_see(struct history *history, struct object *object, uint64_t position,
                 struct slice value);

/* A read found `position` to be the latest; it had to be at least `floor`. */
void history_see_latest(struct object *object, uint64_t position, uint64_t floor);

/* At the end: every position that nobody saw must be explained by a write of unknown outcome. */
void history_check_gaps(const struct history *history, const struct object *object);
