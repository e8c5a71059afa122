/* The calls on leases: one request to the shard of the lease's unit. */
#include "groups/routing/access/access.h"
#include "groups/routing/kv_exchange.h"
#include "groups/routing/kv_responses.h"
#include "groups/routing/kv_routes.h"

static bool check_unit_key(struct kv_translator *translator, ProtobufCBinaryData key)
{
    if (key.len == 0 && !translator->keyspace->layout.no_split) {
        return status_fail(
            &translator->status, REASON_INVALID_ARGUMENT,
            "a lease covers one unit of this keyspace; set key to a key of that unit");
    }
    return kv_check_bound(translator, "key", key);
}

static bool check_address(struct kv_translator *translator, ProtobufCBinaryData key, uint64_t id)
{
    return check_unit_key(translator, key) && kv_check_lease(translator, id, slice_from_field(key));
}

/* The caller fills in the action. */
static struct kv_question make_question(struct kv_translator *translator, ProtobufCBinaryData key,
                                        enum right right, kv_responder *respond)
{
    const struct directory_keyspace *keyspace = translator->keyspace;
    struct slice unit = key_layout_get_unit(&keyspace->layout, slice_from_field(key));
    KvRequest *request = KV_NEW(translator->arena, request);
    request->unit = slice_to_field(unit);
    request->lease_holder = access_get_lease_holder(translator->call, right, keyspace->name);
    return (struct kv_question){
        .keyspace = keyspace, .key = unit, .request = request, .respond = respond};
}

static Flotilla__V1__Lease *make_lease(const struct kv_answer *answer)
{
    const KvLease *held = answer->outcome->lease;
    Flotilla__V1__Lease *lease = message_create(&flotilla__v1__lease__descriptor, answer->arena);
    lease->id = held->id;
    lease->ttl_ms = held->ttl_ms;
    lease->remaining_ms = held->remaining_ms;
    lease->key_count = held->key_count;
    return lease;
}

static const ProtobufCMessage *respond_to_grant(const struct kv_answer *answer)
{
    Flotilla__V1__GrantLeaseResponse *response = KV_NEW_RESPONSE(answer->arena, grant_lease);
    response->lease = make_lease(answer);
    response->token = answer->token;
    return &response->base;
}

static bool check_grant(struct kv_translator *translator,
                        const Flotilla__V1__GrantLeaseRequest *grant)
{
    if (grant->ttl_ms == 0) {
        return status_fail(&translator->status, REASON_INVALID_ARGUMENT,
                           "ttl_ms is zero; say how long the lease lives");
    }
    if (grant->id != 0 && !translator->keyspace->layout.no_split) {
        return status_fail(&translator->status, REASON_INVALID_ARGUMENT,
                           "a lease's id can be chosen only in a no-split keyspace; leave it out");
    }
    return kv_check_ttl(translator, grant->ttl_ms) &&
           kv_check_request_id(translator, grant->request_id) &&
           (grant->id == 0 ? check_unit_key(translator, grant->key)
                           : check_address(translator, grant->key, grant->id));
}

void route_kv_grant_lease(struct route_call *call)
{
    const Flotilla__V1__GrantLeaseRequest *grant =
        (const Flotilla__V1__GrantLeaseRequest *)call->request;
    struct kv_translator translator;
    if (!kv_start_translator(&translator, call, grant->keyspace)) {
        return;
    }
    if (!check_grant(&translator, grant)) {
        route_fail(call, &translator.status);
        return;
    }
    struct kv_question question =
        make_question(&translator, grant->key, RIGHT_WRITE, respond_to_grant);
    question.request->request_id = grant->request_id;
    question.request->action_case = KV_ACTION(GRANT_LEASE);
    question.request->grant_lease = KV_NEW(call->arena, grant_lease);
    question.request->grant_lease->id = grant->id;
    question.request->grant_lease->ttl_ms = grant->ttl_ms;
    kv_ask(call, &question);
}

static const ProtobufCMessage *respond_to_keep_alive(const struct kv_answer *answer)
{
    Flotilla__V1__KeepLeaseAliveResponse *response =
        KV_NEW_RESPONSE(answer->arena, keep_lease_alive);
    response->lease = make_lease(answer);
    response->token = answer->token;
    return &response->base;
}

void route_kv_keep_lease_alive(struct route_call *call)
{
    const Flotilla__V1__KeepLeaseAliveRequest *keep =
        (const Flotilla__V1__KeepLeaseAliveRequest *)call->request;
    struct kv_translator translator;
    if (!kv_start_translator(&translator, call, keep->keyspace)) {
        return;
    }
    if (!check_address(&translator, keep->key, keep->id)) {
        route_fail(call, &translator.status);
        return;
    }
    struct kv_question question =
        make_question(&translator, keep->key, RIGHT_WRITE, respond_to_keep_alive);
    question.request->action_case = KV_ACTION(KEEP_LEASE_ALIVE);
    question.request->keep_lease_alive = keep->id;
    kv_ask(call, &question);
}

static const ProtobufCMessage *respond_to_revoke(const struct kv_answer *answer)
{
    Flotilla__V1__RevokeLeaseResponse *response = KV_NEW_RESPONSE(answer->arena, revoke_lease);
    response->deleted = answer->outcome->results[0]->count;
    response->revision = answer->outcome->revision;
    response->token = answer->token;
    return &response->base;
}

void route_kv_revoke_lease(struct route_call *call)
{
    const Flotilla__V1__RevokeLeaseRequest *revoke =
        (const Flotilla__V1__RevokeLeaseRequest *)call->request;
    struct kv_translator translator;
    if (!kv_start_translator(&translator, call, revoke->keyspace)) {
        return;
    }
    if (!check_address(&translator, revoke->key, revoke->id) ||
        !kv_check_request_id(&translator, revoke->request_id)) {
        route_fail(call, &translator.status);
        return;
    }
    struct kv_question question =
        make_question(&translator, revoke->key, RIGHT_WRITE, respond_to_revoke);
    question.request->request_id = revoke->request_id;
    question.request->action_case = KV_ACTION(REVOKE_LEASE);
    question.request->revoke_lease = revoke->id;
    kv_ask(call, &question);
}

static const ProtobufCMessage *respond_to_get(const struct kv_answer *answer)
{
    const KvResult *result = answer->outcome->results[0];
    Flotilla__V1__GetLeaseResponse *response = KV_NEW_RESPONSE(answer->arena, get_lease);
    response->lease = make_lease(answer);
    response->n_keys = result->n_items;
    response->keys = ARENA_ARRAY(answer->arena, ProtobufCBinaryData, result->n_items);
    for (size_t i = 0; i < result->n_items; i++) {
        response->keys[i] = result->items[i]->key;
    }
    response->more = result->stopped_after.len > 0;
    return &response->base;
}

void route_kv_get_lease(struct route_call *call)
{
    const Flotilla__V1__GetLeaseRequest *get = (const Flotilla__V1__GetLeaseRequest *)call->request;
    struct kv_translator translator;
    if (!kv_start_translator(&translator, call, get->keyspace)) {
        return;
    }
    if (!check_address(&translator, get->key, get->id) ||
        !kv_check_bound(&translator, "key to start after", get->start_after)) {
        route_fail(call, &translator.status);
        return;
    }
    struct kv_freshness freshness = {get->consistency, get->tokens, get->n_tokens};
    struct kv_question question = make_question(&translator, get->key, RIGHT_READ, respond_to_get);
    question.freshness = &freshness;
    question.request->action_case = KV_ACTION(GET_LEASE);
    question.request->get_lease = KV_NEW(call->arena, get_lease);
    question.request->get_lease->id = get->id;
    question.request->get_lease->list_keys = get->list_keys;
    question.request->get_lease->start_after = get->start_after;
    kv_ask(call, &question);
}
