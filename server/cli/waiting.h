/* Asks the cluster again and again until something has come about, and says how far it is. */
#pragma once

#include "server/cli/command.h"
#include "server/cli/progress.h"

enum { WAITING_MAX_MS = 7 * 24 * 60 * 60 * 1000, WAITING_PROGRESS_BYTES = 512 };

/* clang-format off */
#define WAIT_FLAG(type, default_duration, max_ms)                                  \
    {"wait", FLAG_DURATION, offsetof(type, wait_ms), "DURATION",                   \
     "How long to wait for the change; 0 only starts it", default_duration, .max = (max_ms)}
/* clang-format on */

/* Fill in the first four. Free `arena` afterwards. */
struct waiting {
    const struct method *method;
    const ProtobufCMessage *request;
    /* Judges `reply`. Unless the wait is over, it calls waiting_describe. */
    bool (*is_over)(struct waiting *waiting);
    const void *context;

    const void *reply; /* To the last call, in `arena`. NULL if that failed. */
    struct arena arena;
    char progress[WAITING_PROGRESS_BYTES];
    /* `is_over` may set these. A terminal then shows a bar, unless the total is zero. */
    uint64_t done_count;
    uint64_t total_count;
    struct progress bar;
};

/* Asks at least once, and goes on while the cluster is unavailable. Returns whether the wait came
 * to its end; cli->failure is set only if `reply` is NULL. */
bool waiting_run(struct cli *cli, struct waiting *waiting, uint64_t wait_ms);

/* Returns false. */
bool waiting_describe(struct waiting *waiting, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* After waiting_run has returned false for a change that the cluster took: fails with IN_PROGRESS,
 * unless the last call was refused. The caller appends how to follow the change. */
bool waiting_give_up(struct cli *cli, const struct waiting *waiting, uint64_t wait_ms);
