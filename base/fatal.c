/* Logs a fatal cause and exits with its code. */
#include "base/fatal.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/logging.h"

static fatal_hook *installed_hook;

void fatal_set_hook(fatal_hook *hook)
{
    installed_hook = hook;
}

void fatal_stop(enum fatal_cause cause, const char *format, ...)
{
    char message[LOGGING_MAX_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    if (installed_hook != NULL) {
        installed_hook(cause, message);
    }
    LOG_ERROR("stopping with exit code %d: %s", (int)cause, message);
    _exit((int)cause);
}
