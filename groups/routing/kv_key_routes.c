/* Put, Get and Compact: one request to the shard of one key. */
#include "groups/routing/kv_exchange.h"
#include "groups/routing/kv_responses.h"
#include "groups/routing/kv_routes.h"

static const ProtobufCMessage *respond_to_put(const struct kv_answer *answer)
{
    Flotilla__V1__PutResponse *response =
        kv_make_put_response(answer->outcome->results[0], answer->arena);
    response->token = answer->token;
    return &response->base;
}

void route_kv_put(struct route_call *call)
{
    const Flotilla__V1__PutRequest *put = (const Flotilla__V1__PutRequest *)call->request;
    struct kv_translator translator;
    if (!kv_start_translator(&translator, call, put->keyspace)) {
        return;
    }
    KvOperation *operation = kv_translate_put(&translator, put);
    if (operation == NULL) {
        route_fail(call, &translator.status);
        return;
    }
    kv_ask(call, &(struct kv_question){
                     .keyspace = translator.keyspace,
                     .key = slice_from_field(put->key),
                     .request = kv_make_request(&translator, operation, put->request_id),
                     .respond = respond_to_put,
                 });
}

static const ProtobufCMessage *respond_to_get(const struct kv_answer *answer)
{
    return &kv_make_get_response(answer->outcome->results[0], answer->arena)->base;
}

void route_kv_get(struct route_call *call)
{
    const Flotilla__V1__GetRequest *get = (const Flotilla__V1__GetRequest *)call->request;
    struct kv_translator translator;
    if (!kv_start_translator(&translator, call, get->keyspace)) {
        return;
    }
    KvOperation *operation = kv_translate_get(&translator, get);
    if (operation == NULL) {
        route_fail(call, &translator.status);
        return;
    }
    struct kv_freshness freshness = {get->consistency, get->tokens, get->n_tokens};
    kv_ask(call, &(struct kv_question){
                     .keyspace = translator.keyspace,
                     .key = slice_from_field(get->key),
                     .request = kv_make_request(&translator, operation, (ProtobufCBinaryData){0}),
                     .freshness = &freshness,
                     .respond = respond_to_get,
                 });
}

static const ProtobufCMessage *respond_to_compact(const struct kv_answer *answer)
{
    Flotilla__V1__CompactResponse *response = KV_NEW_RESPONSE(answer->arena, compact);
    response->oldest_revision = answer->outcome->oldest_revision;
    response->revision = answer->outcome->revision;
    response->token = answer->token;
    return &response->base;
}

static bool check_compact(struct kv_translator *translator,
                          const Flotilla__V1__CompactRequest *compact)
{
    if (compact->revision == 0) {
        return status_fail(&translator->status, REASON_INVALID_ARGUMENT,
                           "the revision is zero; name the oldest revision to keep");
    }
    if (compact->key.len == 0 && translator->keyspace->shard_count > 1) {
        return status_fail(&translator->status, REASON_CROSS_SHARD,
                           "a revision belongs to one shard, and the keyspace has %zu; name a key "
                           "of the shard to compact",
                           translator->keyspace->shard_count);
    }
    return kv_check_bound(translator, "key", compact->key);
}

void route_kv_compact(struct route_call *call)
{
    const Flotilla__V1__CompactRequest *compact =
        (const Flotilla__V1__CompactRequest *)call->request;
    struct kv_translator translator;
    if (!kv_start_translator(&translator, call, compact->keyspace)) {
        return;
    }
    if (!check_compact(&translator, compact)) {
        route_fail(call, &translator.status);
        return;
    }
    KvRequest *request = KV_NEW(call->arena, request);
    request->action_case = KV_ACTION(COMPACT);
    request->compact = KV_NEW(call->arena, compact);
    request->compact->revision = compact->revision;
    request->compact->key = compact->key;
    kv_ask(call, &(struct kv_question){
                     .keyspace = translator.keyspace,
                     .key = slice_from_field(compact->key),
                     .request = request,
                     .respond = respond_to_compact,
                 });
}
