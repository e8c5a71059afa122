/* A progress bar on standard error, in one line that is redrawn. Unless that is a terminal, nothing
 * is written. One thread calls. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Zero is a bar that has not been shown. */
struct progress {
    uint64_t start_ms;
    uint64_t drawn_ms;
    uint64_t draw_count;
    bool is_shown;
};

bool progress_has_terminal(void);

/* Both draw at most ten times a second, so call them as often as you like. A `total` of zero is one
 * that is not known. The text follows the bar, escaped and cut to the terminal's width. */
void progress_show(struct progress *progress, uint64_t done, uint64_t total, const char *format,
                   ...) __attribute__((format(printf, 4, 5)));
/* The text is then like `WHAT: 3MiB of 12MiB, 1MiB/s, 9s left`. */
void progress_show_bytes(struct progress *progress, const char *what, uint64_t done_bytes,
                         uint64_t total_bytes);

/* Erases the bar: call it before anything else is printed. It can be shown again. */
void progress_clear(struct progress *progress);
