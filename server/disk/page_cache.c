/* The kernel drops only clean pages, so each file is synced first. */
#include "server/disk/page_cache.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <unistd.h>

#include "base/fatal.h"
#include "base/macros.h"
#include "server/disk/entries.h"
#include "storage/folder.h"
#include "storage/spool.h"
#include "storage/witness.h"

static void drop_file(const char *folder, const char *name)
{
    struct path path = folder_join(folder, name);
    int fd = open(path.text, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT) {
        return;
    }
    if (fd < 0 || fdatasync(fd) != 0 ||
        (errno = posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED)) != 0) {
        fatal_stop(FATAL_STORAGE, "cannot sync %s: %m", path.text);
    }
    close(fd);
}

void page_cache_drop(const char *directory, bool after_failure)
{
    static const char *const folders[] = {ENTRY_LOG, ENTRY_STATE, SPOOL_FOLDER_NAME};
    const char *wanted = after_failure ? "@(*.log|MANIFEST-*|CURRENT|*.in|*.sst|*.blob)"
                                       : "@(*.log|MANIFEST-*|CURRENT|*.in)";
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        struct path folder = folder_join(directory, folders[i]);
        struct listing files;
        if (!folder_list(folder.text, &files)) {
            fatal_stop(FATAL_STORAGE, "cannot list %s: %m", folder.text);
        }
        VECTOR_FOREACH (name, &files.names) {
            if (fnmatch(wanted, *name, FNM_EXTMATCH) == 0) {
                drop_file(folder.text, *name);
            }
        }
        listing_free(&files);
    }
    drop_file(directory, WITNESS_FILE_NAME);
}
