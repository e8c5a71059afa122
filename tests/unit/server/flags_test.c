/* Table-driven flags, and the table of commands. */
#include "server/cli/commands.h"
#include "tests/support/unit.h"

struct options {
    const char *name;
    uint64_t wait_ms;
    uint64_t color;
    bool force;
};

static const struct flag table[] = {
    {"name", FLAG_TEXT, offsetof(struct options, name), "NAME", "A name", .letter = 'n'},
    {"wait", FLAG_DURATION, offsetof(struct options, wait_ms), "DURATION", "A wait", "1s",
     "FLAGS_TEST_WAIT", .min = 10, .max = 60000},
    {"color", FLAG_CHOICE, offsetof(struct options, color), "red|green", .help = "A color"},
    {"force", FLAG_SWITCH, offsetof(struct options, force), NULL, "Force", .letter = 'f'},
    {0},
};

static struct options options;
static struct flag_arguments arguments;
static struct flag_error error;

#define PARSE(...) parse((char *[]){"test", __VA_ARGS__, NULL})

static bool parse(char **argv)
{
    int argc = 0;
    while (argv[argc] != NULL) {
        argc++;
    }
    VECTOR_FREE(&arguments.words);
    options = (struct options){0};
    struct flag_set set = {table, &options};
    flags_apply_defaults(set);
    return flags_apply_environment(set, &error) &&
           flags_parse(&set, 1, argc, argv, &arguments, &error);
}

static void flags_stand_anywhere_until_two_dashes(void **state)
{
    (void)state;
    assert_true(PARSE("-fn", "x", "one", "--color=green", "-", "--", "--wait"));
    assert_true(options.force);
    assert_string_equal(options.name, "x");
    assert_int_equal(options.color, 1);
    assert_int_equal(arguments.words.count, 3);
    assert_string_equal(arguments.words.items[2], "--wait");
    assert_true(flags_was_given(&arguments, "color"));
    assert_false(flags_was_given(&arguments, "wait"));
}

static void a_flag_beats_the_environment_which_beats_the_default(void **state)
{
    (void)state;
    assert_true(PARSE("word"));
    assert_int_equal(options.wait_ms, 1000);
    setenv("FLAGS_TEST_WAIT", "2s", 1);
    assert_true(PARSE("word"));
    assert_int_equal(options.wait_ms, 2000);
    assert_true(PARSE("--wait", "3s"));
    assert_int_equal(options.wait_ms, 3000);
    setenv("FLAGS_TEST_WAIT", "2h", 1);
    assert_false(PARSE("word"));
    assert_string_equal(error.message, "FLAGS_TEST_WAIT must be at most 1m");
    unsetenv("FLAGS_TEST_WAIT");
}

static void each_mistake_is_named(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"--nmae=x", "unknown flag --nmae; did you mean --name?"},
        {"--forc", "unknown flag --forc; did you mean --force?"},
        {"--zebra", "unknown flag --zebra"},
        {"-4", "unknown flag -4; put -- before an argument that starts with a dash"},
        {"--name", "--name needs a value: --name NAME"},
        {"--wait=1ms", "--wait must be at least 10ms"},
        {"--color=gree", "--color takes red|green, not 'gree'"},
        {"--force=maybe", "--force takes true or false, not 'maybe'"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        assert_false(PARSE("word", (char *)cases[i][0]));
        assert_string_equal(error.message, cases[i][1]);
    }
}

/* A flag may come before the command's name, where only its own name tells if a value follows. */
static void a_flag_is_a_switch_in_all_commands_or_in_none(void **state)
{
    (void)state;
    for (size_t i = 0; commands_get(i) != NULL; i++) {
        for (const struct flag *flag = commands_get(i)->flags; flag && flag->name; flag++) {
            assert_null(flags_find(common_flags, flag->name));
            for (size_t j = 0; j < i; j++) {
                const struct flag *others = commands_get(j)->flags;
                const struct flag *twin = others != NULL ? flags_find(others, flag->name) : NULL;
                assert_true(twin == NULL ||
                            (twin->kind == FLAG_SWITCH) == (flag->kind == FLAG_SWITCH));
            }
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(flags_stand_anywhere_until_two_dashes),
        cmocka_unit_test(a_flag_beats_the_environment_which_beats_the_default),
        cmocka_unit_test(each_mistake_is_named),
        cmocka_unit_test(a_flag_is_a_switch_in_all_commands_or_in_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
