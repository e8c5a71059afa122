/* With an unknown total, a short run of marks travels along the bar. */
#include "server/cli/progress.h"

#include <stdarg.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/macros.h"
#include "base/utf8.h"
#include "server/cli/table.h"
#include "server/runtime/system.h"
#include "server/text/text.h"

enum {
    BAR_COLUMNS = 20,
    RUNNER_COLUMNS = 3,
    FRAME_COLUMNS = 4, /* The brackets, a space, and the last column, which would wrap. */
    USUAL_COLUMNS = 80,
    TEXT_BYTES = 512,
    REDRAW_MS = 100,
    FIRST_RATE_MS = 1000,
};

#define ERASE_LINE "\r\x1b[K"

bool progress_has_terminal(void)
{
    return isatty(STDERR_FILENO);
}

static size_t get_columns(void)
{
    struct winsize size;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col
                                                                           : USUAL_COLUMNS;
}

/* A line that wraps cannot be erased, so whatever is not ASCII counts as wide. */
static size_t count_fitting_bytes(struct slice text, size_t columns)
{
    size_t bytes = 0;
    uint32_t code_point;
    for (size_t size; (size = utf8_decode_character(slice_skip(text, bytes), &code_point)) > 0;) {
        size_t width = size == 1 ? 1 : 2;
        if (width > columns) {
            break;
        }
        columns -= width;
        bytes += size;
    }
    return bytes;
}

static void draw(struct progress *progress, uint64_t done, uint64_t total, const char *text)
{
    char bar[BAR_COLUMNS + 1] = {0};
    memset(bar, '.', BAR_COLUMNS);
    if (total > 0) {
        memset(bar, '#', (size_t)((double)MIN(done, total) / (double)total * BAR_COLUMNS));
    } else {
        memset(bar + progress->draw_count % (BAR_COLUMNS - RUNNER_COLUMNS + 1), '#',
               RUNNER_COLUMNS);
    }
    struct arena arena = {0};
    const char *escaped = text_escape(slice_from_text(text), &arena);
    size_t columns = get_columns();
    if (columns >= BAR_COLUMNS + FRAME_COLUMNS) {
        size_t bytes =
            count_fitting_bytes(slice_from_text(escaped), columns - BAR_COLUMNS - FRAME_COLUMNS);
        (void)fprintf(stderr, ERASE_LINE "[%s] %.*s", bar, (int)bytes, escaped);
        progress->is_shown = true;
    }
    arena_free(&arena);
}

static bool begin_drawing(struct progress *progress)
{
    uint64_t now_ms = system_now_ms();
    if (progress->draw_count == 0) {
        progress->start_ms = now_ms;
    } else if (now_ms - progress->drawn_ms < REDRAW_MS) {
        return false;
    }
    progress->drawn_ms = now_ms;
    progress->draw_count++;
    return progress_has_terminal();
}

void progress_show(struct progress *progress, uint64_t done, uint64_t total, const char *format,
                   ...)
{
    if (!begin_drawing(progress)) {
        return;
    }
    char text[TEXT_BYTES];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(text, sizeof text, format, values);
    va_end(values);
    draw(progress, done, total, text);
}

void progress_show_bytes(struct progress *progress, const char *what, uint64_t done_bytes,
                         uint64_t total_bytes)
{
    if (!begin_drawing(progress)) {
        return;
    }
    struct buffer text = {0};
    buffer_append_format(&text, "%s: %s", what, table_round_size(done_bytes).text);
    if (total_bytes > 0) {
        buffer_append_format(&text, " of %s", table_round_size(total_bytes).text);
    }
    uint64_t elapsed_ms = progress->drawn_ms - progress->start_ms;
    uint64_t bytes_a_second = elapsed_ms >= FIRST_RATE_MS ? done_bytes * 1000 / elapsed_ms : 0;
    if (bytes_a_second > 0) {
        buffer_append_format(&text, ", %s/s", table_round_size(bytes_a_second).text);
    }
    if (bytes_a_second > 0 && total_bytes > done_bytes) {
        uint64_t left_s = howmany(total_bytes - done_bytes, bytes_a_second);
        buffer_append_format(&text, ", %s left", quantity_format_duration(left_s * 1000).text);
    }
    draw(progress, done_bytes, total_bytes, (const char *)text.data);
    buffer_free(&text);
}

void progress_clear(struct progress *progress)
{
    if (progress->is_shown) {
        (void)fputs(ERASE_LINE, stderr);
        progress->is_shown = false;
    }
}
