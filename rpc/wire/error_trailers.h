/* The values of the trailers that carry an error, encoded for the wire. */
#pragma once

#include "base/buffer.h"
#include "rpc/status.h"

struct error_trailers {
    char code[sizeof "16"];
    char reason[RPC_MAX_REASON_BYTES + 1];
    struct buffer message; /* grpc-message */
    struct buffer details; /* grpc-status-details-bin; empty without a reason. */
};

struct error_trailers *rpc_error_trailers_create(const struct rpc_status *status,
                                                 const char *domain);

/* Accepts NULL. */
void rpc_error_trailers_destroy(struct error_trailers *trailers);
