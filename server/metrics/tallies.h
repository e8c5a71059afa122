/* Counts of finished calls, filed by a number. Zero is an empty table. */
#pragma once

#include "base/containers.h"
#include "groups/common/status.h"
#include "server/metrics/durations.h"

struct tally {
    uint64_t key;
    const char *name; /* These two are set for a method. */
    bool is_action;
    uint64_t outcomes[REASON_COUNT];
    struct durations durations;
    UT_hash_handle hh;
};

struct tallies {
    struct tally *first;
};

/* Adds an empty one if there is none. */
struct tally *tallies_get(struct tallies *tallies, uint64_t key);
void tallies_remove(struct tallies *tallies, struct tally *tally);
void tallies_free(struct tallies *tallies);

void tally_add(struct tally *tally, enum reason reason, uint64_t duration_us);
void tally_merge(struct tally *into, const struct tally *from);
