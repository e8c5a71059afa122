/* A timerfd that the loop polls. */
#include "server/bench/metronome.h"

#include <sys/timerfd.h>
#include <unistd.h>

#include "base/assert.h"

enum { US_PER_SECOND = 1000 * 1000, NS_PER_US = 1000 };

static void on_readable(uv_poll_t *poll, int status, int events)
{
    (void)status;
    (void)events;
    struct metronome *metronome = poll->data;
    uint64_t expiry_count = 0;
    if (read(metronome->fd, &expiry_count, sizeof expiry_count) > 0) {
        metronome->due_us = 0;
        metronome->on_due(metronome->context);
    }
}

bool metronome_open(struct metronome *metronome, uv_loop_t *loop, void (*on_due)(void *context),
                    void *context)
{
    *metronome = (struct metronome){
        .fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), .on_due = on_due, .context = context};
    if (metronome->fd < 0) {
        return false;
    }
    int result = uv_poll_init(loop, &metronome->poll, metronome->fd);
    ASSERT(result == 0);
    metronome->poll.data = metronome;
    uv_poll_start(&metronome->poll, UV_READABLE, on_readable);
    return true;
}

void metronome_set(struct metronome *metronome, uint64_t due_us)
{
    if (due_us != metronome->due_us) {
        metronome->due_us = due_us;
        struct itimerspec when = {.it_value = {(time_t)(due_us / US_PER_SECOND),
                                               (long)(due_us % US_PER_SECOND) * NS_PER_US}};
        int result = timerfd_settime(metronome->fd, TFD_TIMER_ABSTIME, &when, NULL);
        ASSERT(result == 0);
    }
}

static void on_closed(uv_handle_t *poll)
{
    poll->data = NULL;
}

void metronome_close(struct metronome *metronome)
{
    uv_close((uv_handle_t *)&metronome->poll, on_closed);
    while (metronome->poll.data != NULL) {
        uv_run(metronome->poll.loop, UV_RUN_NOWAIT);
    }
    close(metronome->fd);
}
