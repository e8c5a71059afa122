/* Answers a log group's queries for pages of records: see log_command.h. */
#pragma once

#include "groups/machines/log/log_state.h"

void log_read_page(const struct log_state *log, const struct log_query *query,
                   struct machine_result *result);
