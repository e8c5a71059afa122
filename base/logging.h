/* Lines for the operator, on standard error. Any thread may log. */
#pragma once

enum logging_level { LOGGING_DEBUG, LOGGING_INFO, LOGGING_WARN, LOGGING_ERROR };
enum logging_format { LOGGING_TEXT, LOGGING_JSON };

enum {
    LOGGING_MAX_MESSAGE_BYTES = 1024, /* Longer messages are cut. */
    LOGGING_LINES_PER_KIND = 3,
    LOGGING_SUMMARY_INTERVAL_MS = 30 * 1000,
};

#define LOG_DEBUG(...) logging_write(LOGGING_DEBUG, __VA_ARGS__)
#define LOG_INFO(...) logging_write(LOGGING_INFO, __VA_ARGS__)
#define LOG_WARN(...) logging_write(LOGGING_WARN, __VA_ARGS__)
#define LOG_ERROR(...) logging_write(LOGGING_ERROR, __VA_ARGS__)

/* For what may happen to each of thousands of groups or calls at once. */
#define LOG_FEW_INFO(...) logging_write_few(LOGGING_INFO, __VA_ARGS__)
#define LOG_FEW_WARN(...) logging_write_few(LOGGING_WARN, __VA_ARGS__)
#define LOG_FEW_ERROR(...) logging_write_few(LOGGING_ERROR, __VA_ARGS__)

/* Control characters and broken UTF-8 are escaped, so text from outside cannot forge a line. */
void logging_write(enum logging_level level, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Lines of one format, which must be a literal, are of one kind. Writes the first few of a kind,
 * and counts the rest until an interval has passed without one. The debug level and a sink get all.
 */
void logging_write_few(enum logging_level level, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Ends an interval: writes a line for each kind of which some were left out. */
void logging_write_summaries(void);

/* Call these before starting threads. A NULL sink means standard error. */
typedef void logging_sink(enum logging_level level, const char *message);
void logging_set_level(enum logging_level lowest);
void logging_set_format(enum logging_format format);
void logging_set_sink(logging_sink *sink);
