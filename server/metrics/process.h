/* The metrics that Prometheus expects of any process. */
#pragma once

#include "server/metrics/exposition.h"

void process_write_metrics(struct exposition *out, uint64_t started_wall_ms);
