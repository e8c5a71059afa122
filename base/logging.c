/* Formats log lines and writes each with one call, so that threads do not interleave. */
#include "base/logging.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

static enum logging_level lowest_level = LOGGING_INFO;
static logging_sink *installed_sink;

void logging_set_level(enum logging_level lowest)
{
    lowest_level = lowest;
}

void logging_set_sink(logging_sink *sink)
{
    installed_sink = sink;
}

static void write_to_stderr(enum logging_level level, const char *message)
{
    static const char *const level_names[] = {"DEBUG", "INFO", "WARN", "ERROR"};
    struct timespec now;
    struct tm calendar;
    char time_text[32];
    clock_gettime(CLOCK_REALTIME, &now);
    (void)strftime(time_text, sizeof time_text, "%FT%T", gmtime_r(&now.tv_sec, &calendar));
    (void)fprintf(stderr, "%s.%03ldZ %-5s %s\n", time_text, now.tv_nsec / 1000000,
                  level_names[level], message);
}

void logging_write(enum logging_level level, const char *format, ...)
{
    if (level < lowest_level) {
        return;
    }
    char raw[LOGGING_MAX_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);

    char escaped[4 * sizeof raw];
    char *end = escaped;
    for (const char *next = raw; *next != '\0'; next++) {
        unsigned char byte = (unsigned char)*next;
        if (byte < 0x20 || byte == 0x7f) {
            end += snprintf(end, sizeof "\\x00", "\\x%02x", byte);
        } else {
            *end++ = *next;
        }
    }
    *end = '\0';
    (installed_sink != NULL ? installed_sink : write_to_stderr)(level, escaped);
}
