/* Settings from flags, variables and files, as people write them. */
#include "server/config/settings.h"

#include <stdlib.h>
#include <unistd.h>

#include "server/config/resources.h"
#include "server/self_description.h"
#include "tests/support/unit.h"

static char file_path[] = "/tmp/flotilla-settings-XXXXXX";

static int make_file(void **state)
{
    (void)state;
    clearenv();
    return close(mkstemp(file_path));
}

static int remove_file(void **state)
{
    (void)state;
    return unlink(file_path);
}

static void write_file(const char *text)
{
    FILE *file = fopen(file_path, "wb");
    assert_non_null(file);
    assert_true(fputs(text, file) >= 0);
    assert_int_equal(fclose(file), 0);
}

static bool load(char **words, struct settings *settings, struct refusal *refusal)
{
    int count = 0;
    while (words[count] != NULL) {
        count++;
    }
    return settings_load(count, words, settings, refusal);
}

#define WORDS(...) ((char *[]){"serve", __VA_ARGS__, NULL})

static void accept_words(char **words, struct settings *settings)
{
    struct refusal refusal = {0};
    load(words, settings, &refusal);
    assert_string_equal(refusal.message, "");
}

static void assert_refused(char **words, enum exit_code exit_code, const char *cause)
{
    struct settings settings;
    struct refusal refusal;
    assert_false(load(words, &settings, &refusal));
    if (strstr(refusal.message, cause) == NULL) {
        fail_msg("'%s' lacks '%s'", refusal.message, cause);
    }
    assert_int_equal(refusal.exit_code, exit_code);
    settings_free(&settings);
}

static void a_flag_beats_a_variable_which_beats_the_file(void **state)
{
    (void)state;
    write_file("data-dir: file\nname: file\nzone: file\n");
    setenv("FLOTILLA_CONFIG", file_path, 1);
    setenv("FLOTILLA_NAME", "variable", 1);
    setenv("FLOTILLA_ZONE", "variable", 1);
    struct settings settings;
    accept_words(WORDS("--zone", "flag"), &settings);
    clearenv();
    assert_string_equal(settings.data_dir, "file");
    assert_string_equal(settings.name, "variable");
    assert_string_equal(settings.zone, "flag");
    assert_int_equal(settings.cache_bytes, resources_choose_cache_bytes(resources_find()));
    settings_free(&settings);
}

static void what_is_left_out_follows_from_the_rest(void **state)
{
    (void)state;
    struct settings settings;
    accept_words(WORDS("--data-dir=d", "--listen=:9000", "--name=b", "--founders=b=[::1]:5,a=x:1"),
                 &settings);
    assert_int_equal(settings.peer_address.port, 9001);
    assert_int_equal(settings.http_address.port, 9002);
    assert_true(settings.loops >= 1);
    settings_free(&settings);

    accept_words(WORDS("--data-dir=d"), &settings);
    assert_int_equal(settings.founder_list.count, 1);
    assert_string_equal(settings.founder_list.founders[0].name, "n1");
    settings_free(&settings);
}

static void assert_addresses(char **words, const struct stamp *stamp, const char *client_address,
                             const char *peer_address)
{
    struct settings settings;
    accept_words(words, &settings);
    const Flotilla__Disk__V1__CatalogNode *self =
        self_describe(&settings, stamp, &(struct pin){0}, &settings.arena);
    assert_string_equal(self->client_address, client_address);
    assert_string_equal(self->peer_address, peer_address);
    settings_free(&settings);
}

static void a_listed_address_holds_until_the_node_listens_elsewhere(void **state)
{
    (void)state;
    char **first = WORDS("--data-dir=d", "--listen=:9000", "--name=b", "--founders=b=[::1]:5");
    struct settings settings;
    struct stamp stamp = {0};
    assert_addresses(WORDS("--data-dir=d", "--advertise=db"), &stamp, "db:7400", "db:7401");
    accept_words(first, &settings);
    self_note_listing(&settings, &stamp);
    settings_free(&settings);

    assert_addresses(first, &stamp, "[::1]:9000", "[::1]:5");
    assert_addresses(WORDS("--data-dir=d", "--listen=:9000", "--name=b", "--founders=b=other:6"),
                     &stamp, "[::1]:9000", "[::1]:5");
    assert_addresses(WORDS("--data-dir=d", "--listen=:8000"), &stamp, "[::1]:8000", "[::1]:8001");
    assert_addresses(WORDS("--data-dir=d", "--listen=:9000", "--advertise=db"), &stamp, "db:9000",
                     "db:9001");
}

#define HALF_A_PIN "000102030405060708090a0b0c0d0e0f"

static void members_to_join_and_their_pins_may_be_lists(void **state)
{
    (void)state;
    write_file("name: a\njoin:\n  - x:1\n  - '[::1]:2'\n"
               "join-pins: [" HALF_A_PIN HALF_A_PIN ", " HALF_A_PIN
               "00:01:02:03:04:05:06:07:08:09:0A:0B:0C:0D:0E:FF]\n");
    struct settings settings;
    accept_words(WORDS("--data-dir=d", "--config", file_path), &settings);
    assert_int_equal(settings.join_list.address_count, 2);
    assert_string_equal(settings.join_list.addresses[1], "[::1]:2");
    assert_int_equal(settings.join_list.pin_count, 2);
    assert_int_equal(settings.join_list.pins[0].bytes[PIN_BYTES - 1], 0x0f);
    assert_int_equal(settings.join_list.pins[1].bytes[PIN_BYTES - 1], 0xff);
    assert_false(settings_list_self(&settings));
    settings_free(&settings);
}

static void files_mean_the_same_however_they_are_saved(void **state)
{
    (void)state;
    static const char *const files[] = {
        "name: a\nloops: 3\ndrain-timeout: 1.5s\nfounders: a=x:1,b=y:1",
        "\xef\xbb\xbf# Ours\r\nname: a \r\n\r\nloops: \"3\"\r\ndrain_timeout: '1500ms'\r\n"
        "founders:\r\n  - b=y:1\r\n  - a=x:1\r\n",
        "---\nName: a\nLOOPS: 3 # cores\ndrain-timeout: 1.5s\nfounders:\n  a: x:1\n  b: y:1\n---\n",
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        write_file(files[i]);
        struct settings settings;
        accept_words(WORDS("--data-dir=d", "--config", file_path), &settings);
        assert_string_equal(settings.name, "a");
        assert_int_equal(settings.loops, 3);
        assert_int_equal(settings.drain_timeout_ms, 1500);
        assert_int_equal(settings.founder_list.count, 2);
        assert_string_equal(settings.founder_list.founders[1].address, "y:1");
        settings_free(&settings);
    }
}

static void a_wrong_file_is_refused_with_its_line(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"name: a\ndata-dri: d\n", "line 2: data-dri: unknown key; did you mean data-dir?"},
        {"\nloops: many\n", "line 2: loops takes a whole number"},
        {"listen: 7400\n", "line 1: listen: '7400' is not HOST:PORT"},
        {"zone: a\nname: b\nzone: c\n", "line 3: zone: already set on line 1"},
        {"name: [a, b]\n", "line 1: name: expected one value"},
        {"founders:\n", "line 1: founders: no value"},
        {"founders: [[a]]\n", "line 1: expected a value"},
        {"founders:\n\t- a=x:1\n", "line 2: not valid YAML: indent with spaces"},
        {"name: a\nloops:2\n\nzone: b\n", "line 2: expected `key: value`, with a space"},
        {"name: 'a\nzone: b\n", "line 1: a quote is not closed"},
        {"name:\u00a0a\nzone: b\n", "line 1: a no-break space"},
        {"name=a\n", "line 1: expected lines like"},
        {"name: a\n---\nname: b\n", "line 3: the file has a second document"},
        {"name: a\n# caf\xe9 noir\n", "line 2: invalid"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_file(cases[i][0]);
        assert_refused(WORDS("--config", file_path), EXIT_CODE_CONFIGURATION, cases[i][1]);
    }
}

static void a_wrong_flag_is_refused_with_its_cause(void **state)
{
    (void)state;
    static char *const cases[][2] = {
        {"--name=a/b", "--name: 'a/b' is not a name"},
        {"--listen=host:0", "--listen: 'host:0' is not HOST:PORT"},
        {"--advertise=host:7400", "give no port"},
        {"--loops=0", "at least 1"},
        {"--data-dir=", "--data-dir: the path is empty"},
        {"--founders=a=x:1,a=y:1", "a is listed twice"},
        {"--founders=a=x:1,b=x:1", "a and b have the same address"},
        {"--founders=x:1", "'x:1' is not NAME=HOST:PORT"},
        {"--founders=a=0.0.0.0:1", "the others cannot reach a"},
        {"--founders=a=x:1", "--name is required"},
        {"--join=x:1", "--name is required"},
        {"--join=a=x:1", "leave the member's name out"},
        {"--join=,", "expected HOST:PORT,..."},
        {"--join=:1", "no member can be reached"},
        {"--join-pins=" HALF_A_PIN, "item 1 is not a pin"},
        {"--join-pins=" HALF_A_PIN HALF_A_PIN "00", "item 1 is not a pin"},
        {"--join-pins=" HALF_A_PIN HALF_A_PIN, "--join-pins needs --join"},
        {"n1", "unexpected argument 'n1'"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_refused(WORDS("--data-dir=d", cases[i][0]), EXIT_CODE_USAGE, cases[i][1]);
    }
    assert_refused(WORDS("--data-dir=d", "--peer-listen=:7400"), EXIT_CODE_CONFIGURATION,
                   "need different ports");
    assert_refused(WORDS("--data-dir=d", "--join=x:1", "--founders=a=x:1"), EXIT_CODE_USAGE,
                   "not both");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_flag_beats_a_variable_which_beats_the_file),
        cmocka_unit_test(what_is_left_out_follows_from_the_rest),
        cmocka_unit_test(a_listed_address_holds_until_the_node_listens_elsewhere),
        cmocka_unit_test(members_to_join_and_their_pins_may_be_lists),
        cmocka_unit_test(files_mean_the_same_however_they_are_saved),
        cmocka_unit_test(a_wrong_file_is_refused_with_its_line),
        cmocka_unit_test(a_wrong_flag_is_refused_with_its_cause),
    };
    return cmocka_run_group_tests(tests, make_file, remove_file);
}
