/* Turns flag tables into getopt_long's input, checked values and help text. */
#include "server/cli/flags.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "base/assert.h"
#include "base/macros.h"
#include "base/quantity.h"
#include "server/text/spelling.h"

enum {
    MAX_NAME_BYTES = 64,
    HELP_COLUMN = 28,
    HELP_WIDTH = 80,
    CODE_WORD = 1,    /* getopt's code for an argument that is not a flag. */
    CODE_FIRST = 256, /* Row i has the code CODE_FIRST + i. */
};

struct parser {
    struct {
        const struct flag *flag;
        void *target;
    } rows[FLAGS_MAX];
    size_t row_count;
    struct option options[FLAGS_MAX + 1];
    char letters[2 * FLAGS_MAX + 3];
};

static const struct flag help_flag = {
    .name = "help", .letter = 'h', .offset = offsetof(struct flag_arguments, wants_help)};

__attribute__((format(printf, 2, 3))) static bool fail(struct flag_error *error, const char *format,
                                                       ...)
{
    va_list values;
    va_start(values, format);
    (void)vsnprintf(error->message, sizeof error->message, format, values);
    va_end(values);
    return false;
}

static bool parse_choice(const char *choices, const char *text, uint64_t *place)
{
    for (*place = 0; *choices != '\0'; (*place)++) {
        size_t length = strcspn(choices, "|");
        if (length == strlen(text) && strncasecmp(choices, text, length) == 0) {
            return true;
        }
        choices += length + (choices[length] == '|');
    }
    return false;
}

static struct quantity_text format_bound(const struct flag *flag, uint64_t bound)
{
    if (flag->kind == FLAG_DURATION) {
        return quantity_format_duration(bound);
    }
    if (flag->kind == FLAG_SIZE) {
        return quantity_format_size(bound);
    }
    struct quantity_text out;
    (void)snprintf(out.text, sizeof out.text, "%" PRIu64, bound);
    return out;
}

/* Returns NULL, or what the text should have been. */
static const char *parse_value(const struct flag *flag, const char *text, uint64_t *value)
{
    switch (flag->kind) {
    case FLAG_SWITCH:
        return parse_choice("false|true", text, value) || parse_choice("0|1", text, value)
                   ? NULL
                   : "true or false";
    case FLAG_NUMBER:
        return quantity_parse_unsigned(text, value) ? NULL : "a whole number";
    case FLAG_DURATION:
        return quantity_parse_duration(text, value) ? NULL : "a duration such as 500ms, 5s or 2h";
    case FLAG_SIZE:
        return quantity_parse_size(text, value) ? NULL : "a size such as 4096, 64KiB or 1GiB";
    case FLAG_CHOICE:
        return parse_choice(flag->value_name, text, value) ? NULL : flag->value_name;
    case FLAG_TEXT:
        break;
    }
    UNREACHABLE();
}

bool flag_assign(const struct flag *flag, void *target, const char *text, const char *source,
                 struct flag_error *error)
{
    void *field = (char *)target + flag->offset;
    if (flag->kind == FLAG_TEXT) {
        *(const char **)field = text;
        return true;
    }
    uint64_t value = 0;
    const char *expected = parse_value(flag, text, &value);
    if (expected != NULL) {
        return fail(error, "%s takes %s, not '%s'", source, expected, text);
    }
    if (value < flag->min) {
        return fail(error, "%s must be at least %s", source, format_bound(flag, flag->min).text);
    }
    if (flag->max != 0 && value > flag->max) {
        return fail(error, "%s must be at most %s", source, format_bound(flag, flag->max).text);
    }
    if (flag->kind == FLAG_SWITCH) {
        *(bool *)field = value != 0;
    } else {
        *(uint64_t *)field = value;
    }
    return true;
}

void flags_apply_defaults(struct flag_set set)
{
    for (const struct flag *flag = set.flags; flag->name != NULL; flag++) {
        struct flag_error error;
        if (flag->fallback != NULL) {
            bool is_valid = flag_assign(flag, set.target, flag->fallback, flag->name, &error);
            ASSERT(is_valid);
        }
    }
}

bool flags_apply_environment(struct flag_set set, struct flag_error *error)
{
    for (const struct flag *flag = set.flags; flag->name != NULL; flag++) {
        const char *text = flag->variable != NULL ? getenv(flag->variable) : NULL;
        if (text != NULL && *text != '\0' &&
            !flag_assign(flag, set.target, text, flag->variable, error)) {
            return false;
        }
    }
    return true;
}

const struct flag *flags_find(const struct flag *flags, const char *name)
{
    for (const struct flag *flag = flags; flag->name != NULL; flag++) {
        if (strcmp(flag->name, name) == 0) {
            return flag;
        }
    }
    return NULL;
}

const struct flag *flags_find_similar(const struct flag *flags, const char *name)
{
    struct spelling spelling = {.typed = name};
    for (const struct flag *flag = flags; flag->name != NULL; flag++) {
        spelling_offer(&spelling, flag->name);
    }
    return spelling.best != NULL ? flags_find(flags, spelling.best) : NULL;
}

static void add_row(struct parser *parser, const struct flag *flag, void *target)
{
    ASSERT(parser->row_count < FLAGS_MAX);
    size_t row = parser->row_count++;
    bool is_switch = flag->kind == FLAG_SWITCH;
    parser->rows[row].flag = flag;
    parser->rows[row].target = target;
    parser->options[row] = (struct option){
        flag->name, is_switch ? optional_argument : required_argument, NULL, CODE_FIRST + (int)row};
    if (flag->letter != '\0') {
        char *end = parser->letters + strlen(parser->letters);
        end[0] = flag->letter;
        end[1] = is_switch ? '\0' : ':';
    }
}

static bool refuse_unknown(const struct parser *parser, const char *word, struct flag_error *error)
{
    int length = (int)MIN(strcspn(word, "="), (size_t)MAX_NAME_BYTES);
    char typed[MAX_NAME_BYTES + 1];
    (void)snprintf(typed, sizeof typed, "%.*s", length, word);
    struct spelling spelling = {.typed = typed + strspn(typed, "-")};
    for (size_t row = 0; row < parser->row_count; row++) {
        spelling_offer(&spelling, parser->rows[row].flag->name);
    }
    if (spelling.best != NULL) {
        return fail(error, "unknown flag %s; did you mean --%s?", typed, spelling.best);
    }
    return fail(error, "unknown flag %s%s", typed,
                word[1] == '-' ? "" : "; put -- before an argument that starts with a dash");
}

/* getopt_long accepts any unique prefix, which a flag added later would break. */
static bool is_spelled_out(const struct flag *flag, const char *word)
{
    return word[1] != '-' || strcspn(word + 2, "=") == strlen(flag->name);
}

static bool take_flag(const struct parser *parser, int code, const char *word,
                      struct flag_arguments *arguments, struct flag_error *error)
{
    bool lacks_value = code == ':';
    int wanted = lacks_value ? optopt : code;
    for (size_t row = 0; row < parser->row_count; row++) {
        const struct flag *flag = parser->rows[row].flag;
        if ((wanted != flag->letter && wanted != CODE_FIRST + (int)row) ||
            !is_spelled_out(flag, word)) {
            continue;
        }
        char source[MAX_NAME_BYTES];
        (void)snprintf(source, sizeof source, "--%s", flag->name);
        if (lacks_value) {
            return fail(error, "%s needs a value: %s %s", source, source, flag->value_name);
        }
        arguments->given[row] = flag;
        const char *text = optarg != NULL ? optarg : "true";
        return flag_assign(flag, parser->rows[row].target, text, source, error);
    }
    return refuse_unknown(parser, word, error);
}

bool flags_parse(const struct flag_set *sets, size_t set_count, int argc, char **argv,
                 struct flag_arguments *arguments, struct flag_error *error)
{
    *arguments = (struct flag_arguments){0};
    /* "-" returns the other arguments in order; ":" tells a missing value from an unknown flag. */
    struct parser parser = {.letters = "-:"};
    add_row(&parser, &help_flag, arguments);
    for (size_t i = 0; i < set_count; i++) {
        for (const struct flag *flag = sets[i].flags; flag->name != NULL; flag++) {
            add_row(&parser, flag, sets[i].target);
        }
    }
    optind = 0;
    for (;;) {
        const char *word = argv[MAX(optind, 1)];
        int code = getopt_long(argc, argv, parser.letters, parser.options, NULL);
        if (code == -1) {
            break;
        }
        if (code == CODE_WORD) {
            VECTOR_PUSH(&arguments->words, optarg);
        } else if (!take_flag(&parser, code, word, arguments, error)) {
            VECTOR_FREE(&arguments->words);
            return false;
        }
    }
    for (int i = optind; i < argc; i++) {
        VECTOR_PUSH(&arguments->words, argv[i]);
    }
    return true;
}

bool flags_was_given(const struct flag_arguments *arguments, const char *name)
{
    for (size_t row = 0; row < FLAGS_MAX; row++) {
        if (arguments->given[row] != NULL && strcmp(arguments->given[row]->name, name) == 0) {
            return true;
        }
    }
    return false;
}

const struct flag *flags_find_typed(const struct flag *flags, const char *word)
{
    for (const struct flag *flag = flags; flag != NULL && flag->name != NULL; flag++) {
        size_t length = strlen(flag->name);
        if (word[1] == '-'
                ? strcspn(word + 2, "=") == length && strncmp(word + 2, flag->name, length) == 0
                : word[1] == flag->letter) {
            return flag;
        }
    }
    return NULL;
}

bool flag_takes_next_word(const struct flag *flag, const char *word)
{
    bool holds_value = word[1] == '-' ? strchr(word, '=') != NULL : word[2] != '\0';
    return flag != NULL && flag->kind != FLAG_SWITCH && !holds_value;
}

static void print_wrapped(const char *text, int column, FILE *out)
{
    while (*text != '\0') {
        int length = (int)strcspn(text, " ");
        if (column > HELP_COLUMN && column + 1 + length > HELP_WIDTH) {
            (void)fputc('\n', out);
            column = 0;
        }
        column += fprintf(out, "%*s%.*s", MAX(HELP_COLUMN - column, 1), "", length, text);
        text += length + (text[length] == ' ');
    }
    (void)fputc('\n', out);
}

char *flag_describe(const struct flag *flag)
{
    bool has_default = flag->fallback != NULL;
    bool has_variable = flag->variable != NULL;
    return alloc_format("%s%s%s%s%s%s%s", flag->help, has_default ? " (default: " : "",
                        has_default ? flag->fallback : "", has_default ? ")" : "",
                        has_variable ? " [$" : "", has_variable ? flag->variable : "",
                        has_variable ? "]" : "");
}

static void print_flag(const struct flag *flag, FILE *out)
{
    int column = flag->letter != '\0' ? fprintf(out, "  -%c, --%s", flag->letter, flag->name)
                                      : fprintf(out, "      --%s", flag->name);
    if (flag->value_name != NULL) {
        column += fprintf(out, " %s", flag->value_name);
    }
    if (column + 2 > HELP_COLUMN) {
        (void)fputc('\n', out);
        column = 0;
    }
    char *text = flag_describe(flag);
    print_wrapped(text, column, out);
    free(text);
}

void flags_print_help(const struct flag *flags, FILE *out)
{
    for (const struct flag *flag = flags; flag->name != NULL; flag++) {
        print_flag(flag, out);
    }
}
