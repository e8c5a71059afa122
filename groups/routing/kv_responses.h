/* From a shard's results to the KV service's responses, which borrow their bytes. */
#pragma once

#include "flotilla/v1/kv.pb-c.h"
#include "groups/machines/kv/kv_command.h"

/* KV_NEW_RESPONSE(arena, put) is an empty PutResponse. */
#define KV_NEW_RESPONSE(arena, name) \
    message_create(&flotilla__v1__##name##_response__descriptor, arena)

Flotilla__V1__PutResponse *kv_make_put_response(const KvResult *result, struct arena *arena);
Flotilla__V1__GetResponse *kv_make_get_response(const KvResult *result, struct arena *arena);
Flotilla__V1__DeleteResponse *kv_make_delete_response(const KvResult *result, struct arena *arena);
Flotilla__V1__ScanResponse *kv_make_scan_response(const KvResult *result, struct arena *arena);

Flotilla__V1__OperationResult *
kv_make_operation_result(const KvOperation *operation, const KvResult *result, struct arena *arena);
