/* Two passes: a loose one finds the command's name among the flags, and the command's own table
 * then parses the whole line. */
#include "server/cli/dispatch.h"

#include "base/macros.h"
#include "server/cli/commands.h"
#include "server/cli/help.h"
#include "server/cli/output.h"
#include "server/text/spelling.h"

enum { MAX_NAME_WORDS = 2 };

struct survey {
    const char *words[MAX_NAME_WORDS];
    size_t word_count;
    const char
        *unknown_flag; /* Before the command, where it may have been meant to take a value. */
    bool wants_help;
    bool starts_with_help; /* As in `flotilla help put`. */
    bool wants_version;
    bool wants_json;
};

static bool is_either(const char *word, const char *one, const char *other)
{
    return strcmp(word, one) == 0 || strcmp(word, other) == 0;
}

static struct survey survey_line(int argc, char **argv)
{
    struct survey survey = {0};
    bool flags_ended = false;
    for (int i = 1; i < argc; i++) {
        const char *word = argv[i];
        if (i == 1 && strcmp(word, "help") == 0) {
            survey.starts_with_help = survey.wants_help = true;
        } else if (flags_ended || word[0] != '-' || word[1] == '\0') {
            if (survey.word_count < MAX_NAME_WORDS) {
                survey.words[survey.word_count++] = word;
            }
        } else if (flag_takes_next_word(commands_find_flag(word), word) && ++i < argc) {
            survey.wants_json |= is_either(word, "-o", "--output") && strcmp(argv[i], "json") == 0;
        } else if (strcmp(word, "--") == 0) {
            flags_ended = true;
        } else if (is_either(word, "-h", "--help")) {
            survey.wants_help = true;
        } else if (strcmp(word, "--version") == 0) {
            survey.wants_version = true;
        } else if (survey.word_count == 0 && commands_find_flag(word) == NULL) {
            survey.unknown_flag = word;
        } else {
            survey.wants_json |= is_either(word, "-ojson", "--output=json");
        }
    }
    return survey;
}

static bool is_family(const char *word)
{
    const struct command *command = NULL;
    for (size_t i = 0; (command = commands_get(i)) != NULL; i++) {
        if (command_is_in_family(command, word)) {
            return true;
        }
    }
    return false;
}

/* `family` is NULL when the first word is the unknown one. */
static bool refuse_unknown(struct cli *cli, const char *family, const char *typed)
{
    struct spelling spelling = {.typed = typed};
    const struct command *command = NULL;
    for (size_t i = 0; (command = commands_get(i)) != NULL; i++) {
        char *second = arena_string(&cli->arena, command->name);
        const char *first = strsep(&second, " ");
        if (family == NULL || command_is_in_family(command, family)) {
            spelling_offer(&spelling, family == NULL ? first : second);
        }
    }
    const char *prefix = family != NULL ? family : "";
    const char *space = family != NULL ? " " : "";
    CLI_FAIL_USAGE(cli, "unknown command '%s%s%s'; ", prefix, space, typed);
    return spelling.best != NULL
               ? failure_append(&cli->failure, "did you mean '%s%s%s'?", prefix, space,
                                spelling.best)
               : failure_append(&cli->failure, "see `flotilla %s%s--help`", prefix, space);
}

static const struct command *find_command(struct cli *cli, const struct survey *survey)
{
    bool has_two_words = survey->word_count == 2 && is_family(survey->words[0]);
    const char *family = has_two_words ? survey->words[0] : NULL;
    const char *last_word = has_two_words ? survey->words[1] : survey->words[0];
    char *name =
        family != NULL ? alloc_format("%s %s", family, last_word) : alloc_string(last_word);
    const struct command *command = strchr(last_word, ' ') == NULL ? commands_find(name) : NULL;
    free(name);
    /* As in `backup FILE`, beside `backup verify`. */
    command = command == NULL && family != NULL ? commands_find(family) : command;
    if (command == NULL) {
        refuse_unknown(cli, family, last_word);
    }
    return command;
}

static bool check_word_count(struct cli *cli, const struct command *command)
{
    size_t needed = 0;
    size_t allowed = 0;
    char *rest = arena_string(&cli->arena, command->arguments);
    for (const char *word; (word = strtok_r(rest, " ", &rest)) != NULL; allowed++) {
        if (word[0] != '[' && ++needed > cli->word_count) {
            return CLI_FAIL_USAGE(cli, "%s is missing: flotilla %s %s", word, command->name,
                                  command->arguments);
        }
    }
    if (cli->word_count > allowed && strstr(command->arguments, "...") == NULL) {
        return CLI_FAIL_USAGE(cli, "unexpected argument '%s': flotilla %s%s%s", cli->words[allowed],
                              command->name, allowed > 0 ? " " : "", command->arguments);
    }
    return true;
}

static bool run_client_command(struct cli *cli, const struct command *command, int argc,
                               char **argv)
{
    void *options = arena_zeroed(&cli->arena, 1, command->options_size);
    struct flag_set sets[] = {{common_flags, &cli->common}, {command->flags, options}};
    size_t set_count = command->flags != NULL ? 2 : 1;
    struct flag_error error;
    for (size_t i = 0; i < set_count; i++) {
        flags_apply_defaults(sets[i]);
    }
    if (!flags_apply_environment(sets[0], &error) ||
        !flags_apply_environment(sets[set_count - 1], &error) ||
        !flags_parse(sets, set_count, argc, argv, &cli->flags, &error)) {
        return CLI_FAIL_USAGE(cli, "%s (see `flotilla %s --help`)", error.message, command->name);
    }
    size_t name_words = strchr(command->name, ' ') != NULL ? 2 : 1;
    if (cli->flags.words.count < name_words) {
        return CLI_FAIL_USAGE(cli, "a flag lacks its value; see `flotilla %s --help`",
                              command->name);
    }
    cli->words = cli->flags.words.items + name_words;
    cli->word_count = cli->flags.words.count - name_words;
    cli->target = (struct endpoint_list){.flag = "--endpoints", .addresses = cli->common.endpoints};
    return check_word_count(cli, command) &&
           (command->ignores_endpoints ||
            credentials_load(cli, &cli->common.credentials, "", "", &cli->target)) &&
           client_open(&cli->client, &cli->target, cli->common.timeout_ms,
                       cli->common.keeps_to_endpoints, &cli->failure) &&
           command->run(cli, options);
}

/* Returns the exit code, unless it sets cli->failure. */
static int run(struct cli *cli, const struct survey *survey, int argc, char **argv)
{
    FILE *help_out = survey->wants_help ? stdout : stderr;
    int help_exit = survey->wants_help ? CLI_OK : CLI_USAGE;
    if (survey->unknown_flag != NULL) {
        CLI_FAIL_USAGE(cli, "unknown flag %s before the command; see `flotilla --help`",
                       survey->unknown_flag);
        return CLI_USAGE;
    }
    if (survey->word_count == 0 && survey->wants_version) {
        version_command.run(cli, NULL);
        return CLI_OK;
    }
    if (survey->word_count == 0) {
        help_print_overview(help_out);
        return help_exit;
    }
    if (survey->word_count == 1 && is_family(survey->words[0]) &&
        commands_find(survey->words[0]) == NULL) {
        help_print_family(survey->words[0], help_out);
        return help_exit;
    }
    const struct command *command = find_command(cli, survey);
    if (command == NULL) {
        return CLI_USAGE;
    }
    if (command->main != NULL && survey->starts_with_help) {
        return command->main(2, (char *[]){(char *)command->name, "--help", NULL});
    }
    if (command->main != NULL && survey->words[0] == argv[1]) {
        return command->main(argc - 1, argv + 1);
    }
    if (command->main != NULL) {
        CLI_FAIL_USAGE(cli, "the flags of `%s` go after it", command->name);
    } else if (survey->wants_help) {
        help_print_command(command, stdout);
    } else {
        run_client_command(cli, command, argc, argv);
    }
    return CLI_OK;
}

int dispatch_command_line(int argc, char **argv)
{
    struct survey survey = survey_line(argc, argv);
    struct cli cli = {.common.output = survey.wants_json ? OUTPUT_JSON : OUTPUT_TABLE};
    int exit_code = run(&cli, &survey, argc, argv);
    if (cli.failure.exit_code == CLI_OK && cli.words != NULL) {
        output_flush(&cli);
    }
    if (cli.failure.exit_code != CLI_OK) {
        (void)fflush(stdout);
        failure_print(&cli.failure, survey.wants_json);
        exit_code = (int)cli.failure.exit_code;
    }
    client_close(&cli.client);
    credentials_free(&cli.target);
    VECTOR_FREE(&cli.flags.words);
    arena_free(&cli.arena);
    return exit_code;
}
