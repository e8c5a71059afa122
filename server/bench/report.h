/* What `bench` prints at the end. */
#pragma once

#include "server/bench/load.h"
#include "server/bench/workload.h"
#include "server/cli/command.h"

struct bench_report {
    const char *workload_name;
    const struct workload_shape *shape;
    const struct load_plan *plan;
    const struct load_result *result;
    uint64_t rate;
    uint64_t verified_count;
    double client_cpu_seconds;
};

void bench_report_print(const struct cli *cli, const struct bench_report *report);
