/* Formats log lines and writes each with one call, so that threads do not interleave. It takes no
 * memory from the heap, since it reports when that has run out. */
#include "base/logging.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "base/utf8.h"

enum {
    MAX_ESCAPED_BYTES = 4 * LOGGING_MAX_MESSAGE_BYTES,
    MAX_KINDS = 64, /* In one interval. Any more share the last. */
};

struct line_kind {
    const char *format; /* NULL if the slot is free. */
    enum logging_level level;
    unsigned written_count;
    size_t omitted_count;
    char last_omitted[LOGGING_MAX_MESSAGE_BYTES];
};

static enum logging_level lowest_level = LOGGING_INFO;
static enum logging_format chosen_format;
static logging_sink *installed_sink;

static pthread_mutex_t kinds_lock = PTHREAD_MUTEX_INITIALIZER;
static struct line_kind kinds[MAX_KINDS];

void logging_set_level(enum logging_level lowest)
{
    lowest_level = lowest;
}

void logging_set_format(enum logging_format format)
{
    chosen_format = format;
}

void logging_set_sink(logging_sink *sink)
{
    installed_sink = sink;
}

/* ---- Writing ---- */

/* `message` is escaped already, so JSON objects to only two of its characters. */
static void write_json(const char *time_text, enum logging_level level, const char *message)
{
    static const char *const level_names[] = {"debug", "info", "warn", "error"};
    char quoted[2 * MAX_ESCAPED_BYTES];
    char *end = quoted;
    for (const char *next = message; *next != '\0'; next++) {
        if (*next == '"' || *next == '\\') {
            *end++ = '\\';
        }
        *end++ = *next;
    }
    *end = '\0';
    (void)fprintf(stderr, "{\"time\":\"%s\",\"level\":\"%s\",\"message\":\"%s\"}\n", time_text,
                  level_names[level], quoted);
}

static void write_to_stderr(enum logging_level level, const char *message)
{
    static const char *const level_names[] = {"DEBUG", "INFO", "WARN", "ERROR"};
    struct timespec now;
    struct tm calendar;
    char time_text[64];
    clock_gettime(CLOCK_REALTIME, &now);
    size_t size = strftime(time_text, sizeof time_text, "%FT%T", gmtime_r(&now.tv_sec, &calendar));
    (void)snprintf(time_text + size, sizeof time_text - size, ".%03ldZ", now.tv_nsec / 1000000);
    if (chosen_format == LOGGING_JSON) {
        write_json(time_text, level, message);
    } else {
        (void)fprintf(stderr, "%s %-5s %s\n", time_text, level_names[level], message);
    }
}

static void write_escaped(enum logging_level level, const char *message)
{
    char escaped[MAX_ESCAPED_BYTES];
    char *end = escaped;
    for (struct slice rest = slice_from_text(message); rest.size > 0;) {
        uint32_t code_point = 0;
        size_t size = utf8_decode_character(rest, &code_point);
        if (size > 0 && utf8_is_printable(code_point)) {
            end = mempcpy(end, rest.data, size);
        } else {
            end += snprintf(end, sizeof "\\x00", "\\x%02x", rest.data[0]);
            size = 1;
        }
        rest = slice_skip(rest, size);
    }
    *end = '\0';
    (installed_sink != NULL ? installed_sink : write_to_stderr)(level, escaped);
}

void logging_write(enum logging_level level, const char *format, ...)
{
    if (level < lowest_level) {
        return;
    }
    char message[LOGGING_MAX_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    write_escaped(level, message);
}

/* ---- Leaving lines out ---- */

static struct line_kind *find_kind(const char *format)
{
    struct line_kind *vacant = &kinds[MAX_KINDS - 1];
    for (size_t i = MAX_KINDS; i-- > 0;) {
        if (kinds[i].format == format) {
            return &kinds[i];
        }
        vacant = kinds[i].format == NULL ? &kinds[i] : vacant;
    }
    return vacant;
}

static bool leave_out(enum logging_level level, const char *format, const char *message)
{
    pthread_mutex_lock(&kinds_lock);
    struct line_kind *kind = find_kind(format);
    kind->format = format;
    bool is_omitted = kind->written_count == LOGGING_LINES_PER_KIND;
    if (is_omitted) {
        kind->level = level;
        kind->omitted_count++;
        (void)snprintf(kind->last_omitted, sizeof kind->last_omitted, "%s", message);
    } else {
        kind->written_count++;
    }
    pthread_mutex_unlock(&kinds_lock);
    return is_omitted;
}

void logging_write_few(enum logging_level level, const char *format, ...)
{
    if (level < lowest_level) {
        return;
    }
    char message[LOGGING_MAX_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (lowest_level == LOGGING_DEBUG || installed_sink != NULL ||
        !leave_out(level, format, message)) {
        write_escaped(level, message);
    }
}

void logging_write_summaries(void)
{
    for (size_t i = 0; i < MAX_KINDS; i++) {
        pthread_mutex_lock(&kinds_lock);
        struct line_kind past = kinds[i];
        kinds[i].omitted_count = 0;
        if (past.omitted_count == 0) {
            kinds[i].format = NULL;
            kinds[i].written_count = 0;
        }
        pthread_mutex_unlock(&kinds_lock);
        if (past.omitted_count > 0) {
            logging_write(past.level, "%zu more like this: %s", past.omitted_count,
                          past.last_omitted);
        }
    }
}
