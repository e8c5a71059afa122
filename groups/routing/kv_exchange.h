/* Sending commands to shards, and making sense of their replies. */
#pragma once

#include "groups/routing/kv_translate.h"
#include "groups/routing/route_call.h"

/* A shard, in a form that outlasts changes to the directory. */
struct kv_target {
    uint64_t group_id;
    struct key_span range;
};

/* False if the call was taken over: see route_find_keyspace(). */
bool kv_start_translator(struct kv_translator *translator, struct route_call *call,
                         const char *keyspace);

/* For a call that has waited. Fails with STALE_ROUTE if the keyspace is gone. */
const struct directory_keyspace *kv_find_keyspace_again(const struct route_call *call, uint64_t id,
                                                        struct status *status);

const struct directory_shard *kv_find_shard(const struct directory_keyspace *keyspace,
                                            struct slice key);
struct kv_target kv_make_target(const struct directory_shard *shard, struct arena *arena);

/* The most that the target's tokens take of a reply. */
size_t kv_measure_token(const struct kv_target *target);
ProtobufCBinaryData kv_make_token(const struct kv_target *target, const struct host_reply *reply,
                                  const KvOutcome *outcome, struct arena *arena);

/* Whether it may put a key or grant a lease, and so is refused during an alarm. */
bool kv_request_adds_data(const KvRequest *request);

/* Fills in the payload of `request`, whether it may be repeated and whether it adds data. Unless
 * its kind is set, that becomes a write or a linearizable read, as the command needs. */
void kv_submit(struct route_call *call, const KvCommand *command, struct host_request request);
void kv_submit_one(struct route_call *call, KvRequest *shard_request, size_t reserved_reply_bytes,
                   struct host_request request);

/* NULL, with `status` filled, if the command as a whole failed. */
const KvReply *kv_read_reply(const struct host_reply *reply, size_t request_count,
                             struct arena *arena, struct status *status);

/* Whether the request succeeded, with the results that its kind has. A failure other than
 * OUTCOME_UNKNOWN means that it had no effect, and never will. */
bool kv_check_outcome(const struct host_reply *reply, const KvRequest *request,
                      const KvOutcome *outcome, struct status *status);

/* Both of the above, for a command of one request. */
const KvOutcome *kv_read_outcome(const struct host_reply *reply, const KvRequest *request,
                                 struct arena *arena, struct status *status);

/* ---- A call that is one request to one shard ---- */

struct kv_answer {
    struct arena *arena;
    const KvOutcome *outcome;
    ProtobufCBinaryData token; /* Empty if the question had a freshness. */
    const void *context;
};

/* Builds the call's response from a successful outcome. */
typedef const ProtobufCMessage *kv_responder(const struct kv_answer *answer);

struct kv_freshness {
    Flotilla__V1__Consistency consistency;
    const ProtobufCBinaryData *tokens;
    size_t token_count;
};

struct kv_question {
    const struct directory_shard *shard;
    KvRequest *request;
    const struct kv_freshness *freshness; /* For a read whose client chooses it. */
    kv_responder *respond;
    const void *context;
};

/* Sees the call through to its end. */
void kv_ask(struct route_call *call, const struct kv_question *question);
