/* Preloaded into a node, stands between it and fsync, fdatasync and statvfs. The test steers it
 * through a file that both have mapped: see disk.py. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

struct controls {
    _Atomic uint64_t delay_us;
    _Atomic uint64_t hold;
    _Atomic uint64_t fail_next_log_sync;
    _Atomic uint64_t sync_count;
    _Atomic uint64_t held_count;
    _Atomic uint64_t free_bytes;
    _Atomic uint64_t fatal_load_sync;
};

static struct controls *controls;

/* How much of the current write-ahead log a failed sync leaves. */
static _Atomic ino_t log_inode;
static _Atomic off_t log_synced_bytes;

__attribute__((constructor)) static void map_controls(void)
{
    const char *path = getenv("DISK_SHIM_CONTROLS");
    int fd = path != NULL ? open(path, O_RDWR) : -1;
    controls = mmap(NULL, sizeof(*controls), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (controls == MAP_FAILED) {
        abort();
    }
    close(fd);
}

static bool has_name(int fd, const char *pattern)
{
    char link[64];
    char path[PATH_MAX] = {0};
    snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    return readlink(link, path, sizeof(path) - 1) > 0 && fnmatch(pattern, path, 0) == 0;
}

/* Counts all syncs, from the first of a table file that is to be loaded. */
static void die_if_due(int fd)
{
    static _Atomic uint64_t count;
    uint64_t fatal = controls->fatal_load_sync;
    if (fatal != 0 && (count > 0 || has_name(fd, "*/state/load-*")) && ++count == fatal) {
        raise(SIGKILL);
    }
}

static int sync_file(long system_call, int fd)
{
    die_if_due(fd);
    /* RocksDB names its write-ahead logs NUMBER.log, and only the shared log writes to one. */
    struct stat file;
    if (has_name(fd, "*.log") && fstat(fd, &file) == 0) {
        if (atomic_exchange(&controls->fail_next_log_sync, 0)) {
            if (ftruncate(fd, file.st_ino == log_inode ? log_synced_bytes : 0) != 0) {
                abort();
            }
            errno = EIO;
            return -1;
        }
        log_inode = file.st_ino;
        log_synced_bytes = file.st_size;
    }

    if (controls->hold) {
        controls->held_count++;
        while (controls->hold) {
            usleep(1000);
        }
        controls->held_count--;
    }
    if (controls->delay_us > 0) {
        usleep((useconds_t)controls->delay_us);
    }
    int result = (int)syscall(system_call, fd);
    controls->sync_count++;
    return result;
}

int statvfs(const char *file, struct statvfs *buf)
{
    int (*real)(const char *, struct statvfs *) = dlsym(RTLD_NEXT, "statvfs");
    int result = real(file, buf);
    uint64_t free_bytes = controls->free_bytes;
    if (result == 0 && free_bytes != 0) {
        buf->f_bavail = free_bytes / buf->f_frsize;
    }
    return result;
}

int fsync(int fd)
{
    return sync_file(SYS_fsync, fd);
}

int fdatasync(int fildes)
{
    return sync_file(SYS_fdatasync, fildes);
}
