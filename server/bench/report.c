/* The same figures as JSON or as a table. */
#include "server/bench/report.h"

#include <inttypes.h>

#include "base/quantity.h"
#include "server/cli/output.h"
#include "server/cli/table.h"
#include "server/json/message_json.h"

struct summary {
    double seconds;
    double calls_per_second;
    double operations_per_second;
    double p50_ms;
    double p99_ms;
    double max_ms;
    size_t in_flight; /* As the flag counts it. */
};

static struct summary summarize(const struct bench_report *report)
{
    const struct load_result *result = report->result;
    size_t batch_size = report->shape->batch_size;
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
        .in_flight = report->plan->in_flight * (report->plan->source.is_streamed ? batch_size : 1),
    };
}

static void print_json(const struct bench_report *report, const struct summary *summary)
{
    const struct workload_shape *shape = report->shape;
    const struct load_plan *plan = report->plan;
    const struct load_result *result = report->result;
    json_t *errors = json_object();
    for (size_t i = 0; i < result->reason_count; i++) {
        json_object_set_new(errors, result->errors[i].reason,
                            message_json_build_unsigned(result->errors[i].count));
    }
    /* clang-format off */
    output_json(json_pack("{ss ss sI sI sI sI sI sI sI sf sI sf sf s{sf sf sf} sI sI sI sI so sf}",
        "workload", report->workload_name,
        "api", shape->api == WORKLOAD_API_ETCD ? "etcd" : "flotilla",
        "value_bytes", (json_int_t)shape->value_bytes,
        "keys", (json_int_t)shape->key_count,
        "groups", (json_int_t)shape->group_count,
        "batch_size", (json_int_t)shape->batch_size,
        "in_flight", (json_int_t)summary->in_flight,
        "rate", (json_int_t)report->rate,
        "connections", (json_int_t)plan->channel_count,
        "seconds", summary->seconds,
        "calls", (json_int_t)result->latency_us.count,
        "calls_per_second", summary->calls_per_second,
        "operations_per_second", summary->operations_per_second,
        "latency_ms", "p50", summary->p50_ms, "p99", summary->p99_ms, "max", summary->max_ms,
        "direct_count", (json_int_t)result->direct_count,
        "moved_count", (json_int_t)result->moved_count,
        "verified_count", (json_int_t)report->verified_count,
        "error_count", (json_int_t)result->error_count,
        "errors", errors,
        "client_cpu_seconds", report->client_cpu_seconds));
    /* clang-format on */
}

static void print_table(const struct bench_report *report, const struct summary *summary)
{
    const struct workload_shape *shape = report->shape;
    const struct load_plan *plan = report->plan;
    const struct load_result *result = report->result;
    bool is_log = shape->group_count > 0;
    uint64_t target_count = is_log ? shape->group_count : shape->key_count;
    struct table table = {0};
    table_add_format(table_start_field(&table, "workload"),
                     "%s, %s values, %" PRIu64 " %s%s, %zu in flight on %zu connection%s",
                     report->workload_name, quantity_format_size(shape->value_bytes).text,
                     target_count, is_log ? "group" : "key", output_plural(target_count),
                     summary->in_flight, plan->channel_count, output_plural(plan->channel_count));
    table_add_format(table_start_field(&table, "succeeded"), "%" PRIu64 " calls in %.2fs",
                     result->latency_us.count, summary->seconds);
    table_add_format(table_start_field(&table, "throughput"), "%.0f operations a second",
                     summary->operations_per_second);
    table_add_format(table_start_field(&table, "latency"), "p50 %.2fms, p99 %.2fms, max %.2fms",
                     summary->p50_ms, summary->p99_ms, summary->max_ms);
    table_add_format(table_start_field(&table, "client CPU"), "%.2fs", report->client_cpu_seconds);
    if (plan->aim != NULL) {
        table_add_format(table_start_field(&table, "direct"), "%" PRIu64 " straight to the leader",
                         result->direct_count);
    }
    if (result->moved_count > 0) {
        table_add_format(table_start_field(&table, "moved"), "%" PRIu64 " to another endpoint",
                         result->moved_count);
    }
    if (plan->ledger != NULL) {
        table_add_format(table_start_field(&table, "verified"), "%" PRIu64 " %s%s",
                         report->verified_count, is_log ? "record" : "key",
                         output_plural(report->verified_count));
    }
    table_add_number(table_start_field(&table, "errors"), result->error_count);
    for (size_t i = 0; i < result->reason_count; i++) {
        table_add_format(&table, "  %s:", result->errors[i].reason);
        table_add_number(&table, result->errors[i].count);
    }
    table_finish(&table, stdout);
}

void bench_report_print(const struct cli *cli, const struct bench_report *report)
{
    struct summary summary = summarize(report);
    (output_is_json(cli) ? print_json : print_table)(report, &summary);
}
