/* One node of a development cluster: a child process that runs `flotilla serve`. */
#pragma once

#include <sys/types.h>

#include "base/arena.h"
#include "server/dev/layout.h"

struct dev_child {
    const char *name;
    const char *log_path;
    const char *client_address;
    uint16_t http_port;
    char **arguments;
    pid_t pid; /* Zero while it does not run. */
};

/* `program` is the path of this executable. What the child points to is in `arena`. */
struct dev_child dev_child_make(const struct dev_layout *layout, size_t node, const char *program,
                                struct arena *arena);

/* The process gets SIGTERM if this one dies. */
bool dev_child_start(struct dev_child *child, struct refusal *refusal);

/* Asks /readyz, and waits briefly for the answer. */
bool dev_child_is_ready(const struct dev_child *child);

/* Copies the last line of its log to standard error. */
void dev_child_show_log(const struct dev_child *child);
