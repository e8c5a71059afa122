/* `bench`: checks that the target answers, loads the keys if they are to be read, and measures. */
#include <inttypes.h>
#include <time.h>

#include "base/quantity.h"
#include "etcd/rpc.pb-c.h"
#include "flotilla/v1/kv.pb-c.h"
#include "groups/common/limits.h"
#include "server/bench/workload.h"
#include "server/cli/commands.h"
#include "server/cli/output.h"
#include "server/cli/table.h"
#include "server/json/message_json.h"

enum {
    MAX_IN_FLIGHT = 65536,
    MAX_CONNECTIONS = 1024,
    MAX_DURATION_MS = 7 * 24 * 60 * 60 * 1000,
    MAX_BYTES_IN_FLIGHT = 1024 * MIB,
};

struct bench_options {
    const char *keyspace;
    const char *group;
    uint64_t api;
    uint64_t consistency;
    uint64_t value_bytes;
    uint64_t key_count;
    uint64_t in_flight;
    uint64_t connections;
    uint64_t duration_ms;
    uint64_t warmup_ms;
    uint64_t batch_size;
    bool skips_loading;
    bool is_quiet;
};

/* In the order of workload_kind. */
static const struct flag workload_argument = {"workload", FLAG_CHOICE, 0,
                                              .value_name = "put|get|batch|log-append"};

static const char *get_workload_name(const struct cli *cli)
{
    return cli->word_count > 0 ? cli->words[0] : "put";
}

static bool make_shape(struct cli *cli, const struct bench_options *options,
                       struct workload_shape *shape)
{
    uint64_t kind = 0;
    struct flag_error error;
    if (!flag_assign(&workload_argument, &kind, get_workload_name(cli), "bench", &error)) {
        return CLI_FAIL_USAGE(cli, "%s", error.message);
    }
    *shape = (struct workload_shape){
        .kind = (enum workload_kind)kind,
        .api = (enum workload_api)options->api,
        .consistency = cli_get_consistency(options->consistency),
        .keyspace = options->keyspace,
        .group = options->group != NULL ? options->group : "",
        .key_count = options->key_count,
        .value_bytes = options->value_bytes,
        .batch_size = kind == WORKLOAD_BATCH ? options->batch_size : 1,
    };
    if (shape->api == WORKLOAD_API_ETCD && kind != WORKLOAD_PUT && kind != WORKLOAD_GET) {
        return CLI_FAIL_USAGE(cli, "--api etcd has only the workloads put and get");
    }
    if (cli_was_given(cli, "consistency") &&
        (kind != WORKLOAD_GET || shape->api == WORKLOAD_API_ETCD)) {
        return CLI_FAIL_USAGE(cli, "--consistency is only for get, and not with --api etcd");
    }
    if ((kind == WORKLOAD_LOG_APPEND) != (options->group != NULL)) {
        return CLI_FAIL_USAGE(cli, "log-append needs --group NAME, and no other workload takes it");
    }
    if (options->in_flight * shape->batch_size * shape->value_bytes > MAX_BYTES_IN_FLIGHT) {
        return CLI_FAIL_USAGE(cli, "that is over %s in flight; lower --in-flight or --value-size",
                              quantity_format_size(MAX_BYTES_IN_FLIGHT).text);
    }
    return true;
}

/* One call first, so that a wrong name or port is one clear error and not a million. */
static bool check_target(struct cli *cli, enum workload_kind kind, const struct load_source *source)
{
    /* A message without fields accepts any reply. */
    struct method method = {source->path, &etcdserverpb__status_request__descriptor,
                            .effect = kind == WORKLOAD_LOG_APPEND ? CALL_WRITES_ONCE
                                                                  : CALL_WRITES_REPEATABLY};
    return cli_call(cli, &method, source->build(source->context, 0)) != NULL;
}

static bool load_keys(struct cli *cli, struct workload_shape shape, struct load_plan plan)
{
    shape.kind = WORKLOAD_PUT;
    shape.visits_each_key_once = true;
    struct workload *workload = workload_create(&shape);
    struct load_result *result = ARENA_NEW(&cli->arena, struct load_result);
    plan.source = workload_get_source(workload);
    plan.warmup_ms = plan.duration_ms = 0;
    plan.stops_at_error = true;
    plan.progress_label = plan.progress_label != NULL ? "loading keys" : NULL;
    load_run(&cli->client.loop, &plan, result);
    workload_destroy(workload);
    return result->error_count == 0 ||
           failure_set(&cli->failure, result->errors[0].reason,
                       "could not load the keys; check the endpoints, lower --in-flight or raise "
                       "--timeout");
}

struct summary {
    double seconds;
    double calls_per_second;
    double operations_per_second;
    double p50_ms;
    double p99_ms;
    double max_ms;
    double client_cpu_seconds;
};

static struct summary summarize(const struct load_result *result, size_t batch_size, clock_t cpu)
{
    const struct histogram *latency = &result->latency_us;
    double seconds = (double)result->elapsed_us / 1e6;
    double rate = seconds > 0 ? (double)latency->count / seconds : 0;
    return (struct summary){
        .seconds = seconds,
        .calls_per_second = rate,
        .operations_per_second = rate * (double)batch_size,
        .p50_ms = (double)histogram_get_percentile(latency, 50) / 1e3,
        .p99_ms = (double)histogram_get_percentile(latency, 99) / 1e3,
        .max_ms = (double)latency->max / 1e3,
        .client_cpu_seconds = (double)cpu / CLOCKS_PER_SEC,
    };
}

static void print_json(const struct cli *cli, const struct workload_shape *shape,
                       const struct load_plan *plan, const struct load_result *result,
                       const struct summary *summary)
{
    json_t *errors = json_object();
    for (size_t i = 0; i < result->reason_count; i++) {
        json_object_set_new(errors, result->errors[i].reason,
                            message_json_build_unsigned(result->errors[i].count));
    }
    /* clang-format off */
    output_json(json_pack("{ss ss sI sI sI sI sI sf sI sf sf s{sf sf sf} sI sI sI so sf}",
        "workload", get_workload_name(cli),
        "api", shape->api == WORKLOAD_API_ETCD ? "etcd" : "flotilla",
        "value_bytes", (json_int_t)shape->value_bytes,
        "keys", (json_int_t)shape->key_count,
        "batch_size", (json_int_t)shape->batch_size,
        "in_flight", (json_int_t)plan->in_flight,
        "connections", (json_int_t)plan->channel_count,
        "seconds", summary->seconds,
        "calls", (json_int_t)result->latency_us.count,
        "calls_per_second", summary->calls_per_second,
        "operations_per_second", summary->operations_per_second,
        "latency_ms", "p50", summary->p50_ms, "p99", summary->p99_ms, "max", summary->max_ms,
        "direct_count", (json_int_t)result->direct_count,
        "moved_count", (json_int_t)result->moved_count,
        "error_count", (json_int_t)result->error_count,
        "errors", errors,
        "client_cpu_seconds", summary->client_cpu_seconds));
    /* clang-format on */
}

static void print_table(const struct cli *cli, const struct workload_shape *shape,
                        const struct load_plan *plan, const struct load_result *result,
                        const struct summary *summary)
{
    struct table table = {0};
    table_add_format(table_start_field(&table, "workload"),
                     "%s, %s values, %" PRIu64 " keys, %zu in flight on %zu connection%s",
                     get_workload_name(cli), quantity_format_size(shape->value_bytes).text,
                     shape->key_count, plan->in_flight, plan->channel_count,
                     output_plural(plan->channel_count));
    table_add_format(table_start_field(&table, "succeeded"), "%" PRIu64 " calls in %.2fs",
                     result->latency_us.count, summary->seconds);
    table_add_format(table_start_field(&table, "throughput"), "%.0f operations a second",
                     summary->operations_per_second);
    table_add_format(table_start_field(&table, "latency"), "p50 %.2fms, p99 %.2fms, max %.2fms",
                     summary->p50_ms, summary->p99_ms, summary->max_ms);
    table_add_format(table_start_field(&table, "client CPU"), "%.2fs", summary->client_cpu_seconds);
    if (plan->guide != NULL) {
        table_add_format(table_start_field(&table, "direct"), "%" PRIu64 " straight to the leader",
                         result->direct_count);
    }
    if (result->moved_count > 0) {
        table_add_format(table_start_field(&table, "moved"), "%" PRIu64 " to another endpoint",
                         result->moved_count);
    }
    table_add_number(table_start_field(&table, "errors"), result->error_count);
    for (size_t i = 0; i < result->reason_count; i++) {
        table_add_format(&table, "  %s:", result->errors[i].reason);
        table_add_number(&table, result->errors[i].count);
    }
    table_finish(&table, stdout);
}

static bool measure(struct cli *cli, const struct workload_shape *shape,
                    const struct load_plan *plan)
{
    struct load_result *result = ARENA_NEW(&cli->arena, struct load_result);
    clock_t cpu_before = clock();
    load_run(&cli->client.loop, plan, result);
    struct summary summary = summarize(result, shape->batch_size, clock() - cpu_before);
    (output_is_json(cli) ? print_json : print_table)(cli, shape, plan, result, &summary);
    return result->error_count == 0 ||
           failure_set(&cli->failure, "CALLS_FAILED", "%" PRIu64 " call%s failed",
                       result->error_count, output_plural(result->error_count));
}

/* NULL if the calls are to keep to the endpoints. */
static struct guide *make_guide(struct cli *cli, const struct bench_options *options,
                                const struct workload_shape *shape)
{
    if (cli->common.keeps_to_endpoints || options->connections != 0 ||
        shape->api == WORKLOAD_API_ETCD ||
        shape->consistency == FLOTILLA__V1__CONSISTENCY__CONSISTENCY_STALE) {
        return NULL;
    }
    return guide_create(&cli->client.leaders,
                        shape->kind == WORKLOAD_LOG_APPEND ? NULL : shape->keyspace);
}

static bool run_bench(struct cli *cli, const void *untyped)
{
    const struct bench_options *options = untyped;
    struct workload_shape shape = {0};
    if (!make_shape(cli, options, &shape)) {
        return false;
    }
    struct endpoints *endpoints = &cli->client.endpoints;
    struct workload *workload = workload_create(&shape);
    struct load_plan plan = {
        .source = workload_get_source(workload),
        .channel_count = options->connections != 0 ? options->connections : endpoints->count,
        .in_flight = options->in_flight,
        .timeout_ms = cli->common.timeout_ms,
        .warmup_ms = options->warmup_ms,
        .duration_ms = options->duration_ms,
        .progress_label = options->is_quiet ? NULL : get_workload_name(cli),
    };
    plan.channels = ARENA_ARRAY(&cli->arena, struct rpc_channel *, plan.channel_count);
    for (size_t i = 0; i < plan.channel_count; i++) {
        plan.channels[i] =
            endpoints_connect(endpoints, endpoints->items[i % endpoints->count].address);
    }
    plan.guide = make_guide(cli, options, &shape);
    bool ok =
        check_target(cli, shape.kind, &plan.source) &&
        (shape.kind != WORKLOAD_GET || options->skips_loading || load_keys(cli, shape, plan)) &&
        measure(cli, &shape, &plan);
    for (size_t i = 0; i < plan.channel_count; i++) {
        rpc_channel_destroy(plan.channels[i]);
    }
    if (plan.guide != NULL) {
        guide_destroy(plan.guide);
    }
    workload_destroy(workload);
    return ok;
}

static const struct flag bench_flags[] = {
    KEYSPACE_FLAG(struct bench_options),
    {"group", FLAG_TEXT, offsetof(struct bench_options, group), "NAME",
     .help = "The log group, for log-append"},
    {"api", FLAG_CHOICE, offsetof(struct bench_options, api), "flotilla|etcd",
     "What the endpoints speak", .fallback = "flotilla"},
    {"consistency", FLAG_CHOICE, offsetof(struct bench_options, consistency), CONSISTENCY_CHOICES,
     "For get", .fallback = "linearizable"},
    {"value-size", FLAG_SIZE, offsetof(struct bench_options, value_bytes), "SIZE",
     "Of each value or record", "256", .max = LIMIT_VALUE_BYTES},
    {"keys", FLAG_NUMBER, offsetof(struct bench_options, key_count), "N",
     "How many keys to draw from", "100000", .min = 1, .max = WORKLOAD_MAX_KEYS},
    {"in-flight", FLAG_NUMBER, offsetof(struct bench_options, in_flight), "N",
     "Calls open at any time", "512", .min = 1, .max = MAX_IN_FLIGHT},
    {"connections", FLAG_NUMBER, offsetof(struct bench_options, connections), "N",
     "Keep to so many, spread over the endpoints; without it, calls go to their leaders", .min = 1,
     .max = MAX_CONNECTIONS},
    {"duration", FLAG_DURATION, offsetof(struct bench_options, duration_ms), "DURATION",
     "How long to measure; Ctrl-C ends it early", "10s", .min = 1, .max = MAX_DURATION_MS},
    {"warmup", FLAG_DURATION, offsetof(struct bench_options, warmup_ms), "DURATION",
     "How long to run before measuring", "0", .max = MAX_DURATION_MS},
    {"batch-size", FLAG_NUMBER, offsetof(struct bench_options, batch_size), "N",
     "Puts in each call, for batch", "100", .min = 1, .max = LIMIT_OPERATIONS},
    {"no-load", FLAG_SWITCH, offsetof(struct bench_options, skips_loading),
     .help = "For get: an earlier run has loaded the keys"},
    {"quiet", FLAG_SWITCH, offsetof(struct bench_options, is_quiet), NULL, "Show no progress line",
     .letter = 'q'},
    {0},
};

const struct command bench_command = {
    .name = "bench",
    .arguments = "[put|get|batch|log-append]",
    .summary = "Measure throughput and latency",
    .details = "It writes keys that start with bench/, and leaves them there. The workload get\n"
               "loads all keys first, and checks each value. A call that a stopping or stopped\n"
               "node did not take moves to the next endpoint. No other is retried, and if any\n"
               "fails, the exit code is 1.",
    .examples = "flotilla bench put --duration 5s\n"
                "flotilla bench get --keyspace users --in-flight 64 -o json\n"
                "flotilla bench put --api etcd --endpoints 127.0.0.1:2379",
    .flags = bench_flags,
    .options_size = sizeof(struct bench_options),
    .run = run_bench,
};
