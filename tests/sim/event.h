/* Something that will happen at a simulated time. */
#pragma once

#include "groups/host/timers.h"

struct sim;

/* Embedded in its owner. Zero, with a handler, is an event that is not scheduled. */
struct event {
    void (*happen)(struct sim *sim, struct event *event);
    struct timer timer; /* Borrowed for its ordering; it counts microseconds here. */
};

static inline bool event_is_scheduled(const struct event *event)
{
    return timer_is_set(&event->timer);
}
