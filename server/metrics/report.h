/* The metrics of a node's groups and calls. docs/monitoring.md lists them. */
#pragma once

#include "server/metrics/exposition.h"
#include "server/metrics/figures.h"

void report_write(struct exposition *out, const struct figures *figures);
