/* Takes a command to the shard that owns its keys, even while that merges into its neighbour, and
 * holds a stale read to the tokens of shards that owned them at other times. */
#pragma once

#include "groups/routing/kv_walk.h"
#include "groups/routing/route_call.h"

/* A shard, in a form that outlasts changes to the directory. */
struct kv_target {
    uint64_t keyspace_id;
    uint64_t group_id;
    struct key_span range;
};

/* Borrowed for the call of its receiver. */
struct kv_receipt {
    struct kv_target target; /* The group that answered, and the range for which it was asked. */
    /* A group that is gone gives STALE_ROUTE, even after a lost attempt that may be repeated. */
    struct host_reply reply;
    const KvReply *decoded; /* NULL if the command failed as a whole, or the reply is malformed. */
};

typedef void kv_receiver(void *context, const struct kv_receipt *receipt);

struct kv_dispatch {
    const struct directory_shard *shard;
    KvRequest **requests;
    size_t request_count;
    size_t reserved_reply_bytes;
    bool after_lost_attempt; /* As an earlier receipt for these requests said. */
    struct arena *arena;     /* Unless NULL, `decoded` is put there, and outlasts the receipt. */
    kv_receiver *receive;
    void *context;
};

/* Copies what it needs. The receiver is called once, and never from inside. Reads are
 * linearizable. */
void kv_courier_send(struct route_call *call, const struct kv_dispatch *dispatch);

/* The same for one read that is as fresh as asked. Fails, unsent, with a status for
 * route_fail_or_restart(). */
bool kv_courier_read(struct route_call *call, const struct kv_dispatch *dispatch,
                     const struct route_freshness *freshness, struct status *status);

/* Whether the request of this number met no owner of its keys, and so may be sent again. */
bool kv_receipt_is_misrouted(const struct kv_receipt *receipt, size_t number);
