/* Finds who is calling, from what a connection and a request present, whatever their protocol.
 * There is one for each serving loop, and all calls are on that loop's thread. */
#pragma once

#include "groups/routing/router.h"
#include "rpc/tls.h"

/* Borrowed until the call is finished. */
struct presentation {
    struct slice authorization;          /* `Bearer TOKEN` or `Basic BASE64`. Empty for none. */
    const struct rpc_tls_peer *tls_peer; /* NULL without TLS. */
    const char *remote_host;             /* Numeric. Password checks are shared out by it. */
    /* May be NULL. A word of the connection's own, zero at first, by which a password that it has
     * got right goes on working while others are guessing. */
    uint64_t *memo;
};

/* What all the loops of a node share. It outlives them. */
struct authenticator_options {
    struct rescue *rescue;
    bool needs_authentication; /* No call is served while the cluster has none. */
};

struct driver;

struct authenticator *authenticator_create(struct driver *driver,
                                           const struct authenticator_options *options);
void authenticator_destroy(struct authenticator *authenticator);

/* Whether it shows a password on a connection that has got none right yet. For any thread. */
bool authenticator_has_unproven_password(const struct presentation *presented);

/* NULL if nothing is shown. */
const struct login *authenticator_read_login(const struct presentation *presented,
                                             struct arena *arena);

/* Takes the place of router_start_call() for a client's call: sets `call->caller`, checks its
 * rights, runs the handler, and asks for a turn. A refusal finishes the call: UNAUTHENTICATED,
 * PERMISSION_DENIED, or OVERLOADED if too many passwords wait to be checked. */
void authenticator_start_call(struct authenticator *authenticator,
                              const struct presentation *presented, struct route_call *call);
