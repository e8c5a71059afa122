/* The HTTP port. It is served by the main thread, so that probes are answered while loops load. */
#pragma once

#include "server/serving_loop.h"

/* What it points to outlives the port. */
struct web_options {
    const struct settings *settings;
    struct rpc_tls *tls;      /* Unless NULL, only the probes are served without it. */
    struct rpc_tls *peer_tls; /* Unless NULL, its expiry is reported. */
    const struct host_setup *setup;
    struct serving_loop *const *loops;
};

/* Starts as not ready. */
struct web *web_create(uv_loop_t *uv, const struct web_options *options);

/* Once the loops have ended. Closes its connections, for which `uv` must run again. */
void web_destroy(struct web *web);

/* Serves a connected socket, and closes it. */
void web_adopt(struct web *web, int fd);

enum web_readiness { WEB_NOT_SERVING, WEB_CATCHING_UP, WEB_READY };

void web_set_readiness(struct web *web, enum web_readiness readiness);
