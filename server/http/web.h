/* The HTTP port. It is served by the main thread, so that probes are answered while loops load. */
#pragma once

#include "server/serving_loop.h"

/* What it points to outlives the port. */
struct web_options {
    const struct settings *settings;
    struct rpc_tls *tls; /* Unless NULL, only the probes are served without it. */
    struct serving_loop *const *loops;
};

/* Starts as not ready. */
struct web *web_create(uv_loop_t *uv, const struct web_options *options);

/* Once the loops have ended. Closes its connections, for which `uv` must run again. */
void web_destroy(struct web *web);

/* Serves a connected socket, and closes it. */
void web_adopt(struct web *web, int fd);

void web_set_ready(struct web *web, bool ready);
