/* A call of etcd's API, and what its handlers share. */
#pragma once

#include "etcd/rpc.pb-c.h"
#include "groups/machines/kv/kv_command.h"
#include "groups/routing/etcd/errors.h"
#include "groups/routing/etcd/visitor.h"
#include "groups/routing/route_call.h"

/* ETCD_NEW(arena, put_response) is an empty PutResponse. */
#define ETCD_NEW(arena, name) message_create(&etcdserverpb__##name##__descriptor, arena)

/* A transport fills `routed` as for router_start_call(), but for its handler and login; then
 * `method` and `origin`; and calls etcd_gate_start(). A handler ends it with route_succeed() or
 * route_fail(), and may be run again from its start, as any route's may. */
struct etcd_call {
    struct route_call routed;
    const struct etcd_method *method;
    struct etcd_origin origin;
    struct etcd_visitor visitor; /* From the gate. */
};

static inline const void *etcd_get_request(const struct etcd_call *call)
{
    return call->routed.request;
}

/* Gives the response its header. */
void etcd_succeed(struct etcd_call *call, ProtobufCMessage *response,
                  Etcdserverpb__ResponseHeader *header);
void etcd_refuse(struct etcd_call *call, enum etcd_error error);

/* The keys from `key` up to `range_end` by etcd's rules, under which an empty end means one key. */
struct key_span etcd_read_span(ProtobufCBinaryData key, ProtobufCBinaryData range_end,
                               struct arena *arena);

/* The tenant's one shard. Once the keyspace is gone it fails with NOT_FOUND, at which clients give
 * up, or with CLOSED if a restore has replaced it, so that they come again. */
const struct directory_group *etcd_find_shard(const struct router *router, uint64_t keyspace_id,
                                              struct status *status);

/* Names the tenant as a cluster, and this node as its member. */
Etcdserverpb__ResponseHeader *etcd_make_header(const struct router *router, uint64_t keyspace_id,
                                               uint64_t revision, uint64_t term,
                                               struct arena *arena);

/* ---- One request to the tenant's shard ---- */

/* Borrowed for the call of its receiver, but for the outcome and the header. */
struct etcd_answer {
    const struct status *status; /* As etcd would put it. */
    const KvOutcome *outcome;    /* NULL unless the status is success. */
    /* In the call's arena. Also set if the shard itself refused, and otherwise NULL. */
    Etcdserverpb__ResponseHeader *header;
    struct position position;
    void *context;
};

typedef void etcd_receiver(struct etcd_call *call, const struct etcd_answer *answer);

struct etcd_question {
    KvRequest *request; /* NULL asks only for a header. Lasts until the answer. */
    /* For a read: any replica may answer from what it has, once it has applied `after`. */
    bool serializable;
    struct position after;
    struct arena *arena; /* For the outcome, unless that goes into the call's. */
    /* Otherwise a failure ends the call, or starts it again if the shard has been replaced. */
    bool hears_failure;
    bool raises_rights_floor; /* Which makes it a write: see etcd_get_rights_mark(). */
    etcd_receiver *receive;
    void *context;
};

/* The receiver is called at most once, and from inside only with a failure. */
void etcd_ask(struct etcd_call *call, const struct etcd_question *question);

/* Ends a call whose response has nothing but a header. */
etcd_receiver etcd_respond_with_header;
