/* Answers a log group's questions: see flotilla/disk/v1/log.proto. */
#pragma once

#include "groups/machines/log/log_state.h"

void log_answer_question(const struct log_state *log,
                         const Flotilla__Disk__V1__LogQuestion *question, struct buffer *body);
