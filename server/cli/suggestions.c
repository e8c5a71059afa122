/* Flags may stand anywhere, so the finished words are first sorted into flags and arguments. */
#include "server/cli/suggestions.h"

#include "server/cli/commands.h"

struct line {
    const char *family; /* The first word, while it is no whole command. */
    const struct command *command;
    size_t argument_count;
    const struct flag *open_flag; /* It still lacks its value. */
    bool flags_ended;

    const char *typed;
    struct arena *arena;
    struct suggestions found;
};

static const char *join(struct line *line, const char *first, const char *second)
{
    char *joined = alloc_format("%s%s", first, second);
    const char *copy = arena_string(line->arena, joined);
    free(joined);
    return copy;
}

static void offer(struct line *line, const char *word, const char *help)
{
    VECTOR_FOREACH (earlier, &line->found.words) {
        if (strcmp(earlier->word, word) == 0) {
            return;
        }
    }
    if (slice_starts_with(slice_from_text(word), slice_from_text(line->typed))) {
        VECTOR_PUSH(&line->found.words, (struct suggestion){word, help});
    }
}

static const struct flag *find_flag(const struct line *line, const char *word)
{
    const struct flag *own =
        line->command != NULL ? flags_find_typed(line->command->flags, word) : NULL;
    return own != NULL ? own : commands_find_flag(word);
}

/* As `verify` does after `backup`, which is a command by itself too. */
static bool lengthens_command(struct line *line, const char *word)
{
    return line->argument_count == 0 &&
           commands_find(join(line, join(line, line->family, " "), word)) != NULL;
}

static void take_word(struct line *line, const char *word)
{
    if (line->open_flag != NULL) {
        line->open_flag = NULL;
    } else if (!line->flags_ended && strcmp(word, "--") == 0) {
        line->flags_ended = true;
    } else if (!line->flags_ended && word[0] == '-' && word[1] != '\0') {
        const struct flag *flag = find_flag(line, word);
        line->open_flag = flag_takes_next_word(flag, word) ? flag : NULL;
    } else if (line->command != NULL && !lengthens_command(line, word)) {
        line->argument_count++;
    } else if (line->family != NULL || strcmp(word, "help") != 0) {
        line->family =
            line->family != NULL ? join(line, join(line, line->family, " "), word) : word;
        line->command = commands_find(line->family);
    }
}

/* `name` is what the help calls the value, and `start` stands before it in the same word. */
static void offer_values(struct line *line, const char *start, const char *name)
{
    if (strchr(name, '|') != NULL) {
        char *rest = arena_string(line->arena, name);
        for (const char *choice; (choice = strtok_r(rest, "[|]", &rest)) != NULL;) {
            offer(line, join(line, start, choice), "");
        }
    } else if (strstr(name, "FILE") != NULL || strstr(name, "PATH") != NULL) {
        line->found.kind = SUGGEST_FILES;
    } else if (strstr(name, "DIR") != NULL) {
        line->found.kind = SUGGEST_DIRECTORIES;
    }
}

static void offer_flags(struct line *line, const struct flag *flags)
{
    for (const struct flag *flag = flags; flag != NULL && flag->name != NULL; flag++) {
        offer(line, join(line, "--", flag->name), flag->help);
    }
}

static void complete_flag(struct line *line)
{
    const char *equals = strchr(line->typed, '=');
    if (equals != NULL) {
        const struct flag *flag = find_flag(line, line->typed);
        char *start = arena_string(line->arena, line->typed);
        start[equals + 1 - line->typed] = '\0';
        offer_values(line, start, flag != NULL && flag->value_name != NULL ? flag->value_name : "");
        return;
    }
    offer_flags(line, line->command != NULL ? line->command->flags : NULL);
    offer_flags(line, line->command == NULL || line->command->main == NULL ? common_flags : NULL);
    offer(line, "--help", "Show the flags and examples");
}

static void complete_command(struct line *line)
{
    const struct command *command = NULL;
    for (size_t i = 0; (command = commands_get(i)) != NULL; i++) {
        char *second = arena_string(line->arena, command->name);
        const char *first = strsep(&second, " ");
        if (line->family == NULL) {
            offer(line, first, second == NULL ? command->summary : "");
        } else if (command_is_in_family(command, line->family)) {
            offer(line, second, command->summary);
        }
    }
    if (line->family == NULL) {
        offer(line, "help", "Show a command's flags and examples");
    }
}

static void complete_argument(struct line *line)
{
    char *rest = arena_string(line->arena, line->command->arguments);
    const char *name = strtok_r(rest, " ", &rest);
    for (size_t i = 0; i < line->argument_count && name != NULL && strstr(name, "...") == NULL;
         i++) {
        name = strtok_r(rest, " ", &rest);
    }
    offer_values(line, "", name != NULL ? name : "");
}

static bool takes_only_flags(const struct line *line)
{
    const char *arguments = line->command != NULL ? line->command->arguments : NULL;
    return arguments != NULL && (arguments[0] == '\0' || arguments[0] == '-') &&
           line->typed[0] == '\0';
}

struct suggestions suggestions_find(const char *const *words, size_t count, struct arena *arena)
{
    struct line line = {.typed = words[count - 1], .arena = arena};
    for (size_t i = 0; i + 1 < count; i++) {
        take_word(&line, words[i]);
    }
    if (line.open_flag != NULL) {
        offer_values(&line, "", line.open_flag->value_name);
    } else if (!line.flags_ended && (line.typed[0] == '-' || takes_only_flags(&line))) {
        complete_flag(&line);
    } else if (line.command == NULL) {
        complete_command(&line);
    } else {
        complete_argument(&line);
    }
    return line.found;
}
