/* Lines for the operator, on standard error. Any thread may log. */
#pragma once

enum logging_level { LOGGING_DEBUG, LOGGING_INFO, LOGGING_WARN, LOGGING_ERROR };

/* Longer messages are cut. */
enum { LOGGING_MAX_MESSAGE_BYTES = 1024 };

#define LOG_DEBUG(...) logging_write(LOGGING_DEBUG, __VA_ARGS__)
#define LOG_INFO(...) logging_write(LOGGING_INFO, __VA_ARGS__)
#define LOG_WARN(...) logging_write(LOGGING_WARN, __VA_ARGS__)
#define LOG_ERROR(...) logging_write(LOGGING_ERROR, __VA_ARGS__)

/* Control characters are escaped, so text from outside cannot forge a line. */
void logging_write(enum logging_level level, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Call these two before starting threads. A NULL sink means standard error. */
typedef void logging_sink(enum logging_level level, const char *message);
void logging_set_level(enum logging_level lowest);
void logging_set_sink(logging_sink *sink);
