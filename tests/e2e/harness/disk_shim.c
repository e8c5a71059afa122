/* Preloaded into a node, stands between it and its disk. The test steers it through a file that
 * both have mapped: see disk.py. */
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
    /* What a failed sync has left in the page cache only. */
    _Atomic uint64_t cached_inode;
    _Atomic uint64_t cached_from;
    _Atomic uint64_t failing_call;
    char failing_pattern[64];
};

enum { LOSE_AT_ONCE = 1, LOSE_WITH_CACHE };
enum { CALL_SYNC = 1, CALL_WRITE, CALL_READ };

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

static bool must_fail(uint64_t call, int fd)
{
    if (controls == NULL || controls->failing_call != call ||
        !has_name(fd, controls->failing_pattern)) {
        return false;
    }
    errno = EIO;
    return true;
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
    if (must_fail(CALL_SYNC, fd)) {
        return -1;
    }
    /* RocksDB names its write-ahead logs NUMBER.log, and only the shared log writes to one. */
    struct stat file;
    if (has_name(fd, "*.log") && fstat(fd, &file) == 0) {
        uint64_t failure = atomic_exchange(&controls->fail_next_log_sync, 0);
        if (failure != 0) {
            off_t kept_bytes = file.st_ino == log_inode ? log_synced_bytes : 0;
            if (failure == LOSE_WITH_CACHE) {
                controls->cached_inode = file.st_ino;
                controls->cached_from = (uint64_t)(kept_bytes + file.st_size) / 2;
            } else if (ftruncate(fd, kept_bytes) != 0) {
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

/* The disk has only the first half of the write whose sync failed, and zeros for the rest. */
int posix_fadvise(int fd, off_t offset, off_t len, int advise)
{
    struct stat file;
    if (advise == POSIX_FADV_DONTNEED && fstat(fd, &file) == 0 &&
        file.st_ino == controls->cached_inode) {
        char link[64];
        snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
        controls->cached_inode = 0;
        if (truncate(link, (off_t)controls->cached_from) != 0 ||
            truncate(link, file.st_size) != 0) {
            abort();
        }
    }
    return syscall(SYS_fadvise64, fd, offset, len, advise) == 0 ? 0 : errno;
}

/* The sanitizers must see these calls too. */
#define NEXT(function)                              \
    ({                                              \
        static void *_Atomic next;                  \
        if (next == NULL) {                         \
            next = dlsym(RTLD_NEXT, #function);     \
        }                                           \
        (__typeof__(function) *)atomic_load(&next); \
    })

ssize_t write(int fd, const void *buf, size_t n)
{
    return must_fail(CALL_WRITE, fd) ? -1 : NEXT(write)(fd, buf, n);
}

ssize_t pwrite(int fd, const void *buf, size_t n, off_t offset)
{
    return must_fail(CALL_WRITE, fd) ? -1 : NEXT(pwrite)(fd, buf, n, offset);
}

ssize_t pread(int fd, void *buf, size_t nbytes, off_t offset)
{
    return must_fail(CALL_READ, fd) ? -1 : NEXT(pread)(fd, buf, nbytes, offset);
}

int fsync(int fd)
{
    return sync_file(SYS_fsync, fd);
}

int fdatasync(int fildes)
{
    return sync_file(SYS_fdatasync, fildes);
}
