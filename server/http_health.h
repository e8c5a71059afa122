/* The HTTP port: /healthz answers while the process lives, and /readyz while it serves clients.
 * All calls are on the loop's thread. */
#pragma once

#include <stdbool.h>
#include <uv.h>

/* Starts as not ready. */
struct http_health *http_health_create(uv_loop_t *loop);

/* Closes its connections, for which the loop must run again. */
void http_health_destroy(struct http_health *health);

/* Serves a connected socket, and closes it. */
void http_health_adopt(struct http_health *health, int fd);

void http_health_set_ready(struct http_health *health, bool ready);
