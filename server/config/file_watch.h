/* Notices that the secret or a certificate has changed, where nobody can send SIGHUP. */
#pragma once

#include <uv.h>

#include "server/config/settings.h"

struct file_watch {
    uv_timer_t timer;
    const struct settings *settings;
    struct buffer seen;
    void (*on_change)(void *context);
    void *context;
};

/* Call it before the files are first read, so that no change is missed. It looks every
 * --reload-interval, or never if that is 0. */
void file_watch_start(struct file_watch *watch, uv_loop_t *uv, const struct settings *settings,
                      void (*on_change)(void *context), void *context);

/* The loop must run again. A second call does nothing. */
void file_watch_close(struct file_watch *watch);
