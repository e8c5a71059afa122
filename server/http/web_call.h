/* What the pages of the HTTP port share: having a loop carry out a call for a request. */
#pragma once

#include "rpc/http.h"
#include "server/http/relay.h"
#include "server/http/web.h"

struct web {
    struct web_options options;
    struct rpc_http_server *server;
    struct relay *relay;
    size_t call_count;
    uint64_t started_wall_ms;
    enum web_readiness readiness;
    bool closing; /* The loops have ended. */
};

/* The caller fills the first part, and keeps the call until `on_return`. */
struct web_call {
    struct web *web;
    struct rpc_http_request *request;
    const ProtobufCMessage *message; /* Its type decides which right the call needs. */
    route_handler *handler;
    const struct route *route; /* May be NULL: see relayed_call. */
    uint64_t timeout_ms;
    struct arena *arena; /* The loop's alone until `on_return`. */
    void (*on_return)(struct relayed_call *relayed);

    struct relayed_call relayed;
};

/* As the caller that the request's credentials name. */
void web_call_start(struct web_call *call, size_t loop_index);
