/* Help text, from the table of commands. */
#pragma once

#include "server/cli/command.h"

#define HELP_PURPOSE "Flotilla keeps keys and logs in many Raft groups, and serves them over gRPC."
#define HELP_EXIT_CODES                                                        \
    "  0 done       1 no such key, or no     2 refused          3 not found\n" \
    "  4 conflict   5 unavailable, not done  6 may still happen  64 usage  74 I/O\n"

void help_print_overview(FILE *out);
void help_print_family(const char *family, FILE *out);
void help_print_command(const struct command *command, FILE *out);
