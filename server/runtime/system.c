/* Thin wrappers over calls that fail only when the process cannot go on. */
#include "server/runtime/system.h"

#include <openssl/rand.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/assert.h"
#include "server/refusal.h"

static uint64_t read_clock_ms(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

uint64_t system_now_ms(void)
{
    return read_clock_ms(CLOCK_BOOTTIME);
}

uint64_t system_wall_ms(void)
{
    return read_clock_ms(CLOCK_REALTIME);
}

void system_fill_random(void *bytes, size_t size)
{
    int outcome = RAND_bytes(bytes, (int)size);
    ASSERT(outcome == 1);
}

uint64_t system_draw_u64(void)
{
    uint64_t value = 0;
    system_fill_random(&value, sizeof value);
    return value;
}

pthread_t system_start_thread(const char *name, void *(*run)(void *argument), void *argument)
{
    pthread_t thread;
    int error = pthread_create(&thread, NULL, run, argument);
    if (error != 0) {
        LOG_ERROR("cannot start a thread: %s; raise the limit on processes, or lower --loops",
                  strerrordesc_np(error));
        _exit(EXIT_CODE_TEMPORARY);
    }
    pthread_setname_np(thread, name);
    return thread;
}

void system_init_loop(uv_loop_t *loop)
{
    int error = uv_loop_init(loop);
    if (error != 0) {
        LOG_ERROR("cannot make an event loop: %s; raise the limit on open files, or lower --loops",
                  uv_strerror(error));
        _exit(EXIT_CODE_TEMPORARY);
    }
}
