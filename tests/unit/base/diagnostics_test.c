/* Log lines, fatal stops and assertions. */
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/assert.h"
#include "base/fatal.h"
#include "base/logging.h"
#include "tests/support/unit.h"

static char last_line[4 * LOGGING_MAX_MESSAGE_BYTES];
static jmp_buf after_stop;

static void keep_line(enum logging_level level, const char *message)
{
    (void)level;
    snprintf(last_line, sizeof last_line, "%s", message);
}

static void log_lines_are_filtered_escaped_and_cut(void **state)
{
    (void)state;
    logging_set_sink(keep_line);
    logging_set_level(LOGGING_WARN);
    LOG_WARN("a%sb", "\n\x7f");
    LOG_INFO("too quiet");
    assert_string_equal(last_line, "a\\x0a\\x7fb");

    char newlines[2 * LOGGING_MAX_MESSAGE_BYTES] = {0};
    memset(newlines, '\n', sizeof newlines - 1);
    LOG_ERROR("%s", newlines);
    assert_int_equal(strlen(last_line), 4 * (LOGGING_MAX_MESSAGE_BYTES - 1));
}

static void jump_away(enum fatal_cause cause, const char *message)
{
    snprintf(last_line, sizeof last_line, "%d %s", cause, message);
    longjmp(after_stop, 1);
}

static void the_fatal_hook_sees_the_cause_and_the_message(void **state)
{
    (void)state;
    fatal_set_hook(jump_away);
    if (setjmp(after_stop) == 0) {
        fatal_stop(FATAL_DAMAGED, "batch %d", 9);
    }
    fatal_set_hook(NULL);
    assert_string_equal(last_line, "65 batch 9");
}

static int run_in_child(void (*action)(void))
{
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        logging_set_sink(keep_line);
        action();
        _exit(0);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    return status;
}

static void stop_for_storage(void)
{
    fatal_stop(FATAL_STORAGE, "the disk failed");
}

static void break_an_invariant(void)
{
    ASSERT(getpid() == 0);
}

static void a_fatal_stop_exits_with_its_cause_and_an_assertion_aborts(void **state)
{
    (void)state;
    int status = run_in_child(stop_for_storage);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) == FATAL_STORAGE);
    status = run_in_child(break_an_invariant);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(log_lines_are_filtered_escaped_and_cut),
        cmocka_unit_test(the_fatal_hook_sees_the_cause_and_the_message),
        cmocka_unit_test(a_fatal_stop_exits_with_its_cause_and_an_assertion_aborts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
