/* Why a client command failed, and the exit code that says so. Zero is success. */
#pragma once

#include "rpc/status.h"

/* Scripts depend on these numbers. docs/cli.md lists them. */
enum cli_exit {
    CLI_OK = 0,
    CLI_NO = 1, /* The answer is no: a missing key, a failed comparison, a lost election. */
    CLI_REFUSED = 2,
    CLI_NOT_FOUND = 3,
    CLI_CONFLICT = 4,
    CLI_UNAVAILABLE = 5, /* And certainly not done. */
    CLI_OUTCOME_UNKNOWN = 6,
    CLI_USAGE = 64,
    CLI_IO_ERROR = 74,
};

enum { FAILURE_MESSAGE_BYTES = 1024 };

struct failure {
    enum cli_exit exit_code;
    char reason[RPC_MAX_REASON_BYTES + 1];
    char message[FAILURE_MESSAGE_BYTES];
};

enum cli_exit failure_get_exit_code(const char *reason);

/* Whether every attempt at the same request must meet this too. Other refusals come from the state
 * of one node at one time, and say nothing about an earlier attempt. */
bool failure_is_verdict(const char *reason);

/* Returns false, so that a check can end in `return ...`. */
bool failure_set(struct failure *failure, const char *reason, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Adds to the message. Returns false. */
bool failure_append(struct failure *failure, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

bool failure_has_reason(const struct failure *failure, const char *reason);

/* One line on standard error. */
void failure_print(const struct failure *failure, bool as_json);
