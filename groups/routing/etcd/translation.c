/* Requests are rebuilt field by field, so a log holds nothing of etcd's messages. */
#include "groups/routing/etcd/translation.h"

#include "groups/routing/etcd/kv_checks.h"
#include "groups/routing/etcd/range_rules.h"

typedef Etcdserverpb__RequestOp RequestOp;
typedef Etcdserverpb__ResponseOp ResponseOp;

#define RELATION(name) ETCDSERVERPB__COMPARE__COMPARE_RESULT__##name
#define TARGET(name) ETCDSERVERPB__COMPARE__COMPARE_TARGET__##name
#define OPERAND(name) ETCDSERVERPB__COMPARE__TARGET_UNION_##name
#define RESPONSE(name) ETCDSERVERPB__RESPONSE_OP__RESPONSE_RESPONSE_##name

/* ---- Requests ---- */

/* A shard would refuse a key that is too long to exist, so that goes as a span. */
static KvOperation *translate_put(const Etcdserverpb__PutRequest *put, struct arena *arena)
{
    KvOperation *operation = KV_NEW(arena, operation);
    operation->kind_case = KV_KIND(PUT);
    operation->put = KV_NEW(arena, put);
    operation->put->key = put->key;
    operation->put->value = put->value;
    operation->put->lease = (uint64_t)put->lease;
    operation->put->return_previous = put->prev_kv;
    operation->put->keep_value = put->ignore_value;
    operation->put->keep_lease = put->ignore_lease;
    return operation;
}

static KvOperation *translate_delete(const Etcdserverpb__DeleteRangeRequest *deletion,
                                     struct arena *arena)
{
    KvOperation *operation = KV_NEW(arena, operation);
    if (etcd_is_one_key(deletion->key, deletion->range_end)) {
        operation->kind_case = KV_KIND(DELETE_KEY);
        operation->delete_key = KV_NEW(arena, delete);
        operation->delete_key->key = deletion->key;
        operation->delete_key->return_previous = deletion->prev_kv;
        return operation;
    }
    operation->kind_case = KV_KIND(DELETE_SPAN);
    operation->delete_span = KV_NEW(arena, delete_span);
    operation->delete_span->span =
        etcd_make_span(etcd_read_span(deletion->key, deletion->range_end, arena), arena);
    operation->delete_span->return_previous = deletion->prev_kv;
    return operation;
}

/* As in etcd, an operand of another kind than the target counts as zero. */
static void set_operand(KvCompare *translated, const Etcdserverpb__Compare *compare)
{
    int given = (int)compare->target_union_case;
    switch (compare->target) {
    case TARGET(VERSION):
        translated->operand_case = KV_OPERAND(VERSION);
        translated->version = given == OPERAND(VERSION) ? (uint64_t)compare->version : 0;
        break;
    case TARGET(CREATE):
        translated->operand_case = KV_OPERAND(CREATE_REVISION);
        translated->create_revision =
            given == OPERAND(CREATE_REVISION) ? (uint64_t)compare->create_revision : 0;
        break;
    case TARGET(MOD):
        translated->operand_case = KV_OPERAND(MOD_REVISION);
        translated->mod_revision =
            given == OPERAND(MOD_REVISION) ? (uint64_t)compare->mod_revision : 0;
        break;
    case TARGET(VALUE):
        translated->operand_case = KV_OPERAND(VALUE);
        translated->value = given == OPERAND(VALUE) ? compare->value : (ProtobufCBinaryData){0};
        break;
    case TARGET(LEASE):
        translated->operand_case = KV_OPERAND(LEASE);
        translated->lease = given == OPERAND(LEASE) ? (uint64_t)compare->lease : 0;
        break;
    default:
        /* etcd finds every key equal in a target that it does not know. */
        translated->operand_case = KV_OPERAND(VERSION);
        translated->accept_less = translated->accept_greater = translated->accept_equal;
    }
}

static KvCompare *translate_compare(const Etcdserverpb__Compare *compare, struct arena *arena)
{
    KvCompare *translated = KV_NEW(arena, compare);
    if (etcd_is_one_key(compare->key, compare->range_end)) {
        translated->key = compare->key;
    } else {
        translated->span =
            etcd_make_span(etcd_read_span(compare->key, compare->range_end, arena), arena);
    }
    Etcdserverpb__Compare__CompareResult relation = compare->result;
    translated->accept_less = relation != RELATION(EQUAL) && relation != RELATION(GREATER);
    translated->accept_greater = relation != RELATION(EQUAL) && relation != RELATION(LESS);
    translated->accept_equal = relation != RELATION(NOT_EQUAL) && relation != RELATION(GREATER) &&
                               relation != RELATION(LESS);
    translated->is_signed = true;
    set_operand(translated, compare);
    return translated;
}

static KvOperation **translate_branch(struct etcd_translator *translator,
                                      RequestOp *const *operations, size_t count)
{
    KvOperation **translated = ARENA_ARRAY(translator->arena, KvOperation *, count);
    for (size_t i = 0; i < count; i++) {
        translated[i] = etcd_translate_operation(translator, operations[i]);
        if (translated[i]->kind_case == KV_KIND(SCAN)) {
            translated[i]->scan->count_all = true;
        }
    }
    return translated;
}

static KvOperation *translate_txn(struct etcd_translator *translator,
                                  const Etcdserverpb__TxnRequest *asked)
{
    KvTxn *txn = KV_NEW(translator->arena, txn);
    txn->n_compares = asked->n_compare;
    txn->compares = ARENA_ARRAY(translator->arena, KvCompare *, txn->n_compares);
    for (size_t i = 0; i < txn->n_compares; i++) {
        txn->compares[i] = translate_compare(asked->compare[i], translator->arena);
    }
    txn->n_then_operations = asked->n_success;
    txn->then_operations = translate_branch(translator, asked->success, asked->n_success);
    txn->n_else_operations = asked->n_failure;
    txn->else_operations = translate_branch(translator, asked->failure, asked->n_failure);
    KvOperation *operation = KV_NEW(translator->arena, operation);
    operation->kind_case = KV_KIND(TXN);
    operation->txn = txn;
    return operation;
}

KvOperation *etcd_translate_operation(struct etcd_translator *translator,
                                      const RequestOp *operation)
{
    switch (operation->request_case) {
    case ETCD_OPERATION(RANGE):
        return etcd_range_translate(operation->request_range, translator->arena);
    case ETCD_OPERATION(PUT):
        translator->uses_lease = translator->uses_lease || operation->request_put->lease != 0;
        return translate_put(operation->request_put, translator->arena);
    case ETCD_OPERATION(DELETE_RANGE):
        return translate_delete(operation->request_delete_range, translator->arena);
    default:
        return translate_txn(translator, operation->request_txn);
    }
}

/* ---- Results ---- */

static Etcdserverpb__DeleteRangeResponse *respond_to_delete(const KvResult *result,
                                                            struct arena *arena)
{
    Etcdserverpb__DeleteRangeResponse *response = ETCD_NEW(arena, delete_range_response);
    response->deleted = (int64_t)result->count;
    response->n_prev_kvs = result->n_items;
    response->prev_kvs = ARENA_ARRAY(arena, Mvccpb__KeyValue *, result->n_items);
    for (size_t i = 0; i < result->n_items; i++) {
        response->prev_kvs[i] = etcd_make_key_value(result->items[i], arena);
    }
    return response;
}

static Etcdserverpb__TxnResponse *respond_to_txn(const Etcdserverpb__TxnRequest *txn,
                                                 const KvResult *result, struct arena *arena)
{
    if (result->n_results != (result->succeeded ? txn->n_success : txn->n_failure)) {
        return NULL;
    }
    Etcdserverpb__TxnResponse *response = ETCD_NEW(arena, txn_response);
    response->succeeded = result->succeeded;
    response->n_responses = result->n_results;
    response->responses = ARENA_ARRAY(arena, ResponseOp *, result->n_results);
    for (size_t i = 0; i < result->n_results; i++) {
        response->responses[i] = etcd_translate_result(
            result->succeeded ? txn->success[i] : txn->failure[i], result->results[i], arena);
        if (response->responses[i] == NULL) {
            return NULL;
        }
    }
    return response;
}

ResponseOp *etcd_translate_result(const RequestOp *operation, const KvResult *result,
                                  struct arena *arena)
{
    ResponseOp *response = ETCD_NEW(arena, response_op);
    Etcdserverpb__ResponseHeader *header = ETCD_NEW(arena, response_header);
    header->revision = (int64_t)result->revision;
    switch (operation->request_case) {
    case ETCD_OPERATION(RANGE):
        response->response_case = RESPONSE(RANGE);
        /* A get counts nothing. */
        response->response_range =
            etcd_range_respond(operation->request_range, result->items, result->n_items,
                               MAX(result->count, result->n_items), arena);
        response->response_range->header = header;
        return response;
    case ETCD_OPERATION(PUT):
        response->response_case = RESPONSE(PUT);
        response->response_put = ETCD_NEW(arena, put_response);
        response->response_put->header = header;
        if (result->n_items > 0) {
            response->response_put->prev_kv = etcd_make_key_value(result->items[0], arena);
        }
        return response;
    case ETCD_OPERATION(DELETE_RANGE):
        response->response_case = RESPONSE(DELETE_RANGE);
        response->response_delete_range = respond_to_delete(result, arena);
        response->response_delete_range->header = header;
        return response;
    default:
        response->response_case = RESPONSE(TXN);
        response->response_txn = respond_to_txn(operation->request_txn, result, arena);
        if (response->response_txn == NULL) {
            return NULL;
        }
        /* etcd leaves the header of an inner transaction empty. */
        response->response_txn->header = ETCD_NEW(arena, response_header);
        return response;
    }
}
