/* Wakes a loop at a given microsecond. libuv's own timers would be up to a millisecond late. */
#pragma once

#include <stdbool.h>
#include <uv.h>

struct metronome {
    uv_poll_t poll;
    int fd;
    uint64_t due_us; /* Zero unless it is set. */
    void (*on_due)(void *context);
    void *context;
};

/* Returns false if the process has no descriptor left. */
bool metronome_open(struct metronome *metronome, uv_loop_t *loop, void (*on_due)(void *context),
                    void *context);

/* Once, at a time of uv_hrtime()'s clock. It replaces the time set before. */
void metronome_set(struct metronome *metronome, uint64_t due_us);

/* Runs the loop until it is closed. */
void metronome_close(struct metronome *metronome);
