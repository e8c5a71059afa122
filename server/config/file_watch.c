/* It polls, because Kubernetes renews a file by swapping a link above it, which inotify misses. */
#include "server/config/file_watch.h"

#include <sys/stat.h>

#include "base/macros.h"

static struct buffer describe_files(const struct settings *settings)
{
    const char *const paths[] = {
        settings->secret_file,        settings->peer_cert_file, settings->peer_key_file,
        settings->peer_ca_file,       settings->tls_cert_file,  settings->tls_key_file,
        settings->tls_client_ca_file,
    };
    struct buffer description = {0};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        struct stat facts;
        if (paths[i] == NULL || stat(paths[i], &facts) != 0) {
            facts = (struct stat){0};
        }
        const int64_t marks[] = {(int64_t)facts.st_ino, facts.st_size, facts.st_ctim.tv_sec,
                                 facts.st_ctim.tv_nsec};
        buffer_append(&description, slice_make(marks, sizeof marks));
    }
    return description;
}

static void look(uv_timer_t *timer)
{
    struct file_watch *watch = CONTAINER_OF(timer, struct file_watch, timer);
    struct buffer present = describe_files(watch->settings);
    bool has_changed = !slice_equal(buffer_slice(&present), buffer_slice(&watch->seen));
    buffer_free(&watch->seen);
    watch->seen = present;
    if (has_changed) {
        watch->on_change(watch->context);
    }
}

void file_watch_start(struct file_watch *watch, uv_loop_t *uv, const struct settings *settings,
                      void (*on_change)(void *context), void *context)
{
    *watch = (struct file_watch){.settings = settings, .on_change = on_change, .context = context};
    uv_timer_init(uv, &watch->timer);
    uint64_t interval_ms = settings->reload_interval_ms;
    if (interval_ms > 0) {
        watch->seen = describe_files(settings);
        uv_timer_start(&watch->timer, look, interval_ms, interval_ms);
    }
}

void file_watch_close(struct file_watch *watch)
{
    if (!uv_is_closing((uv_handle_t *)&watch->timer)) {
        uv_close((uv_handle_t *)&watch->timer, NULL);
        buffer_free(&watch->seen);
    }
}
