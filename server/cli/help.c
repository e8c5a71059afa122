/* Lays out the help pages. */
#include "server/cli/help.h"

#include "server/cli/commands.h"

enum { NAME_WIDTH = 23 };

static void print_summary(const struct command *command, FILE *out)
{
    (void)fprintf(out, "  %-*s%s\n", NAME_WIDTH, command->name, command->summary);
}

static void print_examples(const char *lines, FILE *out)
{
    while (*lines != '\0') {
        int length = (int)strcspn(lines, "\n");
        (void)fprintf(out, "%s%.*s\n", length > 0 ? "  " : "", length, lines);
        lines += length + (lines[length] == '\n');
    }
}

static void print_common_flags(FILE *out)
{
    (void)fputs("\nFlags of every client command:\n", out);
    flags_print_help(common_flags, out);
}

void help_print_overview(FILE *out)
{
    (void)fputs(HELP_PURPOSE "\n\n"
                             "Usage: flotilla COMMAND [ARGUMENT...] [FLAG...]\n",
                out);
    for (const struct command_section *section = command_sections; section->title != NULL;
         section++) {
        (void)fprintf(out, "\n%s:\n", section->title);
        for (const struct command *const *command = section->commands; *command != NULL;
             command++) {
            print_summary(*command, out);
        }
    }
    print_common_flags(out);
    (void)fputs("\nExit codes of client commands:\n" HELP_EXIT_CODES "\nExamples:\n", out);
    print_examples("flotilla dev\n"
                   "flotilla put greeting hello\n"
                   "flotilla get greeting\n"
                   "flotilla scan --help",
                   out);
}

void help_print_family(const char *family, FILE *out)
{
    (void)fprintf(out, "Usage: flotilla %s COMMAND [ARGUMENT...] [FLAG...]\n\nCommands:\n", family);
    const struct command *command = NULL;
    for (size_t i = 0; (command = commands_get(i)) != NULL; i++) {
        if (command_is_in_family(command, family)) {
            print_summary(command, out);
        }
    }
    (void)fputs("\nExamples:\n", out);
    for (size_t i = 0; (command = commands_get(i)) != NULL; i++) {
        if (command_is_in_family(command, family)) {
            (void)fprintf(out, "  %.*s\n", (int)strcspn(command->examples, "\n"),
                          command->examples);
        }
    }
    (void)fprintf(out, "\n`flotilla %s COMMAND --help` says more.\n", family);
}

void help_print_command(const struct command *command, FILE *out)
{
    (void)fprintf(out, "Usage: flotilla %s %s%s[FLAG...]\n\n%s.\n", command->name,
                  command->arguments, command->arguments[0] != '\0' ? " " : "", command->summary);
    if (command->details != NULL) {
        (void)fprintf(out, "\n%s\n", command->details);
    }
    if (command->flags != NULL) {
        (void)fputs("\nFlags:\n", out);
        flags_print_help(command->flags, out);
    }
    if (command->main == NULL) {
        print_common_flags(out);
    }
    (void)fputs("\nExamples:\n", out);
    print_examples(command->examples, out);
}
