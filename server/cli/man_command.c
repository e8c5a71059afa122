/* `man`: the table of commands in the macros of man(7). */
#include <ctype.h>
#include <time.h>

#include "base/quantity.h"
#include "server/cli/commands.h"
#include "server/cli/help.h"
#include "server/runtime/system.h"

/* Formatters would turn the last five into typography, which cannot be pasted into a shell. */
static void print_text(struct slice text)
{
    static const char *const escapes[UINT8_MAX + 1] = {
        ['\\'] = "\\e",  ['"'] = "\\(dq", ['-'] = "\\-",   ['\''] = "\\(aq",
        ['`'] = "\\(ga", ['~'] = "\\(ti", ['^'] = "\\(ha",
    };
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = text.data[i];
        if (escapes[byte] != NULL) {
            (void)fputs(escapes[byte], stdout);
        } else {
            printf("%s%c", i == 0 && byte == '.' ? "\\&" : "", byte);
        }
    }
}

static void print_between(const char *before, const char *text, const char *after)
{
    (void)fputs(before, stdout);
    print_text(slice_from_text(text));
    (void)fputs(after, stdout);
}

/* Prose is filled, and lines that are indented keep their layout, as all do if `is_verbatim`. */
static void print_lines(const char *text, bool is_verbatim)
{
    bool is_in_example = false;
    bool starts_paragraph = true;
    for (size_t size; *text != '\0'; text += size + (text[size] == '\n')) {
        size = strcspn(text, "\n");
        if (size == 0) {
            starts_paragraph = true;
            continue;
        }
        bool is_example = is_verbatim || text[0] == ' ';
        if (starts_paragraph || is_example != is_in_example) {
            printf("%s.PP\n%s", is_in_example ? ".EE\n" : "", is_example ? ".EX\n" : "");
        }
        starts_paragraph = false;
        is_in_example = is_example;
        (void)fputs(is_verbatim ? "  " : "", stdout);
        print_text(slice_make(text, size));
        putchar('\n');
    }
    (void)fputs(is_in_example ? ".EE\n" : "", stdout);
}

static void print_flags(const struct flag *flags)
{
    for (const struct flag *flag = flags; flag != NULL && flag->name != NULL; flag++) {
        puts(".TP");
        if (flag->letter != '\0') {
            printf("\\fB\\-%c\\fR, ", flag->letter);
        }
        print_between("\\fB\\-\\-", flag->name, "\\fR");
        if (flag->value_name != NULL) {
            print_between(" \\fI", flag->value_name, "\\fR");
        }
        char *description = flag_describe(flag);
        print_between("\n", description, "\n");
        free(description);
    }
}

static void print_command(const struct command *command)
{
    print_between(".SS \"flotilla ", command->name, command->arguments[0] != '\0' ? " " : "");
    print_between("", command->arguments, "\"\n");
    print_between("", command->summary, ".\n");
    if (command->details != NULL) {
        print_lines(command->details, false);
    }
    print_flags(command->flags);
    print_lines(command->examples, true);
}

/* Package builds set the variable, so that they can be repeated. */
static void print_title(void)
{
    const char *epoch = getenv("SOURCE_DATE_EPOCH");
    uint64_t seconds;
    if (epoch == NULL || !quantity_parse_unsigned(epoch, &seconds) || seconds > UINT32_MAX) {
        seconds = system_wall_ms() / 1000;
    }
    struct tm day;
    char date[sizeof "2000-01-01"];
    (void)strftime(date, sizeof date, "%F", gmtime_r(&(time_t){(time_t)seconds}, &day));
    printf(".TH FLOTILLA 1 %s \"Flotilla " FLOTILLA_VERSION "\"\n", date);
}

static bool run_man(struct cli *cli, const void *options)
{
    (void)options;
    print_title();
    /* No hyphenation, which would break flags and variables. */
    puts(".nr HY 0\n.nh\n.ad l\n"
         ".SH NAME\n"
         "flotilla \\- a sharded consensus server, and its client\n"
         ".SH SYNOPSIS\n"
         ".B flotilla\n"
         "\\fICOMMAND\\fR [\\fIARGUMENT\\fR...] [\\fIFLAG\\fR...]\n"
         ".SH DESCRIPTION\n" HELP_PURPOSE "\n"
         "Flags may stand anywhere before \\fB\\-\\-\\fR.\n"
         ".SH OPTIONS\n"
         "Every client command takes these.");
    print_flags(common_flags);
    for (const struct command_section *section = command_sections; section->title != NULL;
         section++) {
        char *title = arena_string(&cli->arena, section->title);
        for (char *next = title; *next != '\0'; next++) {
            *next = (char)toupper((unsigned char)*next);
        }
        print_between(".SH \"", title, "\"\n");
        for (const struct command *const *command = section->commands; *command != NULL;
             command++) {
            print_command(*command);
        }
    }
    puts(".SH \"EXIT STATUS\"\nOf client commands:");
    print_lines(HELP_EXIT_CODES, false);
    return true;
}

const struct command man_command = {
    .name = "man",
    .arguments = "",
    .summary = "Print the manual page, in roff",
    .examples = "flotilla man | man -l -\n"
                "flotilla man > /usr/local/share/man/man1/flotilla.1",
    .run = run_man,
};
