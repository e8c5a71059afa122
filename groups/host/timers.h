/* All of one loop's deadlines, in order. Equal ones fire in the order in which they were set. */
#pragma once

#include "base/containers.h"

#define TIMER_NEVER UINT64_MAX

struct host;
struct timer;

typedef void timer_handler(struct host *host, struct timer *timer);

/* Embedded in its owner. Zero, with a handler, is a timer that is not set. */
struct timer {
    timer_handler *fire;
    uint64_t due_ms;
    uint64_t order; /* Zero while not set. */
    RB_ENTRY(timer) link;
};

struct timers {
    RB_HEAD(timer_tree, timer) tree;
    uint64_t last_order;
};

/* Replaces any earlier setting. TIMER_NEVER cancels. */
void timers_set(struct timers *timers, struct timer *timer, uint64_t due_ms);
void timers_cancel(struct timers *timers, struct timer *timer);

static inline bool timer_is_set(const struct timer *timer)
{
    return timer->order != 0;
}

/* Unsets and returns a timer that is due, or NULL. */
struct timer *timers_take_due(struct timers *timers, uint64_t now_ms);
uint64_t timers_get_next_ms(struct timers *timers);
