/* Remembers the hashes of the latest lines. */
#include "server/peers/sparse_log.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/checksum.h"
#include "server/runtime/system.h"

struct written_line {
    uint64_t hash;
    uint64_t expires_ms;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct written_line lines[SPARSE_LOG_MAX_LINES];

static bool remember(uint64_t hash)
{
    uint64_t now_ms = system_now_ms();
    struct written_line *vacant = NULL;
    for (size_t i = 0; i < SPARSE_LOG_MAX_LINES; i++) {
        if (lines[i].expires_ms <= now_ms) {
            vacant = &lines[i];
        } else if (lines[i].hash == hash) {
            return false;
        }
    }
    if (vacant != NULL) {
        *vacant = (struct written_line){hash, now_ms + SPARSE_LOG_WINDOW_MS};
    }
    return vacant != NULL;
}

void sparse_log_write(enum logging_level level, const char *format, ...)
{
    char text[LOGGING_MAX_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    pthread_mutex_lock(&lock);
    bool is_news = remember(checksum_hash64(slice_from_text(text), 0));
    pthread_mutex_unlock(&lock);
    if (is_news) {
        logging_write(level, "%s", text);
    }
}
