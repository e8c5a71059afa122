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
enum { CACHE_LINE_BYTES = 64, PREFETCH_BYTES = 512 };

struct item {
    uint8_t key[KEY_BYTES];
    uint8_t *stamped_value;
    Flotilla__V1__PutRequest put;
    Flotilla__V1__Operation operation;
    Etcdserverpb__PutRequest etcd_put;
    Etcdserverpb__RequestOp etcd_operation;
};

struct workload {
    struct workload_shape shape;
    struct arena arena;
    uint64_t seed;
    uint8_t *pool;
    struct item *items;    /* batch_size of them, */
    uint64_t *key_numbers; /* and of these. */
    const ProtobufCMessage *request;
    Flotilla__V1__GetRequest get;
    Flotilla__V1__BatchRequest batch;
    Flotilla__V1__ProposeRequest propose;
    Flotilla__V1__ProposeStreamRequest streamed;
    Etcdserverpb__RangeRequest etcd_range;
    Etcdserverpb__TxnRequest etcd_txn;
};

static uint64_t mix(uint64_t number, uint64_t seed)
{
    return checksum_hash64(slice_make(&number, sizeof number), seed);
}

/* ---- Keys ---- */

static struct slice get_value(const struct workload *workload, uint64_t key_number)
{
    return slice_make(workload->pool + mix(key_number, 0) % POOL_STARTS,
                      workload->shape.value_bytes);
}

/* Floyd's sampling: each draw has one more key to choose from, and takes that if it repeats. */
static void draw_first_keys(struct workload *workload, uint64_t number, size_t count)
{
    const struct workload_shape *shape = &workload->shape;
    uint64_t *keys = workload->key_numbers;
    if (shape->visits_each_key_once) {
        keys[0] = number;
        return;
    }
    for (size_t i = 0; i < count; i++) {
        if (shape->batch_size > shape->key_count) {
            keys[i] = i % shape->key_count;
            continue;
        }
        uint64_t highest = shape->key_count - shape->batch_size + i;
        uint64_t key = mix(number * shape->batch_size + i, workload->seed) % (highest + 1);
        size_t earlier = 0;
        while (earlier < i && keys[earlier] != key) {
            earlier++;
        }
        keys[i] = earlier < i ? highest : key;
    }
}

const uint64_t *workload_draw_keys(struct workload *workload, uint64_t number)
{
    draw_first_keys(workload, number, workload->shape.batch_size);
    return workload->key_numbers;
}

static void write_key(struct item *item, uint64_t key_number)
{
    uint32_t rest = (uint32_t)key_number;
    for (size_t i = 1; i <= KEY_DIGITS; i++, rest /= 10) {
        item->key[KEY_BYTES - i] = (uint8_t)('0' + rest % 10);
    }
}

/* The pool is larger than the processor's caches, and waiting for it was the largest single cost.
 */
static void prefetch(struct slice value)
{
    for (size_t at = 0; at < MIN(value.size + CACHE_LINE_BYTES, PREFETCH_BYTES);
         at += CACHE_LINE_BYTES) {
        __builtin_prefetch(value.data + MIN(at, value.size));
    }
}

static void stamp_value(struct item *item, uint64_t stamp)
{
    slice_copy_to(slice_from_field(item->put.value), item->stamped_value);
    memcpy(item->stamped_value, &stamp, WORKLOAD_STAMP_BYTES);
    item->put.value.data = item->etcd_put.value.data = item->stamped_value;
}

static const ProtobufCMessage *build_for_keys(void *context, uint64_t number)
{
    struct workload *workload = context;
    const struct workload_shape *shape = &workload->shape;
    if (shape->visits_each_key_once && number >= shape->key_count) {
        return NULL;
    }
    const uint64_t *keys = workload_draw_keys(workload, number);
    for (size_t i = 0; i < shape->batch_size; i++) {
        struct item *item = &workload->items[i];
        write_key(item, keys[i]);
        struct slice value = get_value(workload, keys[i]);
        prefetch(value);
        item->put.value = item->etcd_put.value = slice_to_field(value);
    }
    for (size_t i = 0; shape->stamps_values && i < shape->batch_size; i++) {
        stamp_value(&workload->items[i], number ^ mix(keys[i], workload->seed));
    }
    return workload->request;
}

static struct slice get_first_key(void *context, uint64_t number)
{
    struct workload *workload = context;
    draw_first_keys(workload, number, 1);
    write_key(workload->items, workload->key_numbers[0]);
    return slice_make(workload->items->key, KEY_BYTES);
}

/* NULL if the key is missing. */
static const ProtobufCBinaryData *find_value(const struct workload *workload, const void *reply)
{
    if (workload->shape.api == WORKLOAD_API_ETCD) {
        const Etcdserverpb__RangeResponse *range = reply;
        return range->n_kvs > 0 ? &range->kvs[0]->value : NULL;
    }
    const Flotilla__V1__GetResponse *get = reply;
    return get->item != NULL ? &get->item->value : NULL;
}

static const char *check_value(const struct workload *workload, uint64_t key_number,
                               const ProtobufCBinaryData *value, size_t stamp_bytes)
{
    if (value == NULL) {
        return "KEY_MISSING";
    }
    struct slice expected = get_value(workload, key_number);
    bool is_right = value->len == expected.size &&
                    slice_equal(slice_skip(slice_from_field(*value), stamp_bytes),
                                slice_skip(expected, stamp_bytes));
    return is_right ? NULL : "WRONG_VALUE";
}

static const char *check_get(void *context, uint64_t number, const void *reply)
{
    struct workload *workload = context;
    uint64_t key_number = workload_draw_keys(workload, number)[0];
    return check_value(workload, key_number, find_value(workload, reply), 0);
}

const char *workload_find_writer(const struct workload *workload, uint64_t key_number,
                                 const void *reply, uint64_t *number)
{
    const ProtobufCBinaryData *value = find_value(workload, reply);
    const char *error = check_value(workload, key_number, value, WORKLOAD_STAMP_BYTES);
    if (error == NULL) {
        memcpy(number, value->data, WORKLOAD_STAMP_BYTES);
        *number ^= mix(key_number, workload->seed);
    }
    return error;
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

static const char *check_etcd_txn(void *context, uint64_t number, const void *untyped)
{
    (void)number;
    const struct workload *workload = context;
    const Etcdserverpb__TxnResponse *reply = untyped;
    return reply->n_responses == workload->shape.batch_size ? NULL : "RESULT_MISSING";
}

/* ---- Records ---- */

struct slice workload_get_record(const struct workload *workload, uint64_t number, size_t index)
{
    size_t size = workload->shape.value_bytes;
    return slice_make(workload->pool + mix(number, workload->seed) % POOL_STARTS + index * size,
                      size);
}

static const ProtobufCMessage *build_for_log(void *context, uint64_t number)
{
    struct workload *workload = context;
    const struct workload_shape *shape = &workload->shape;
    workload->propose.group = (char *)shape->groups[number % shape->group_count];
    struct slice record = workload_get_record(workload, number, 0);
    for (size_t i = 0; i < shape->batch_size; i++, record.data += record.size) {
        workload->propose.records[i] = slice_to_field(record);
    }
    return workload->request;
}

static const char *check_streamed(void *context, uint64_t number, const void *untyped)
{
    (void)number;
    const struct workload *workload = context;
    const Flotilla__V1__ProposeStreamResponse *reply = untyped;
    if (reply->outcome_case == FLOTILLA__V1__PROPOSE_STREAM_RESPONSE__OUTCOME_ERROR) {
        return reply->error->reason;
    }
    bool is_whole =
        reply->outcome_case == FLOTILLA__V1__PROPOSE_STREAM_RESPONSE__OUTCOME_APPENDED &&
        reply->appended->next_offset - reply->appended->first_offset == workload->shape.batch_size;
    return is_whole ? NULL : "RESULT_MISSING";
}

static uint64_t get_offset(const void *reply)
{
    return ((const Flotilla__V1__ProposeResponse *)reply)->first_offset;
}

static uint64_t get_streamed_offset(const void *reply)
{
    return get_offset(((const Flotilla__V1__ProposeStreamResponse *)reply)->appended);
}

/* ---- The whole ---- */

struct load_source workload_get_source(struct workload *workload)
{
    static const struct load_source ours[] = {
        [WORKLOAD_PUT] = {.path = "/flotilla.v1.KV/Put"},
        [WORKLOAD_GET] = {"/flotilla.v1.KV/Get", &flotilla__v1__get_response__descriptor,
                          .check = check_get},
        [WORKLOAD_BATCH] = {"/flotilla.v1.KV/Batch", &flotilla__v1__batch_response__descriptor,
                            .check = check_batch},
        [WORKLOAD_LOG_APPEND] = {"/flotilla.v1.Log/Propose",
                                 &flotilla__v1__propose_response__descriptor,
                                 .get_offset = get_offset},
        [WORKLOAD_LOG_STREAM] = {"/flotilla.v1.Log/ProposeStream",
                                 &flotilla__v1__propose_stream_response__descriptor,
                                 .is_streamed = true, .check = check_streamed,
                                 .get_offset = get_streamed_offset},
    };
    static const struct load_source etcd[] = {
        [WORKLOAD_PUT] = {.path = "/etcdserverpb.KV/Put"},
        [WORKLOAD_GET] = {"/etcdserverpb.KV/Range", &etcdserverpb__range_response__descriptor,
                          .check = check_get},
        [WORKLOAD_BATCH] = {"/etcdserverpb.KV/Txn", &etcdserverpb__txn_response__descriptor,
                            .check = check_etcd_txn},
    };
    struct load_source source =
        (workload->shape.api == WORKLOAD_API_ETCD ? etcd : ours)[workload->shape.kind];
    bool is_log = workload->shape.group_count > 0;
    source.build = is_log ? build_for_log : build_for_keys;
    source.get_key = is_log ? NULL : get_first_key;
    source.context = workload;
    return source;
}

static void prepare_item(struct workload *workload, struct item *item)
{
    slice_copy_to(slice_from_text(KEY_PREFIX), item->key);
    if (workload->shape.stamps_values) {
        item->stamped_value = arena_bytes(&workload->arena, workload->shape.value_bytes);
    }
    flotilla__v1__put_request__init(&item->put);
    item->put.keyspace = (char *)workload->shape.keyspace;
    flotilla__v1__operation__init(&item->operation);
    item->operation.kind_case = FLOTILLA__V1__OPERATION__KIND_PUT;
    item->operation.put = &item->put;
    etcdserverpb__put_request__init(&item->etcd_put);
    etcdserverpb__request_op__init(&item->etcd_operation);
    item->etcd_operation.request_case = ETCDSERVERPB__REQUEST_OP__REQUEST_REQUEST_PUT;
    item->etcd_operation.request_put = &item->etcd_put;
    item->put.key = item->etcd_put.key = (ProtobufCBinaryData){KEY_BYTES, item->key};
}

static void prepare_requests(struct workload *workload)
{
    struct arena *arena = &workload->arena;
    size_t count = workload->shape.batch_size;
    workload->items = ARENA_ARRAY(arena, struct item, count);
    workload->key_numbers = ARENA_ARRAY(arena, uint64_t, count);
    workload->batch.operations = ARENA_ARRAY(arena, Flotilla__V1__Operation *, count);
    workload->etcd_txn.success = ARENA_ARRAY(arena, Etcdserverpb__RequestOp *, count);
    workload->propose.records = ARENA_ARRAY(arena, ProtobufCBinaryData, count);
    workload->batch.n_operations = workload->etcd_txn.n_success = count;
    workload->propose.n_records = count;
    for (size_t i = 0; i < count; i++) {
        prepare_item(workload, &workload->items[i]);
        workload->batch.operations[i] = &workload->items[i].operation;
        workload->etcd_txn.success[i] = &workload->items[i].etcd_operation;
    }
    const Flotilla__V1__PutRequest *first = &workload->items->put;
    workload->get.keyspace = workload->batch.keyspace = first->keyspace;
    workload->get.key = workload->etcd_range.key = first->key;
    workload->get.consistency = workload->shape.consistency;
    workload->streamed.proposal = &workload->propose;
}

static const ProtobufCMessage *choose_request(const struct workload *workload)
{
    bool is_etcd = workload->shape.api == WORKLOAD_API_ETCD;
    switch (workload->shape.kind) {
    case WORKLOAD_PUT:
        return is_etcd ? &workload->items->etcd_put.base : &workload->items->put.base;
    case WORKLOAD_GET:
        return is_etcd ? &workload->etcd_range.base : &workload->get.base;
    case WORKLOAD_BATCH:
        return is_etcd ? &workload->etcd_txn.base : &workload->batch.base;
    case WORKLOAD_LOG_APPEND:
        return &workload->propose.base;
    case WORKLOAD_LOG_STREAM:
        return &workload->streamed.base;
    }
    return NULL;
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
        .streamed = FLOTILLA__V1__PROPOSE_STREAM_REQUEST__INIT,
        .etcd_range = ETCDSERVERPB__RANGE_REQUEST__INIT,
        .etcd_txn = ETCDSERVERPB__TXN_REQUEST__INIT,
    };
    size_t reach_bytes = shape->value_bytes * (shape->group_count > 0 ? shape->batch_size : 1);
    size_t word_count = (POOL_STARTS + reach_bytes) / sizeof(uint64_t) + 1;
    uint64_t *words = arena_bytes(&workload->arena, word_count * sizeof(uint64_t));
    for (size_t i = 0; i < word_count; i++) {
        words[i] = mix(i, 1);
    }
    workload->pool = (uint8_t *)words;
    prepare_requests(workload);
    workload->request = choose_request(workload);
    return workload;
}

void workload_destroy(struct workload *workload)
{
    arena_free(&workload->arena);
    free(workload);
}
