/* A key may hold the value of any call that had not ended when its last acknowledged write started.
 * That goes by the client's own order of events, and trusts no revision. A call that failed may
 * take effect at any time, so it counts as never having ended. */
#include "server/bench/verify.h"

enum { READS_IN_FLIGHT = 256 };

struct written_key {
    uint32_t key_number;
    uint32_t last_call; /* The last to start, of those that were acknowledged. */
};

struct reading {
    const struct workload *writer;
    const load_ledger *ledger;
    struct load_source gets; /* Call N reads key N. */
    VECTOR(struct written_key) keys;
};

static void list_written_keys(struct reading *reading, struct workload *writer,
                              const struct workload_shape *shape)
{
    bool *is_listed = alloc_zeroed(shape->key_count, sizeof *is_listed);
    for (size_t call = reading->ledger->count; call-- > 0;) {
        if (reading->ledger->items[call] == LOAD_IN_DOUBT) {
            continue;
        }
        const uint64_t *keys = workload_draw_keys(writer, call);
        for (size_t i = 0; i < shape->batch_size; i++) {
            if (!is_listed[keys[i]]) {
                is_listed[keys[i]] = true;
                VECTOR_PUSH(&reading->keys,
                            (struct written_key){(uint32_t)keys[i], (uint32_t)call});
            }
        }
    }
    free(is_listed);
}

static const ProtobufCMessage *build_get(void *context, uint64_t number)
{
    const struct reading *reading = context;
    return number < reading->keys.count
               ? reading->gets.build(reading->gets.context, reading->keys.items[number].key_number)
               : NULL;
}

static struct slice get_key(void *context, uint64_t number)
{
    const struct reading *reading = context;
    return reading->gets.get_key(reading->gets.context, reading->keys.items[number].key_number);
}

static const char *check_key(void *context, uint64_t number, const void *reply)
{
    const struct reading *reading = context;
    struct written_key key = reading->keys.items[number];
    uint64_t call = 0;
    const char *error = workload_find_writer(reading->writer, key.key_number, reply, &call);
    if (error != NULL) {
        return error;
    }
    bool may_be_last =
        call < reading->ledger->count && reading->ledger->items[call] > key.last_call;
    return may_be_last ? NULL : "WRITE_LOST";
}

uint64_t verify_keys(struct client *client, struct workload *workload,
                     const struct workload_shape *shape, const struct load_plan *plan,
                     struct load_result *result)
{
    struct workload *reader = workload_create(&(struct workload_shape){
        .kind = WORKLOAD_GET,
        .api = shape->api,
        .keyspace = shape->keyspace,
        .key_count = shape->key_count,
        .batch_size = 1,
        .visits_each_key_once = true,
    });
    struct reading reading = {workload, plan->ledger, .gets = workload_get_source(reader)};
    list_written_keys(&reading, workload, shape);
    struct load_plan reads = {
        .source = {reading.gets.path, reading.gets.reply_type, .build = build_get,
                   .get_key = get_key, .check = check_key, .context = &reading},
        .channels = plan->channels,
        .channel_count = plan->channel_count,
        .aim = plan->aim,
        .in_flight = READS_IN_FLIGHT,
        .timeout_ms = plan->timeout_ms,
        .progress_label = plan->progress_label != NULL ? "verifying" : NULL,
    };
    struct load_result *found = ALLOC(struct load_result);
    load_run(&client->loop, &reads, found);
    for (size_t i = 0; i < found->reason_count; i++) {
        load_count_errors(result, found->errors[i].reason, found->errors[i].count);
    }
    uint64_t right_count = found->latency_us.count;
    free(found);
    VECTOR_FREE(&reading.keys);
    workload_destroy(reader);
    return right_count;
}
