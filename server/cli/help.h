/* Help text, from the table of commands. */
#pragma once

#include "server/cli/command.h"

void help_print_overview(FILE *out);
void help_print_family(const char *family, FILE *out);
void help_print_command(const struct command *command, FILE *out);
