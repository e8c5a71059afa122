/* Making sense of what shards reply, and calls that ask just one. */
#pragma once

#include "groups/routing/kv_courier.h"
#include "groups/routing/kv_translate.h"

/* False if the call was taken over: see route_find_keyspace(). */
bool kv_start_translator(struct kv_translator *translator, struct route_call *call,
                         const char *keyspace);

/* For a call that has waited. Fails with STALE_ROUTE if the keyspace is gone. */
const struct directory_keyspace *kv_find_keyspace_again(const struct route_call *call, uint64_t id,
                                                        struct status *status);

const struct directory_shard *kv_find_shard(const struct directory_keyspace *keyspace,
                                            struct slice key);

/* The most that a token for this range of sort keys takes of a reply. */
size_t kv_measure_token(struct key_span range);
ProtobufCBinaryData kv_make_token(const struct kv_receipt *receipt, const KvOutcome *outcome,
                                  struct arena *arena);

/* Whether the request succeeded, with the results that its kind has. A failure other than
 * OUTCOME_UNKNOWN means that it had no effect, and never will. */
bool kv_check_outcome(const struct host_reply *reply, const KvRequest *request,
                      const KvOutcome *outcome, struct status *status);

/* The outcome of the command's request of this number, or NULL if that or the command failed. */
const KvOutcome *kv_read_outcome(const struct kv_receipt *receipt, size_t number,
                                 const KvRequest *request, struct status *status);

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
    const struct directory_keyspace *keyspace;
    struct slice key; /* Any of the request's unit. */
    KvRequest *request;
    const struct kv_freshness *freshness; /* For a read whose client chooses it. */
    kv_responder *respond;
    const void *context;
};

/* Sees the call through to its end, wherever the key goes meanwhile. */
void kv_ask(struct route_call *call, const struct kv_question *question);
