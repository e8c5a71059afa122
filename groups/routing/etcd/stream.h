/* A streaming call of etcd's API, between its transport and its service. Both are on the router's
 * loop. The transport asks for a turn after each call into the stream. */
#pragma once

#include "base/message.h"
#include "groups/common/status.h"
#include "groups/routing/etcd/visitor.h"

struct router;

/* The transport's side. It never calls the stream from inside one of these. */
struct etcd_stream_owner {
    /* Queues a packed response, whether or not there is room. */
    void (*send)(struct etcd_stream_owner *owner, struct slice response);
    /* After a false, `resume` is called once there is. */
    bool (*has_room)(struct etcd_stream_owner *owner);
    /* How much the stream keeps of requests that wait. Beyond a bound, no more are read. */
    void (*hear_backlog)(struct etcd_stream_owner *owner, size_t bytes);
    /* Ends the call, with success too. Neither side may use the other afterwards. It may be called
     * from inside any function of the stream but `open` and `abandon`. */
    void (*finish)(struct etcd_stream_owner *owner, const struct status *status);
};

/* The first member of a service's own state. */
struct etcd_stream {
    const struct etcd_stream_type *type;
};

struct etcd_stream_type {
    /* For a visitor that has passed the gate. It calls nothing of the owner yet. */
    struct etcd_stream *(*open)(struct router *router, struct etcd_visitor visitor,
                                struct etcd_stream_owner *owner);
    /* Borrows the request. A method that takes just one gets it here too. */
    void (*push)(struct etcd_stream *stream, const ProtobufCMessage *request);
    /* The client will send no more. May be NULL. */
    void (*end_requests)(struct etcd_stream *stream);
    void (*resume)(struct etcd_stream *stream);
    /* The call is over, and the owner is gone. */
    void (*abandon)(struct etcd_stream *stream);
};
