/* Addresses in settings: reading them and listening on them, with refusals that say what to fix. */
#pragma once

#include "base/arena.h"
#include "rpc/address.h"
#include "rpc/listener.h"
#include "server/refusal.h"

/* HOST:PORT with a port above zero. `:PORT` stands for 0.0.0.0. */
bool address_parse(const char *text, struct rpc_address *address, struct refusal *refusal);

/* A host that others can dial, without a port. Sets only the host. */
bool address_parse_host(const char *text, struct rpc_address *address, struct refusal *refusal);

const char *address_format(const struct rpc_address *address, struct arena *arena);

/* Whether the host stands for every address of this machine. */
bool address_is_wildcard(const struct rpc_address *address);

/* Whether only this machine can reach it. Of names, only `localhost` counts. */
bool address_is_loopback(const struct rpc_address *address);

/* Whether listening on one rules out listening on the other. */
bool address_overlaps(const struct rpc_address *a, const struct rpc_address *b);

/* rpc_listener_open(), or NULL. `flag` is the one that the operator would change. */
struct rpc_listener *address_listen(uv_loop_t *loop, const struct rpc_address *address,
                                    const char *flag, rpc_accept_callback *on_accept, void *context,
                                    struct refusal *refusal);
