/* Calls statvfs() between naps that a stop cuts short. */
#include "server/runtime/disk_gauge.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/statvfs.h>

#include "base/alloc.h"
#include "base/fatal.h"
#include "server/runtime/system.h"

#define INTERVAL_NS UINT64_C(1000000000)

struct disk_gauge {
    const char *directory;
    _Atomic uint64_t free_bytes;
    pthread_t thread;

    uv_mutex_t lock;
    uv_cond_t changed;
    bool stopping;
};

static void measure(struct disk_gauge *gauge)
{
    struct statvfs disk;
    if (statvfs(gauge->directory, &disk) != 0) {
        fatal_stop(FATAL_STORAGE, "cannot measure the free space in %s: %m", gauge->directory);
    }
    /* Some file systems report no size at all, which is not the same as being full. */
    atomic_store(&gauge->free_bytes,
                 disk.f_blocks > 0 ? disk.f_bavail * disk.f_frsize : UINT64_MAX);
}

/* False once the gauge is to stop. */
static bool nap(struct disk_gauge *gauge)
{
    uv_mutex_lock(&gauge->lock);
    bool timed_out = false;
    while (!gauge->stopping && !timed_out) {
        timed_out = uv_cond_timedwait(&gauge->changed, &gauge->lock, INTERVAL_NS) != 0;
    }
    uv_mutex_unlock(&gauge->lock);
    return timed_out;
}

static void *keep_measuring(void *argument)
{
    while (nap(argument)) {
        measure(argument);
    }
    return NULL;
}

struct disk_gauge *disk_gauge_start(const char *directory)
{
    struct disk_gauge *gauge = ALLOC(struct disk_gauge);
    gauge->directory = directory;
    uv_mutex_init(&gauge->lock);
    uv_cond_init(&gauge->changed);
    measure(gauge);
    gauge->thread = system_start_thread("disk-gauge", keep_measuring, gauge);
    return gauge;
}

void disk_gauge_stop(struct disk_gauge *gauge)
{
    uv_mutex_lock(&gauge->lock);
    gauge->stopping = true;
    uv_cond_signal(&gauge->changed);
    uv_mutex_unlock(&gauge->lock);
    pthread_join(gauge->thread, NULL);

    uv_cond_destroy(&gauge->changed);
    uv_mutex_destroy(&gauge->lock);
    free(gauge);
}

uint64_t disk_gauge_get_free_bytes(const struct disk_gauge *gauge)
{
    return atomic_load(&gauge->free_bytes);
}
