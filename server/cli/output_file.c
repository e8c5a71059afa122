/* A command that is killed leaves its draft, PATH.partial-XXXXXX. */
#include "server/cli/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/cli/output.h"

static bool fail_to_write(struct cli *cli, const char *path)
{
    return errno == EEXIST
               ? failure_set(&cli->failure, "ALREADY_EXISTS",
                             "%s exists; name another file, or replace it with --force", path)
               : failure_set(&cli->failure, "IO_ERROR", "cannot write %s: %m", path);
}

static bool open_draft(struct cli *cli, struct output_file *file)
{
    /* So that a link's target is replaced, and not the link. */
    char *target = realpath(file->path, NULL);
    if (target != NULL) {
        file->path = arena_string(&cli->arena, target);
        free(target);
    }
    char *pattern = alloc_format("%s.partial-XXXXXX", file->path);
    int descriptor = mkostemp(pattern, O_CLOEXEC);
    bool ok = descriptor >= 0 && (file->stream = fdopen(descriptor, "wb")) != NULL;
    if (ok) {
        file->draft_path = arena_string(&cli->arena, pattern);
    } else {
        fail_to_write(cli, file->path);
    }
    if (!ok && descriptor >= 0) {
        close(descriptor);
        unlink(pattern);
    }
    free(pattern);
    return ok;
}

bool output_file_open(struct cli *cli, const char *path, bool replaces, struct output_file *file)
{
    *file = (struct output_file){.stream = stdout, .path = path, .replaces = replaces};
    if (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0) {
        return true;
    }
    struct stat facts;
    bool exists = stat(path, &facts) == 0;
    if (exists && !S_ISREG(facts.st_mode)) {
        file->stream = fopen(path, "wbe");
        return file->stream != NULL || fail_to_write(cli, path);
    }
    if (exists && !replaces) {
        errno = EEXIST;
        return fail_to_write(cli, path);
    }
    return open_draft(cli, file);
}

bool output_file_is_regular(const struct output_file *file)
{
    struct stat facts;
    return fstat(fileno(file->stream), &facts) == 0 && S_ISREG(facts.st_mode);
}

bool output_file_flush(struct cli *cli, const struct output_file *file)
{
    if (file->stream == stdout) {
        return output_flush(cli);
    }
    return (fflush(file->stream) == 0 && !ferror(file->stream)) || fail_to_write(cli, file->path);
}

static bool rename_draft(const struct output_file *file)
{
    unsigned flags = file->replaces ? 0 : RENAME_NOREPLACE;
    /* Network file systems refuse the flag. */
    return renameat2(AT_FDCWD, file->draft_path, AT_FDCWD, file->path, flags) == 0 ||
           (errno == EINVAL && rename(file->draft_path, file->path) == 0);
}

static bool put_in_place(struct cli *cli, const struct output_file *file)
{
    int directory =
        open(dirname(arena_string(&cli->arena, file->path)), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool ok = (directory >= 0 && fsync(fileno(file->stream)) == 0 && rename_draft(file) &&
               fsync(directory) == 0) ||
              fail_to_write(cli, file->path);
    if (directory >= 0) {
        close(directory);
    }
    return ok;
}

bool output_file_close(struct cli *cli, struct output_file *file, bool is_whole)
{
    bool is_draft = file->draft_path != NULL;
    bool ok = is_whole && output_file_flush(cli, file) && (!is_draft || put_in_place(cli, file));
    if (!ok && is_draft) {
        unlink(file->draft_path);
    }
    if (file->stream != stdout) {
        (void)fclose(file->stream);
    }
    return ok;
}
