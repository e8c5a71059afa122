/* Carries out the operations of one entry of a log group. */
#pragma once

#include "groups/machines/log/log_state.h"
#include "groups/machines/log/log_steps.h"

/* An entry while it is applied. */
struct log_turn {
    struct log_state *log;
    const struct raft_entry *entry;
    struct log_span span;    /* The latest stretch of accepted proposals, not yet in the map. */
    const uint8_t *span_end; /* Where that ends in the entry. */
};

struct log_turn log_turn_begin(struct log_state *log, const struct raft_entry *entry);

/* Both set the outcome's status and its effect. A refusal changes nothing. */
void log_turn_carry_out(struct log_turn *turn, const struct log_step *step,
                        struct log_outcome *outcome);
/* The first step is a LOG_COPY. */
void log_turn_copy(struct log_turn *turn, const log_step_list *steps, struct log_outcome *outcome);

void log_turn_end(struct log_turn *turn);
