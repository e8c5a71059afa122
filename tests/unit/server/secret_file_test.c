/* A secret's file means the same however it is saved, or is refused. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/macros.h"
#include "server/peers/secret.h"
#include "tests/support/unit.h"

#define OLD "0123456789abcdef"
#define NEW "fedcba9876543210"

static struct refusal refusal;

static struct secret load(struct slice bytes)
{
    int file = memfd_create("secret", 0);
    assert_int_equal(write(file, bytes.data, bytes.size), bytes.size);
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    struct secret secret;
    secret_load(path, &secret, &refusal);
    close(file);
    return secret;
}

static void two_secrets_stay_two_whatever_ends_their_lines(void **state)
{
    (void)state;
    static const char *const files[] = {OLD "\n\n" NEW "\n", OLD "\r\r" NEW "\r",
                                        OLD " \r\n \t\r\n" NEW, "\n " OLD "\n\n\n " NEW " \n\n"};
    struct secret old = load(slice_from_text(OLD));
    struct secret new = load(slice_from_text(NEW "\n"));
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        struct secret both = load(slice_from_text(files[i]));
        assert_true(both.present);
        assert_memory_equal(both.keys[0], old.keys[0], SECRET_KEY_BYTES);
        assert_memory_equal(both.keys[1], new.keys[0], SECRET_KEY_BYTES);
    }
}

static void a_secret_in_utf16_is_not_taken_for_another(void **state)
{
    (void)state;
    static const uint16_t text[] = u"\ufeff" OLD;
    assert_false(load(slice_make(text, sizeof text - sizeof text[0])).present);
    assert_non_null(strstr(refusal.message, "UTF-16"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_secrets_stay_two_whatever_ends_their_lines),
        cmocka_unit_test(a_secret_in_utf16_is_not_taken_for_another),
    };
    return cmocka_run_group_tests_name("secret_file", tests, NULL, NULL);
}
