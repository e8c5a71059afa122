/* A tenant has one shard that never moves, so a question goes straight to its group. */
#include "groups/routing/etcd/call.h"

#include "groups/routing/etcd/cluster_id.h"
#include "groups/routing/etcd/identity.h"
#include "groups/routing/etcd/methods.h"
#include "groups/routing/kv_exchange.h"
#include "groups/routing/router_parts.h"

void etcd_succeed(struct etcd_call *call, ProtobufCMessage *response,
                  Etcdserverpb__ResponseHeader *header)
{
    /* It is the first field of every response. */
    *(Etcdserverpb__ResponseHeader **)((uint8_t *)response +
                                       response->descriptor->fields[0].offset) = header;
    route_succeed(&call->routed, response);
}

void etcd_refuse(struct etcd_call *call, enum etcd_error error)
{
    struct status status;
    etcd_fail(&status, error);
    route_fail(&call->routed, &status);
}

struct key_span etcd_read_span(ProtobufCBinaryData key, ProtobufCBinaryData range_end,
                               struct arena *arena)
{
    struct key_span span = {slice_from_field(key), slice_from_field(range_end)};
    if (range_end.len == 0) {
        uint8_t *successor = arena_bytes(arena, key.len + 1);
        slice_copy_to(span.start, successor);
        successor[key.len] = 0;
        span.end = slice_make(successor, key.len + 1);
    } else if (range_end.len == 1 && range_end.data[0] == 0) {
        span.end = SLICE_EMPTY;
    }
    return span;
}

const struct directory_group *etcd_find_shard(const struct router *router, uint64_t keyspace_id,
                                              struct status *status)
{
    const struct directory_keyspace *keyspace =
        directory_get_keyspace(router->directory, keyspace_id);
    if (keyspace != NULL) {
        return keyspace->shards[0].group;
    }
    if (directory_is_replaced(router->directory, keyspace_id, 0)) {
        etcd_fail(status, ETCD_STOPPED);
    } else {
        status_fail(status, REASON_NOT_FOUND, "the keyspace has been removed");
    }
    return NULL;
}

Etcdserverpb__ResponseHeader *etcd_make_header(const struct router *router, uint64_t keyspace_id,
                                               uint64_t revision, uint64_t term,
                                               struct arena *arena)
{
    Etcdserverpb__ResponseHeader *header = ETCD_NEW(arena, response_header);
    header->cluster_id = etcd_derive_cluster_id(router->cluster_id, keyspace_id);
    header->member_id = router->node_id;
    header->revision = (int64_t)revision;
    header->raft_term = term;
    return header;
}

struct open_question {
    struct etcd_call *call;
    struct etcd_question asked;
};

/* Of the shard's refusals, those that etcd_explain() could not tell by their reason. */
static void reword(const KvOutcome *outcome, struct status *status)
{
    if (status->reason != outcome->reason) {
        return;
    }
    if (outcome->cause == KV_CAUSE(FUTURE_REVISION)) {
        etcd_fail(status, ETCD_FUTURE_REVISION);
    } else if (outcome->cause == KV_CAUSE(MISSING_KEY)) {
        etcd_fail(status, ETCD_KEY_NOT_FOUND);
    } else if (status->reason == REASON_NOT_FOUND) {
        etcd_fail(status, ETCD_LEASE_NOT_FOUND);
    } else if (status->reason == REASON_ALREADY_EXISTS) {
        etcd_fail(status, ETCD_LEASE_EXISTS);
    }
}

static void deliver(const struct open_question *open, const struct etcd_answer *answer)
{
    if (answer->outcome != NULL || open->asked.hears_failure) {
        open->asked.receive(open->call, answer);
    } else {
        route_fail_or_restart(&open->call->routed, answer->status);
    }
}

static const KvOutcome *unpack_outcome(const struct open_question *open,
                                       const struct host_reply *reply, struct status *status)
{
    if (!route_check_reply(reply, status)) {
        return NULL;
    }
    struct arena *arena = open->asked.arena != NULL ? open->asked.arena : open->call->routed.arena;
    const KvReply *decoded =
        message_unpack(&flotilla__disk__v1__kv_reply__descriptor, reply->body, arena);
    if (decoded == NULL || decoded->n_outcomes != 1) {
        status_fail(status, REASON_OUTCOME_UNKNOWN, "the shard's reply is malformed");
        return NULL;
    }
    return decoded->outcomes[0];
}

static void take_reply(void *context, const struct host_reply *reply)
{
    const struct open_question *open = context;
    struct route_call *routed = &open->call->routed;
    routed->leader_node_id = reply->leader_node_id;
    struct status status;
    status.reason = REASON_OK;
    struct etcd_answer answer = {
        .status = &status, .position = reply->position, .context = open->asked.context};
    const KvOutcome *outcome = unpack_outcome(open, reply, &status);
    if (outcome != NULL && outcome->cause == KV_CAUSE(FUTURE_REVISION) &&
        open->asked.serializable) {
        /* The client may have that revision from a node that is ahead, as clientv3's STM does. */
        struct etcd_question again = open->asked;
        again.serializable = false;
        etcd_ask(open->call, &again);
        return;
    }
    if (outcome != NULL) {
        answer.header = etcd_make_header(routed->router, open->call->visitor.keyspace_id,
                                         MAX(outcome->revision, outcome->refused_revision),
                                         reply->position.term, routed->arena);
        if (kv_check_outcome(reply, open->asked.request, outcome, &status)) {
            answer.outcome = outcome;
        } else {
            reword(outcome, &status);
        }
    }
    deliver(open, &answer);
}

static KvRequest *make_empty_read(struct arena *arena)
{
    KvRequest *request = KV_NEW(arena, request);
    request->action_case = KV_ACTION(TXN);
    request->txn = KV_NEW(arena, txn);
    return request;
}

void etcd_ask(struct etcd_call *call, const struct etcd_question *question)
{
    struct route_call *routed = &call->routed;
    struct open_question *open = ARENA_NEW(routed->arena, struct open_question);
    *open = (struct open_question){call, *question};
    if (question->request == NULL) {
        open->asked.request = make_empty_read(routed->arena);
    }
    struct status status;
    const struct directory_group *shard =
        etcd_find_shard(routed->router, call->visitor.keyspace_id, &status);
    if (shard == NULL) {
        deliver(open, &(struct etcd_answer){.status = &status, .context = question->context});
        return;
    }
    const KvRequest *request = open->asked.request;
    bool writes = kv_request_writes(request);
    enum host_request_kind read_kind = question->serializable ? HOST_STALE_READ : HOST_READ;
    KvCommand command = FLOTILLA__DISK__V1__KV_COMMAND__INIT;
    command.requests = &open->asked.request;
    command.n_requests = 1;
    command.rights_mark = etcd_get_rights_mark(routed->router, call->visitor.keyspace_id);
    command.raises_rights_floor = question->raises_rights_floor;
    route_submit(routed,
                 (struct host_request){
                     .kind = writes || command.raises_rights_floor ? HOST_WRITE : read_kind,
                     .group_id = shard->id,
                     .payload = message_pack(&command.base, routed->arena),
                     .after = question->after,
                     .repeatable = !writes || request->action_case == KV_ACTION(KEEP_LEASE_ALIVE),
                     .adds_data = kv_request_adds_data(request),
                     .on_reply = take_reply,
                     .context = open,
                 });
}

void etcd_respond_with_header(struct etcd_call *call, const struct etcd_answer *answer)
{
    etcd_succeed(call, message_create(call->method->response_type, call->routed.arena),
                 answer->header);
}
