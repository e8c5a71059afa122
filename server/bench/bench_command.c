/* `bench`: checks that the target answers, loads the keys if they are to be read, measures, and
 * reads the writes back if asked to. */
#include <inttypes.h>
#include <time.h>

#include "base/quantity.h"
#include "etcd/rpc.pb-c.h"
#include "flotilla/v1/log.pb-c.h"
#include "groups/common/limits.h"
#include "server/bench/report.h"
#include "server/bench/verify.h"
#include "server/cli/commands.h"
#include "server/cli/output.h"

enum {
    MAX_CALLS_IN_FLIGHT = 65536,
    MAX_RECORDS_IN_FLIGHT = 4 * 1024 * 1024,
    MAX_PROPOSAL_BYTES = 1 * MIB, /* Unless one record is larger. */
    MAX_GROUPS = 100 * 1000,
    MAX_RATE = 1000 * 1000 * 1000,
    MAX_CONNECTIONS = 1024,
    MAX_DURATION_MS = 7 * 24 * 60 * 60 * 1000,
    MAX_BYTES_IN_FLIGHT = 1024 * MIB,
};

/* A number that no call of a run has, so that --verify cannot take the one for the other. */
#define TRIAL_CALL (UINT64_C(1) << 48)

struct bench_options {
    const char *keyspace;
    const char *group;
    const char *groups_prefix;
    uint64_t group_count;
    uint64_t api;
    uint64_t consistency;
    uint64_t value_bytes;
    uint64_t key_count;
    uint64_t in_flight;
    uint64_t rate;
    uint64_t connections;
    uint64_t duration_ms;
    uint64_t warmup_ms;
    uint64_t batch_size;
    bool skips_loading;
    bool verifies;
    bool is_quiet;
};

/* In the order of workload_kind. */
static const struct flag workload_argument = {"workload", FLAG_CHOICE, 0,
                                              .value_name = "put|get|batch|log-append|log-stream"};

static const char *get_workload_name(const struct cli *cli)
{
    return cli->word_count > 0 ? cli->words[0] : "put";
}

static bool check_flags(struct cli *cli, const struct bench_options *options, uint64_t kind)
{
    bool is_etcd = options->api == WORKLOAD_API_ETCD;
    bool is_stream = kind == WORKLOAD_LOG_STREAM;
    bool is_log = is_stream || kind == WORKLOAD_LOG_APPEND;
    if (is_etcd && is_log) {
        return CLI_FAIL_USAGE(cli, "--api etcd has only the workloads put, get and batch");
    }
    if (cli_was_given(cli, "consistency") && (kind != WORKLOAD_GET || is_etcd)) {
        return CLI_FAIL_USAGE(cli, "--consistency is only for get, and not with --api etcd");
    }
    if ((kind == WORKLOAD_LOG_APPEND) != (options->group != NULL)) {
        return CLI_FAIL_USAGE(cli, "log-append needs --group NAME, and no other workload takes it");
    }
    if (is_stream != (options->groups_prefix != NULL) || is_stream != (options->group_count > 0)) {
        return CLI_FAIL_USAGE(cli, "log-stream needs --groups-prefix PREFIX and --groups N, and no "
                                   "other workload takes them");
    }
    if (is_etcd && kind == WORKLOAD_BATCH && options->batch_size > options->key_count) {
        return CLI_FAIL_USAGE(cli, "a Txn's keys are distinct; raise --keys or lower --batch-size");
    }
    if (options->verifies && kind == WORKLOAD_GET) {
        return CLI_FAIL_USAGE(cli, "--verify is for writes; get checks each value anyway");
    }
    if (options->verifies && !is_log &&
        (options->value_bytes < WORKLOAD_STAMP_BYTES || options->key_count > VERIFY_MAX_KEYS)) {
        return CLI_FAIL_USAGE(cli,
                              "--verify needs a --value-size of at least %d, and at most %d --keys",
                              WORKLOAD_STAMP_BYTES, VERIFY_MAX_KEYS);
    }
    return true;
}

static size_t choose_batch_size(const struct bench_options *options, uint64_t kind)
{
    if (kind != WORKLOAD_LOG_STREAM) {
        return kind == WORKLOAD_BATCH ? options->batch_size : 1;
    }
    /* Small enough that every group has a proposal in flight. */
    size_t share = options->in_flight / options->group_count;
    size_t fitting = MAX_PROPOSAL_BYTES / MAX(options->value_bytes, 1);
    size_t most = MIN(share, fitting);
    return most > 0 ? MIN(options->batch_size, most) : 1;
}

static size_t count_calls_in_flight(const struct bench_options *options,
                                    const struct workload_shape *shape)
{
    return options->in_flight / (shape->kind == WORKLOAD_LOG_STREAM ? shape->batch_size : 1);
}

static const char **name_groups(struct cli *cli, const struct bench_options *options)
{
    const char **names = ARENA_ARRAY(&cli->arena, const char *, options->group_count + 1);
    names[0] = options->group;
    for (size_t i = 0; i < options->group_count; i++) {
        char *name = alloc_format("%s%zu", options->groups_prefix, i);
        names[i] = arena_string(&cli->arena, name);
        free(name);
    }
    return names;
}

static bool make_shape(struct cli *cli, const struct bench_options *options,
                       struct workload_shape *shape)
{
    uint64_t kind = 0;
    struct flag_error error;
    if (!flag_assign(&workload_argument, &kind, get_workload_name(cli), "bench", &error)) {
        return CLI_FAIL_USAGE(cli, "%s", error.message);
    }
    if (!check_flags(cli, options, kind)) {
        return false;
    }
    *shape = (struct workload_shape){
        .kind = (enum workload_kind)kind,
        .api = (enum workload_api)options->api,
        .consistency = cli_get_consistency(options->consistency),
        .keyspace = options->keyspace,
        .groups = name_groups(cli, options),
        .group_count = kind == WORKLOAD_LOG_APPEND ? 1 : options->group_count,
        .key_count = options->key_count,
        .value_bytes = options->value_bytes,
        .batch_size = choose_batch_size(options, kind),
        .stamps_values = options->verifies,
    };
    size_t call_count = count_calls_in_flight(options, shape);
    if (call_count > MAX_CALLS_IN_FLIGHT) {
        return CLI_FAIL_USAGE(cli, "that is over %d calls in flight; lower --in-flight",
                              MAX_CALLS_IN_FLIGHT);
    }
    if (call_count * shape->batch_size * shape->value_bytes > MAX_BYTES_IN_FLIGHT) {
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
    return cli_call(cli, &method, source->build(source->context, TRIAL_CALL)) != NULL;
}

/* Likewise one record for each group of a stream, which also finds the leaders. */
static bool check_groups(struct cli *cli, const struct workload_shape *shape,
                         const struct workload *workload, struct leader_hint *hints)
{
    static const struct method method = {"/flotilla.v1.Log/Propose",
                                         &flotilla__v1__propose_response__descriptor,
                                         .effect = CALL_WRITES_ONCE};
    ProtobufCBinaryData record = slice_to_field(workload_get_record(workload, TRIAL_CALL, 0));
    Flotilla__V1__ProposeRequest request = FLOTILLA__V1__PROPOSE_REQUEST__INIT;
    request.records = &record;
    request.n_records = 1;
    for (size_t i = 0; i < shape->group_count; i++) {
        request.group = (char *)shape->groups[i];
        if (cli_call(cli, &method, &request.base) == NULL) {
            return false;
        }
        hints[i] = cli->client.hint;
    }
    return true;
}

static bool load_keys(struct cli *cli, struct workload_shape shape, struct load_plan plan)
{
    shape.kind = WORKLOAD_PUT;
    shape.visits_each_key_once = true;
    struct workload *workload = workload_create(&shape);
    struct load_result *result = ARENA_NEW(&cli->arena, struct load_result);
    plan.source = workload_get_source(workload);
    plan.warmup_ms = plan.duration_ms = 0;
    plan.interval_us = 0;
    plan.stops_at_error = true;
    plan.progress_label = plan.progress_label != NULL ? "loading keys" : NULL;
    load_run(&cli->client.loop, &plan, result);
    workload_destroy(workload);
    return result->error_count == 0 ||
           failure_set(&cli->failure, result->errors[0].reason,
                       "could not load the keys; check the endpoints, lower --in-flight or raise "
                       "--timeout");
}

static bool measure(struct cli *cli, const struct bench_options *options,
                    const struct workload_shape *shape, struct workload *workload,
                    struct load_plan plan)
{
    load_ledger ledger = {0};
    plan.ledger = options->verifies ? &ledger : NULL;
    struct load_result *result = ARENA_NEW(&cli->arena, struct load_result);
    struct bench_report report = {get_workload_name(cli), shape, &plan, result,
                                  .rate = options->rate};
    clock_t cpu_before = clock();
    load_run(&cli->client.loop, &plan, result);
    report.client_cpu_seconds = (double)(clock() - cpu_before) / CLOCKS_PER_SEC;
    if (options->verifies) {
        (void)fputs("verifying\n", stderr);
        report.verified_count = shape->group_count > 0
                                    ? verify_records(&cli->client, workload, shape, &plan, result)
                                    : verify_keys(&cli->client, workload, shape, &plan, result);
    }
    bench_report_print(cli, &report);
    VECTOR_FREE(&ledger);
    return result->error_count == 0 ||
           failure_set(&cli->failure, "CALLS_FAILED", "%" PRIu64 " call%s%s failed",
                       result->error_count, output_plural(result->error_count),
                       options->verifies ? " or checks" : "");
}

/* NULL if the calls are to keep to the endpoints. */
static struct aim *make_aim(struct cli *cli, const struct bench_options *options,
                            const struct workload_shape *shape, struct leader_hint *hints)
{
    if (cli->common.keeps_to_endpoints || options->connections != 0 ||
        shape->api == WORKLOAD_API_ETCD ||
        shape->consistency == FLOTILLA__V1__CONSISTENCY__CONSISTENCY_STALE) {
        return NULL;
    }
    if (shape->kind == WORKLOAD_LOG_STREAM) {
        return aim_create_for_stream(&cli->client.leaders, hints, shape->group_count);
    }
    return aim_create(&cli->client.leaders, shape->group_count > 0 ? NULL : shape->keyspace);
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
        .in_flight = count_calls_in_flight(options, &shape),
        .interval_us =
            options->rate > 0 ? 1e6 * (double)shape.batch_size / (double)options->rate : 0,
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
    struct leader_hint *hints = ARENA_ARRAY(&cli->arena, struct leader_hint, shape.group_count);
    plan.aim = make_aim(cli, options, &shape, hints);
    bool ok =
        (plan.source.is_streamed ? check_groups(cli, &shape, workload, hints)
                                 : check_target(cli, shape.kind, &plan.source)) &&
        (shape.kind != WORKLOAD_GET || options->skips_loading || load_keys(cli, shape, plan)) &&
        measure(cli, options, &shape, workload, plan);
    for (size_t i = 0; i < plan.channel_count; i++) {
        rpc_channel_destroy(plan.channels[i]);
    }
    aim_destroy(plan.aim);
    workload_destroy(workload);
    return ok;
}

static const struct flag bench_flags[] = {
    KEYSPACE_FLAG(struct bench_options),
    {"group", FLAG_TEXT, offsetof(struct bench_options, group), "NAME",
     .help = "The log group, for log-append"},
    {"groups-prefix", FLAG_TEXT, offsetof(struct bench_options, groups_prefix), "PREFIX",
     .help = "For log-stream: the log groups are PREFIX0, PREFIX1 and so on"},
    {"groups", FLAG_NUMBER, offsetof(struct bench_options, group_count), "N",
     "For log-stream: how many of them", .min = 1, .max = MAX_GROUPS},
    {"api", FLAG_CHOICE, offsetof(struct bench_options, api), "flotilla|etcd",
     "What the endpoints speak", .fallback = "flotilla"},
    {"consistency", FLAG_CHOICE, offsetof(struct bench_options, consistency), CONSISTENCY_CHOICES,
     "For get", .fallback = "linearizable"},
    {"value-size", FLAG_SIZE, offsetof(struct bench_options, value_bytes), "SIZE",
     "Of each value or record", "256", .max = LIMIT_VALUE_BYTES},
    {"keys", FLAG_NUMBER, offsetof(struct bench_options, key_count), "N",
     "How many keys to draw from", "100000", .min = 1, .max = WORKLOAD_MAX_KEYS},
    {"in-flight", FLAG_NUMBER, offsetof(struct bench_options, in_flight), "N",
     "Calls open at any time; for log-stream, records", "512", .min = 1,
     .max = MAX_RECORDS_IN_FLIGHT},
    {"rate", FLAG_NUMBER, offsetof(struct bench_options, rate), "N",
     "Start so many operations a second, and count latency from when each was due", .min = 1,
     .max = MAX_RATE},
    {"connections", FLAG_NUMBER, offsetof(struct bench_options, connections), "N",
     "Keep to so many, spread over the endpoints; without it, calls go to their leaders", .min = 1,
     .max = MAX_CONNECTIONS},
    {"duration", FLAG_DURATION, offsetof(struct bench_options, duration_ms), "DURATION",
     "How long to measure; Ctrl-C ends it early", "10s", .min = 1, .max = MAX_DURATION_MS},
    {"warmup", FLAG_DURATION, offsetof(struct bench_options, warmup_ms), "DURATION",
     "How long to run before measuring", "0", .max = MAX_DURATION_MS},
    {"batch-size", FLAG_NUMBER, offsetof(struct bench_options, batch_size), "N",
     "Puts in each call, for batch; the most records in a proposal, for log-stream", "100",
     .min = 1, .max = LIMIT_OPERATIONS},
    {"no-load", FLAG_SWITCH, offsetof(struct bench_options, skips_loading),
     .help = "For get: an earlier run has loaded the keys"},
    {"verify", FLAG_SWITCH, offsetof(struct bench_options, verifies),
     .help = "Afterwards read the writes back, and count what differs as errors"},
    {"quiet", FLAG_SWITCH, offsetof(struct bench_options, is_quiet), NULL, "Show no progress line",
     .letter = 'q'},
    {0},
};

const struct command bench_command = {
    .name = "bench",
    .arguments = "[put|get|batch|log-append|log-stream]",
    .summary = "Measure throughput and latency",
    .details = "It writes keys that start with bench/, and leaves them there. The workload get\n"
               "loads all keys first, and checks each value. A call that a stopping or stopped\n"
               "node did not take moves to the next endpoint. No other is retried, and if any\n"
               "fails, the exit code is 1.",
    .examples = "flotilla bench put --duration 5s\n"
                "flotilla bench get --keyspace users --in-flight 64 -o json\n"
                "flotilla bench put --rate 5000 --duration 1m --verify\n"
                "flotilla bench log-stream --groups-prefix g --groups 48 --in-flight 9600\n"
                "flotilla bench put --api etcd --endpoints 127.0.0.1:2379",
    .flags = bench_flags,
    .options_size = sizeof(struct bench_options),
    .run = run_bench,
};
