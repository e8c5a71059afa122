/* Log lines that others can cause at will. Any thread may call. */
#pragma once

#include "base/logging.h"

enum { SPARSE_LOG_WINDOW_MS = 10 * 1000, SPARSE_LOG_MAX_LINES = 32 };

/* Within any window, writes each text once, and no more than the most lines. */
void sparse_log_write(enum logging_level level, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
