/* Stops the process when going on could lose or spread bad data. */
#pragma once

/* The values are the exit codes. */
enum fatal_cause {
    FATAL_DAMAGED = 65,
    FATAL_STATE_MACHINE = 69,
    FATAL_STORAGE = 74,
    FATAL_VERSION = 76,
};

/* Logs the message and exits at once, from any thread, flushing nothing. */
_Noreturn void fatal_stop(enum fatal_cause cause, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Runs before the exit; a test's hook may jump away instead of returning. NULL removes it. */
typedef void fatal_hook(enum fatal_cause cause, const char *message);
void fatal_set_hook(fatal_hook *hook);
