/* Builds the responses to operations, without their tokens. */
#include "groups/routing/kv_responses.h"

#include "base/assert.h"

static Flotilla__V1__KeyValue *make_key_value(const KvItem *item, struct arena *arena)
{
    Flotilla__V1__KeyValue *shown = message_create(&flotilla__v1__key_value__descriptor, arena);
    shown->key = item->key;
    shown->value = item->value;
    shown->create_revision = item->create_revision;
    shown->mod_revision = item->mod_revision;
    shown->version = item->version;
    shown->lease = item->lease;
    shown->remaining_ms = item->remaining_ms;
    return shown;
}

static Flotilla__V1__KeyValue *make_only_item(const KvResult *result, struct arena *arena)
{
    return result->n_items == 0 ? NULL : make_key_value(result->items[0], arena);
}

Flotilla__V1__PutResponse *kv_make_put_response(const KvResult *result, struct arena *arena)
{
    Flotilla__V1__PutResponse *response = KV_NEW_RESPONSE(arena, put);
    response->revision = result->revision;
    response->previous = make_only_item(result, arena);
    return response;
}

Flotilla__V1__GetResponse *kv_make_get_response(const KvResult *result, struct arena *arena)
{
    Flotilla__V1__GetResponse *response = KV_NEW_RESPONSE(arena, get);
    response->revision = result->revision;
    response->item = make_only_item(result, arena);
    response->found = response->item != NULL;
    return response;
}

Flotilla__V1__DeleteResponse *kv_make_delete_response(const KvResult *result, struct arena *arena)
{
    Flotilla__V1__DeleteResponse *response = KV_NEW_RESPONSE(arena, delete);
    response->revision = result->revision;
    response->deleted = result->count;
    response->n_previous = result->n_items;
    response->previous = ARENA_ARRAY(arena, Flotilla__V1__KeyValue *, result->n_items);
    for (size_t i = 0; i < result->n_items; i++) {
        response->previous[i] = make_key_value(result->items[i], arena);
    }
    return response;
}

Flotilla__V1__ScanResponse *kv_make_scan_response(const KvResult *result, struct arena *arena)
{
    Flotilla__V1__ScanResponse *response = KV_NEW_RESPONSE(arena, scan);
    response->revision = result->revision;
    response->count = result->count + result->n_items;
    response->items = ARENA_ARRAY(arena, Flotilla__V1__KeyValue *, result->n_items);
    response->common_prefixes = ARENA_ARRAY(arena, ProtobufCBinaryData, result->n_items);
    for (size_t i = 0; i < result->n_items; i++) {
        const KvItem *item = result->items[i];
        if (item->common_prefix) {
            response->common_prefixes[response->n_common_prefixes++] = item->key;
        } else {
            response->items[response->n_items++] = make_key_value(item, arena);
        }
    }
    return response;
}

Flotilla__V1__OperationResult *kv_make_operation_result(const KvOperation *operation,
                                                        const KvResult *result, struct arena *arena)
{
    Flotilla__V1__OperationResult *shown =
        message_create(&flotilla__v1__operation_result__descriptor, arena);
    switch (operation->kind_case) {
    case KV_KIND(PUT):
        shown->kind_case = FLOTILLA__V1__OPERATION_RESULT__KIND_PUT;
        shown->put = kv_make_put_response(result, arena);
        return shown;
    case KV_KIND(GET):
        shown->kind_case = FLOTILLA__V1__OPERATION_RESULT__KIND_GET;
        shown->get = kv_make_get_response(result, arena);
        return shown;
    case KV_KIND(DELETE_KEY):
    case KV_KIND(DELETE_SPAN):
        shown->kind_case = FLOTILLA__V1__OPERATION_RESULT__KIND_DELETE;
        shown->delete_ = kv_make_delete_response(result, arena);
        return shown;
    case KV_KIND(SCAN):
        shown->kind_case = FLOTILLA__V1__OPERATION_RESULT__KIND_SCAN;
        shown->scan = kv_make_scan_response(result, arena);
        return shown;
    default:
        UNREACHABLE();
    }
}
