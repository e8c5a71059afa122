/* What `txn` and `batch` share: where statements come from, and how results look. */
#pragma once

#include "server/cli/command.h"
#include "server/cli/statement.h"

struct script_options {
    const char *keyspace;
    const char *file;
};
extern const struct flag script_flags[];

/* The arguments, a line each; without any, the file or standard input. */
bool operations_read_script(struct cli *cli, const struct script_options *options,
                            struct slice *text);

/* Reports a statement that could not be parsed. Returns false. */
bool operations_refuse_script(struct cli *cli, const struct status *status);

/* A line for each key: what happened, the key and a detail, separated by tabs. */
void operations_print_result(const Flotilla__V1__Operation *operation,
                             const Flotilla__V1__OperationResult *result);
