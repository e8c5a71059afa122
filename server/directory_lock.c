/* mkdir -p with syncs, and flock. */
#include "server/directory_lock.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"

static bool sync_parent(const char *path)
{
    char *copy = alloc_string(path);
    int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool synced = fd >= 0 && fsync(fd) == 0;
    if (fd >= 0) {
        close(fd);
    }
    free(copy);
    return synced;
}

static bool make_if_missing(const char *path, mode_t mode)
{
    return mkdir(path, mode) == 0 ? sync_parent(path) : errno == EEXIST;
}

static bool make_directories(const char *path)
{
    char *prefix = alloc_string(path);
    bool made = true;
    for (size_t i = 1; made && i + 1 < strlen(path); i++) {
        if (path[i] == '/') {
            prefix[i] = '\0';
            made = make_if_missing(prefix, 0755);
            prefix[i] = '/';
        }
    }
    free(prefix);
    return made && make_if_missing(path, 0700);
}

int directory_lock_take(const char *path, struct refusal *refusal)
{
    if (!make_directories(path)) {
        refuse(refusal,
               errno == ENOSPC || errno == EIO ? EXIT_CODE_STORAGE : EXIT_CODE_CONFIGURATION,
               "cannot make the directory %s: %m", path);
        return -1;
    }
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || access(path, W_OK | X_OK) != 0) {
        refuse(refusal, EXIT_CODE_CONFIGURATION, "cannot use the directory %s: %m", path);
    } else if (flock(fd, LOCK_EX | LOCK_NB) == 0) {
        return fd;
    } else if (errno == EWOULDBLOCK) {
        refuse(refusal, EXIT_CODE_TEMPORARY,
               "the directory %s is in use by another process; stop that, or choose another", path);
    } else {
        refuse(refusal, EXIT_CODE_STORAGE, "cannot lock the directory %s: %m", path);
    }
    if (fd >= 0) {
        close(fd);
    }
    return -1;
}
