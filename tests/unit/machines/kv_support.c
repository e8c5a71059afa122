/* Builds a shard's requests, and runs them on a machine fixture. */
#include "tests/unit/machines/kv_support.h"

#include <stdio.h>

#include "base/alloc.h"

struct shard *shard_create(struct shard_options options)
{
    Flotilla__Disk__V1__KeyLayout layout = FLOTILLA__DISK__V1__KEY_LAYOUT__INIT;
    layout.hashed = options.layout.hashed;
    layout.no_split = options.layout.no_split;
    layout.unit_depth = options.layout.unit_depth;
    Flotilla__Disk__V1__Retention history = FLOTILLA__DISK__V1__RETENTION__INIT;
    history.max_age_ms = options.history_ms;
    history.max_bytes = options.history_bytes;
    Flotilla__Disk__V1__KvSettings settings = FLOTILLA__DISK__V1__KV_SETTINGS__INIT;
    settings.layout = &layout;
    settings.history = &history;
    Flotilla__Disk__V1__Retention mirror_history = FLOTILLA__DISK__V1__RETENTION__INIT;
    mirror_history.max_age_ms = options.mirror_history_ms;
    settings.mirror_history = options.mirror_history_ms != 0 ? &mirror_history : NULL;
    settings.counts_history = options.counts_history;
    settings.mirror = options.mirror;
    settings.range_start = slice_to_field(options.range.start);
    settings.range_end = slice_to_field(options.range.end);

    struct shard *shard = ALLOC(struct shard);
    shard->fixture = machine_fixture_create(message_pack(&settings.base, &shard->arena));
    machine_fixture_open(shard->fixture, &kv_machine_type);
    return shard;
}

struct shard *shard_create_plain(void)
{
    return shard_create((struct shard_options){.layout.no_split = true});
}

void shard_destroy(struct shard *shard)
{
    machine_fixture_destroy(shard->fixture);
    arena_free(&shard->arena);
    free(shard);
}

const KvOutcome *shard_ask(struct shard *shard, KvRequest *request)
{
    KvCommand command = FLOTILLA__DISK__V1__KV_COMMAND__INIT;
    command.n_requests = 1;
    command.requests = &request;
    struct slice bytes = message_pack(&command.base, &shard->arena);
    const struct machine_result *result = kv_request_writes(request)
                                              ? machine_fixture_apply(shard->fixture, bytes)
                                              : machine_fixture_query(shard->fixture, bytes);
    assert_int_equal(result->status.reason, REASON_OK);
    if (!shard->fixture->wanted) {
        return NULL;
    }
    const KvReply *reply = message_unpack(&flotilla__disk__v1__kv_reply__descriptor,
                                          buffer_slice(&result->body), &shard->arena);
    assert_int_equal(reply->n_outcomes, 1);
    return reply->outcomes[0];
}

const KvOutcome *shard_run(struct shard *shard, KvOperation *operation)
{
    return shard_ask(shard, request_for(shard, operation));
}

const KvResult *shard_do(struct shard *shard, KvOperation *operation)
{
    const KvOutcome *outcome = shard_run(shard, operation);
    assert_string_equal(outcome->message, "");
    return outcome->results[0];
}

const KvItem *shard_get(struct shard *shard, const char *key, uint64_t revision)
{
    const KvResult *result = shard_do(shard, op_get(shard, key, revision));
    return result->n_items == 0 ? NULL : result->items[0];
}

uint64_t shard_grant(struct shard *shard, uint64_t ttl_ms)
{
    return shard_ask(shard, request_grant(shard, 0, ttl_ms))->lease->id;
}

ProtobufCBinaryData field_of(struct shard *shard, const char *text)
{
    return slice_to_field(arena_copy(&shard->arena, slice_from_text(text)));
}

const char *numbered(struct shard *shard, const char *stem, size_t number)
{
    char text[64];
    snprintf(text, sizeof text, "%s%06zu", stem, number);
    return arena_string(&shard->arena, text);
}

const char *filler(struct shard *shard, size_t size)
{
    return memset(arena_zeroed(&shard->arena, size + 1, 1), 'x', size);
}

static KvOperation *make_operation(struct shard *shard,
                                   Flotilla__Disk__V1__KvOperation__KindCase kind)
{
    KvOperation *operation = KV_NEW(&shard->arena, operation);
    operation->kind_case = kind;
    return operation;
}

static KvSpan *make_span(struct shard *shard, const char *start, const char *end)
{
    KvSpan *span = KV_NEW(&shard->arena, span);
    span->start = field_of(shard, start);
    span->end = field_of(shard, end);
    return span;
}

KvOperation *op_put(struct shard *shard, const char *key, const char *value)
{
    KvOperation *operation = make_operation(shard, KV_KIND(PUT));
    operation->put = KV_NEW(&shard->arena, put);
    operation->put->key = field_of(shard, key);
    operation->put->value = field_of(shard, value);
    return operation;
}

KvOperation *op_put_timed(struct shard *shard, const char *key, uint64_t lease, uint64_t ttl_ms)
{
    KvOperation *operation = op_put(shard, key, "timed");
    operation->put->lease = lease;
    operation->put->ttl_ms = ttl_ms;
    return operation;
}

KvOperation *op_get(struct shard *shard, const char *key, uint64_t revision)
{
    KvOperation *operation = make_operation(shard, KV_KIND(GET));
    operation->get = KV_NEW(&shard->arena, get);
    operation->get->key = field_of(shard, key);
    operation->get->revision = revision;
    return operation;
}

KvOperation *op_delete(struct shard *shard, const char *key)
{
    KvOperation *operation = make_operation(shard, KV_KIND(DELETE_KEY));
    operation->delete_key = KV_NEW(&shard->arena, delete);
    operation->delete_key->key = field_of(shard, key);
    return operation;
}

KvOperation *op_delete_span(struct shard *shard, const char *start, const char *end)
{
    KvOperation *operation = make_operation(shard, KV_KIND(DELETE_SPAN));
    operation->delete_span = KV_NEW(&shard->arena, delete_span);
    operation->delete_span->span = make_span(shard, start, end);
    return operation;
}

KvOperation *op_scan(struct shard *shard, const char *start, const char *end)
{
    KvOperation *operation = make_operation(shard, KV_KIND(SCAN));
    operation->scan = KV_NEW(&shard->arena, scan);
    operation->scan->span = make_span(shard, start, end);
    operation->scan->max_items = 1000;
    operation->scan->max_bytes = MIB;
    return operation;
}

static KvRequest *make_request(struct shard *shard,
                               Flotilla__Disk__V1__KvRequest__ActionCase action)
{
    KvRequest *request = KV_NEW(&shard->arena, request);
    request->action_case = action;
    return request;
}

KvRequest *request_for(struct shard *shard, KvOperation *operation)
{
    KvRequest *request = make_request(shard, KV_ACTION(OPERATION));
    request->operation = operation;
    return request;
}

KvRequest *request_txn(struct shard *shard, KvOperation *const *operations, size_t count)
{
    KvRequest *request = make_request(shard, KV_ACTION(TXN));
    request->txn = KV_NEW(&shard->arena, txn);
    request->txn->n_then_operations = count;
    request->txn->then_operations = ARENA_ARRAY(&shard->arena, KvOperation *, count);
    memcpy(request->txn->then_operations, operations, count * sizeof(KvOperation *));
    return request;
}

KvRequest *request_compact(struct shard *shard, uint64_t revision)
{
    KvRequest *request = make_request(shard, KV_ACTION(COMPACT));
    request->compact = KV_NEW(&shard->arena, compact);
    request->compact->revision = revision;
    return request;
}

KvRequest *request_grant(struct shard *shard, uint64_t id, uint64_t ttl_ms)
{
    KvRequest *request = make_request(shard, KV_ACTION(GRANT_LEASE));
    request->grant_lease = KV_NEW(&shard->arena, grant_lease);
    request->grant_lease->id = id;
    request->grant_lease->ttl_ms = ttl_ms;
    return request;
}

KvRequest *request_keep_alive(struct shard *shard, uint64_t id)
{
    KvRequest *request = make_request(shard, KV_ACTION(KEEP_LEASE_ALIVE));
    request->keep_lease_alive = id;
    return request;
}

KvRequest *request_revoke(struct shard *shard, uint64_t id)
{
    KvRequest *request = make_request(shard, KV_ACTION(REVOKE_LEASE));
    request->revoke_lease = id;
    return request;
}
