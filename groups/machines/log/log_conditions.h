/* Judges whether a log group takes an operation. Both fail with PRECONDITION_FAILED. What depends
 * on an upload, and for its own users on a delta's base, is judged as that is carried out. */
#pragma once

#include "groups/machines/log/log_state.h"
#include "groups/machines/log/log_steps.h"

/* For the log's own users. `end_offset` counts the proposals that the entry has had accepted. */
bool log_check_own(const struct log_state *log, uint64_t end_offset,
                   const struct log_operation *operation, struct status *status);

/* For a LOG_COPY and all that follows it. */
bool log_check_copy(const struct log_state *log, const log_step_list *steps, struct status *status);
