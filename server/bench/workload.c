/* Reuses one request of each type, and points values into a pool, so a call allocates nothing. */
#include "server/bench/workload.h"

#include "base/alloc.h"
#include "base/checksum.h"
#include "base/macros.h"
#include "etcd/rpc.pb-c.h"
#include "flotilla/v1/kv.pb-c.h"
#include "flotilla/v1/log.pb-c.h"
#include "server/runtime/system.h"

#define KEY_PREFIX "bench/"

enum { KEY_DIGITS = 10, KEY_BYTES = sizeof KEY_PREFIX - 1 + KEY_DIGITS, POOL_STARTS = 16 * MIB };

struct item {
    uint8_t key[KEY_BYTES];
    Flotilla__V1__PutRequest put;
    Flotilla__V1__Operation operation;
};

struct workload {
    struct workload_shape shape;
    struct arena arena;
    uint64_t seed;
    uint8_t *pool;
    struct item *items; /* batch_size of them; the other kinds use the first. */
    Flotilla__V1__GetRequest get;
    Flotilla__V1__BatchRequest batch;
    Flotilla__V1__ProposeRequest propose;
    Etcdserverpb__PutRequest etcd_put;
    Etcdserverpb__RangeRequest etcd_range;
};

static uint64_t mix(uint64_t number, uint64_t seed)
{
    return checksum_hash64(slice_make(&number, sizeof number), seed);
}

static struct slice get_value(const struct workload *workload, uint64_t number)
{
    return slice_make(workload->pool + mix(number, 0) % POOL_STARTS, workload->shape.value_bytes);
}

static uint64_t choose_key(const struct workload *workload, uint64_t turn)
{
    const struct workload_shape *shape = &workload->shape;
    return shape->visits_each_key_once ? turn : mix(turn, workload->seed) % shape->key_count;
}

static void fill_item(const struct workload *workload, struct item *item, uint64_t key_number)
{
    uint64_t rest = key_number;
    for (size_t i = 1; i <= KEY_DIGITS; i++, rest /= 10) {
        item->key[KEY_BYTES - i] = (uint8_t)('0' + rest % 10);
    }
    item->put.value = slice_to_field(get_value(workload, key_number));
}

static const ProtobufCMessage *build_request(void *context, uint64_t number)
{
    struct workload *workload = context;
    const struct workload_shape *shape = &workload->shape;
    if (shape->visits_each_key_once && number >= shape->key_count) {
        return NULL;
    }
    for (size_t i = 0; i < shape->batch_size; i++) {
        fill_item(workload, &workload->items[i],
                  choose_key(workload, number * shape->batch_size + i));
    }
    struct item *item = workload->items;
    bool is_etcd = shape->api == WORKLOAD_API_ETCD;
    switch (shape->kind) {
    case WORKLOAD_PUT:
        workload->etcd_put.value = item->put.value;
        return is_etcd ? &workload->etcd_put.base : &item->put.base;
    case WORKLOAD_GET:
        return is_etcd ? &workload->etcd_range.base : &workload->get.base;
    case WORKLOAD_BATCH:
        return &workload->batch.base;
    case WORKLOAD_LOG_APPEND:
        return &workload->propose.base;
    }
    return NULL;
}

static struct slice get_first_key(void *context, uint64_t number)
{
    struct workload *workload = context;
    fill_item(workload, workload->items, choose_key(workload, number * workload->shape.batch_size));
    return slice_make(workload->items->key, KEY_BYTES);
}

static const char *check_value(const struct workload *workload, uint64_t number,
                               const ProtobufCBinaryData *value)
{
    if (value == NULL) {
        return "KEY_MISSING";
    }
    struct slice expected = get_value(workload, choose_key(workload, number));
    return slice_equal(slice_from_field(*value), expected) ? NULL : "WRONG_VALUE";
}

static const char *check_get(void *context, uint64_t number, const void *untyped)
{
    const Flotilla__V1__GetResponse *reply = untyped;
    return check_value(context, number, reply->item != NULL ? &reply->item->value : NULL);
}

static const char *check_etcd_range(void *context, uint64_t number, const void *untyped)
{
    const Etcdserverpb__RangeResponse *reply = untyped;
    return check_value(context, number, reply->n_kvs > 0 ? &reply->kvs[0]->value : NULL);
}

static const char *check_batch(void *context, uint64_t number, const void *untyped)
{
    (void)number;
    const struct workload *workload = context;
    const Flotilla__V1__BatchResponse *reply = untyped;
    for (size_t i = 0; i < reply->n_results; i++) {
        if (reply->results[i]->kind_case == FLOTILLA__V1__OPERATION_RESULT__KIND_ERROR) {
            return reply->results[i]->error->reason;
        }
    }
    return reply->n_results == workload->shape.batch_size ? NULL : "RESULT_MISSING";
}

struct load_source workload_get_source(struct workload *workload)
{
    static const struct load_source ours[] = {
        [WORKLOAD_PUT] = {.path = "/flotilla.v1.KV/Put"},
        [WORKLOAD_GET] = {"/flotilla.v1.KV/Get", &flotilla__v1__get_response__descriptor,
                          .check = check_get},
        [WORKLOAD_BATCH] = {"/flotilla.v1.KV/Batch", &flotilla__v1__batch_response__descriptor,
                            .check = check_batch},
        [WORKLOAD_LOG_APPEND] = {.path = "/flotilla.v1.Log/Propose"},
    };
    static const struct load_source etcd[] = {
        [WORKLOAD_PUT] = {.path = "/etcdserverpb.KV/Put"},
        [WORKLOAD_GET] = {"/etcdserverpb.KV/Range", &etcdserverpb__range_response__descriptor,
                          .check = check_etcd_range},
    };
    struct load_source source =
        (workload->shape.api == WORKLOAD_API_ETCD ? etcd : ours)[workload->shape.kind];
    source.build = build_request;
    source.get_key = get_first_key;
    source.context = workload;
    return source;
}

static void prepare_items(struct workload *workload)
{
    size_t count = workload->shape.batch_size;
    workload->items = ARENA_ARRAY(&workload->arena, struct item, count);
    workload->batch.operations = ARENA_ARRAY(&workload->arena, Flotilla__V1__Operation *, count);
    workload->batch.n_operations = count;
    for (size_t i = 0; i < count; i++) {
        struct item *item = &workload->items[i];
        slice_copy_to(slice_from_text(KEY_PREFIX), item->key);
        flotilla__v1__put_request__init(&item->put);
        item->put.keyspace = (char *)workload->shape.keyspace;
        item->put.key = (ProtobufCBinaryData){KEY_BYTES, item->key};
        flotilla__v1__operation__init(&item->operation);
        item->operation.kind_case = FLOTILLA__V1__OPERATION__KIND_PUT;
        item->operation.put = &item->put;
        workload->batch.operations[i] = &item->operation;
    }
}

struct workload *workload_create(const struct workload_shape *shape)
{
    struct workload *workload = ALLOC(struct workload);
    *workload = (struct workload){
        .shape = *shape,
        .seed = system_draw_u64(),
        .get = FLOTILLA__V1__GET_REQUEST__INIT,
        .batch = FLOTILLA__V1__BATCH_REQUEST__INIT,
        .propose = FLOTILLA__V1__PROPOSE_REQUEST__INIT,
        .etcd_put = ETCDSERVERPB__PUT_REQUEST__INIT,
        .etcd_range = ETCDSERVERPB__RANGE_REQUEST__INIT,
    };
    size_t word_count = (POOL_STARTS + shape->value_bytes) / sizeof(uint64_t) + 1;
    uint64_t *words = arena_bytes(&workload->arena, word_count * sizeof(uint64_t));
    for (size_t i = 0; i < word_count; i++) {
        words[i] = mix(i, 1);
    }
    workload->pool = (uint8_t *)words;

    prepare_items(workload);
    Flotilla__V1__PutRequest *first = &workload->items[0].put;
    workload->get.keyspace = workload->batch.keyspace = first->keyspace;
    workload->get.key = workload->etcd_put.key = workload->etcd_range.key = first->key;
    workload->get.consistency = shape->consistency;
    workload->propose.group = (char *)shape->group;
    workload->propose.records = &first->value;
    workload->propose.n_records = 1;
    return workload;
}

void workload_destroy(struct workload *workload)
{
    arena_free(&workload->arena);
    free(workload);
}
