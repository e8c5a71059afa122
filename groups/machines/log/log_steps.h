/* Splits a log group's command into its operations, and checks its form. */
#pragma once

#include "groups/machines/log/log_command.h"

struct log_step {
    struct log_operation operation;
    struct slice encoded; /* Within the command. */
    uint64_t record_count;
    uint64_t record_bytes;
};

typedef VECTOR(struct log_step) log_step_list;

/* False if it is malformed. The steps borrow from it, and the caller frees the list either way. */
bool log_steps_decode(struct slice command, log_step_list *steps);
