/* The file is made exclusively, so no check can race with another writer. */
#include "server/cli/new_file.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

bool new_file_write(struct cli *cli, const char *path, mode_t mode, struct slice text)
{
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (file < 0 && errno == EEXIST) {
        return failure_set(&cli->failure, "ALREADY_EXISTS",
                           "%s exists, and a cluster may depend on it; name another file", path);
    }
    if (file < 0) {
        return failure_set(&cli->failure, "IO_ERROR", "cannot make %s: %s", path, strerror(errno));
    }
    bool ok =
        dprintf(file, "%.*s", (int)text.size, (const char *)text.data) > 0 && fsync(file) == 0;
    if (!ok) {
        failure_set(&cli->failure, "IO_ERROR", "cannot write %s: %s", path, strerror(errno));
        unlink(path);
    }
    close(file);
    return ok;
}
