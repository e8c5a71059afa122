/* Tells the host's observer where this loop leads, and how large and busy those groups are. */
#pragma once

#include "groups/host/timers.h"

struct replica;

/* One replica's. Its timer runs only while there is something to tell. */
struct activity {
    struct timer timer;
    uint64_t since_ms; /* When the timer was started. */
    uint64_t request_count;
    /* As last reported. The term is zero unless it led. */
    uint64_t term;
    uint64_t item_count;
    uint64_t item_bytes;
    uint64_t request_rate; /* A second, rounded up. */
};

void activity_count_request(struct replica *replica);

/* Call after each drain, and when the replica has halted. */
void activity_review(struct replica *replica);
