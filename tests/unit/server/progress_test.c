/* What the progress bar writes to a terminal, and that it writes nothing elsewhere. */
#include <pty.h>
#include <unistd.h>

#include "server/cli/progress.h"
#include "tests/support/unit.h"

#define ERASE "\r\x1b[K"

/* What `show` and the erasing write to `out`, as it is read from `in`. */
static const char *capture(int in, int out, void (*show)(struct progress *))
{
    static char text[1024];
    struct progress progress = {0};
    int saved = dup(STDERR_FILENO);
    dup2(out, STDERR_FILENO);
    show(&progress);
    progress_clear(&progress);
    dup2(saved, STDERR_FILENO);
    close(saved);
    close(out);
    size_t size = 0;
    for (ssize_t count; (count = read(in, text + size, sizeof text - 1 - size)) > 0;) {
        size += count;
    }
    text[size] = '\0';
    close(in);
    return text;
}

static const char *capture_on_terminal(unsigned short columns, void (*show)(struct progress *))
{
    int screen;
    int terminal;
    assert_int_equal(openpty(&screen, &terminal, NULL, NULL, &(struct winsize){24, columns, 0, 0}),
                     0);
    return capture(screen, terminal, show);
}

static void show_a_quarter(struct progress *progress)
{
    progress_show_bytes(progress, "copying", 1024, 4096);
}

static void show_without_a_total(struct progress *progress)
{
    progress_show(progress, 7, 0, "%s", "a\nééééé");
}

static void the_bar_shows_the_share_and_is_erased(void **state)
{
    (void)state;
    assert_string_equal(capture_on_terminal(80, show_a_quarter),
                        ERASE "[#####...............] copying: 1.0KiB of 4.0KiB" ERASE);
}

static void the_text_is_escaped_and_never_wraps(void **state)
{
    (void)state;
    assert_string_equal(capture_on_terminal(32, show_without_a_total),
                        ERASE "[.###................] a\\néé" ERASE);
}

static void a_pipe_gets_nothing(void **state)
{
    (void)state;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_string_equal(capture(ends[0], ends[1], show_a_quarter), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_bar_shows_the_share_and_is_erased),
        cmocka_unit_test(the_text_is_escaped_and_never_wraps),
        cmocka_unit_test(a_pipe_gets_nothing),
    };
    return cmocka_run_group_tests_name("progress", tests, NULL, NULL);
}
