/* Single calls between nodes that may not know each other's keys yet, as in founding and joining.
 * Each takes a connection of its own, on which both ends first try to prove the secret. */
#pragma once

#include "groups/common/status.h"
#include "rpc/client.h"
#include "rpc/server.h"
#include "server/peers/certificate.h"
#include "server/peers/identity.h"

/* ---- Calling ---- */

struct peer_answer {
    /* Of the call. Without `peer` it is this node's own account of why it reached nobody whom it
     * believes, with the reason "UNAUTHENTICATED" if somebody answered. */
    struct rpc_status status;
    const struct peer_facts *peer; /* NULL unless the other end was verified. */
    void *message;                 /* NULL unless the status is RPC_OK. */
};

/* Borrowed only while the call is being started. */
struct peer_call_options {
    struct identity *identity;
    const char *address; /* HOST:PORT */
    /* With pins, the other end must show one of them. Without, it must prove the secret. Until it
     * has, the request is not sent. */
    const struct pin *pins;
    size_t pin_count;
    const char *path;
    const ProtobufCMessage *request;
    const ProtobufCMessageDescriptor *reply_type; /* At most 4 MiB. */
    uint64_t timeout_ms;                          /* For each of the proof and the call. */
    /* Runs once, from the loop, unless the call is cancelled. The answer is borrowed, and the call
     * is gone on return. */
    void (*on_answer)(void *context, const struct peer_answer *answer);
    void *context;
};

struct peer_call *peer_call_start(uv_loop_t *loop, const struct peer_call_options *options);

/* No callback follows. It is freed as the loop runs on. */
void peer_call_cancel(struct peer_call *call);

/* ---- Answering, in the handler of a method that was given to peers_open() ---- */

/* Anybody with a certificate that names a slot gets this far: the handler judges the facts. */
struct peer_facts peer_call_identify(struct rpc_call *call, struct identity *identity);

/* Fails the call, and logs the cause and the caller, at a limited rate. */
void peer_call_refuse(struct rpc_call *call, const struct status *status);
