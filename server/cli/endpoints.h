/* The addresses that a client may call, and the search for one that answers. */
#pragma once

#include "rpc/client.h"
#include "server/cli/failure.h"

enum { ENDPOINTS_MAX = 256 };

struct endpoint {
    const char *address;
    struct rpc_channel *channel;
};

/* How to reach a cluster. All of it outlives the endpoints. */
struct endpoint_list {
    const char *flag;          /* That gave the addresses, for messages. */
    const char *addresses;     /* HOST:PORT,... */
    struct rpc_tls *tls;       /* NULL for none. */
    const char *authorization; /* Likewise. */
};

struct endpoints {
    uv_loop_t *loop;
    struct endpoint_list list;
    struct endpoint items[ENDPOINTS_MAX];
    size_t count;
    struct arena arena;
};

/* Close the endpoints whatever this returns. */
bool endpoints_open(struct endpoints *endpoints, uv_loop_t *loop, const struct endpoint_list *list,
                    struct failure *failure);
void endpoints_close(struct endpoints *endpoints);

/* A further channel, which the caller destroys. NULL if the address is not HOST:PORT. */
struct rpc_channel *endpoints_connect(struct endpoints *endpoints, const char *address);

/* Whether credentials may go to an address that a node advertises. From here it may be another
 * server's, and only TLS would tell. */
bool endpoints_may_call(const struct endpoints *endpoints, const char *address);

/* Runs the loop until one answers a health check, and sets `*index` to it. It starts at `*index`,
 * and adds the next whenever one fails or is slow, so a frozen process costs only a moment. */
bool endpoints_find_live(struct endpoints *endpoints, uint64_t timeout_ms, size_t *index,
                         struct failure *failure);

/* Runs the loop for that long, or until `*wake` is true. `wake` may be NULL. */
void endpoints_wait(struct endpoints *endpoints, uint64_t duration_ms, const bool *wake);
