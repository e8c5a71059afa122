/* Picks the keys out of a packed command, so that it is not unpacked twice. */
#include "groups/machines/kv/kv_foresight.h"

#include "base/fields.h"
#include "groups/machines/kv/kv_keys.h"

/* Field numbers in disk/v1/kv.proto. Puts, gets and deletes all have their key first. */
enum { COMMAND_REQUESTS = 1, TXN_THEN_OPERATIONS = 2, OPERATION_KEY = 1 };

static void foresee_operation(const struct kv_shard *shard, struct slice operation)
{
    struct reader reader = reader_make(operation);
    struct field kind;
    if (!fields_take(&reader, &kind) ||
        (kind.number != KV_KIND(PUT) && kind.number != KV_KIND(GET) &&
         kind.number != KV_KIND(DELETE_KEY))) {
        return;
    }
    kv_keys_expect(shard, fields_find(kind.bytes, OPERATION_KEY));
}

static void foresee_each(const struct kv_shard *shard, struct slice message, uint32_t number,
                         void (*foresee)(const struct kv_shard *shard, struct slice content))
{
    struct reader reader = reader_make(message);
    for (struct field field; fields_take(&reader, &field);) {
        if (field.number == number) {
            foresee(shard, field.bytes);
        }
    }
}

static void foresee_request(const struct kv_shard *shard, struct slice request)
{
    foresee_each(shard, request, KV_ACTION(OPERATION), foresee_operation);
    foresee_each(shard, fields_find(request, KV_ACTION(TXN)), TXN_THEN_OPERATIONS,
                 foresee_operation);
}

void kv_foresee(const struct kv_shard *shard, struct slice command)
{
    foresee_each(shard, command, COMMAND_REQUESTS, foresee_request);
}
