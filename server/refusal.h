/* Why a node will not run: an exit code and a message for its operator. */
#pragma once

#include <stdbool.h>

#include "base/fatal.h"
#include "base/logging.h"

enum exit_code {
    EXIT_CODE_CLEAN = 0,
    EXIT_CODE_USAGE = 64,
    EXIT_CODE_DAMAGED = FATAL_DAMAGED,
    EXIT_CODE_STORAGE = FATAL_STORAGE,
    EXIT_CODE_TEMPORARY = 75,
    EXIT_CODE_VERSION = FATAL_VERSION,
    EXIT_CODE_CONFIGURATION = 78,
};

struct refusal {
    enum exit_code exit_code;
    char message[LOGGING_MAX_MESSAGE_BYTES];
};

/* Returns false, so that a check can end in `return refuse(...)`. */
bool refuse(struct refusal *refusal, enum exit_code exit_code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
