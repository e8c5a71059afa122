/* What comes from a pipe is copied to disk as it is checked, so that memory stays flat. */
#include "server/cli/backup/backup_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static size_t read_bytes(struct backup_input *input, uint8_t *bytes, size_t size)
{
    struct backup_file *file = CONTAINER_OF(input, struct backup_file, input);
    size_t count = fread(bytes, 1, size, file->stream);
    if (ferror(file->stream)) {
        file->read_error = errno;
    } else if (file->spool != NULL && fwrite(bytes, 1, count, file->spool) != count) {
        file->spool_error = errno;
        return 0;
    }
    if (!file->outline.is_complete) {
        progress_show_bytes(&file->progress, "verifying", file->decoder.size, file->size);
    }
    return count;
}

static bool fail_to_spool(struct cli *cli, const struct backup_file *file, int error)
{
    return failure_set(&cli->failure, "IO_ERROR",
                       "cannot keep a copy of %s in %s: %s; set TMPDIR to a place with room for it",
                       file->name, file->spool_directory, strerror(error));
}

bool backup_file_check_reads(struct cli *cli, const struct backup_file *file)
{
    if (file->spool_error != 0) {
        return fail_to_spool(cli, file, file->spool_error);
    }
    return file->read_error == 0 || failure_set(&cli->failure, "IO_ERROR", "cannot read %s: %s",
                                                file->name, strerror(file->read_error));
}

static bool open_spool(struct cli *cli, struct backup_file *file)
{
    /* /tmp is often in memory. */
    const char *directory = getenv("TMPDIR");
    file->spool_directory = directory != NULL && directory[0] != '\0' ? directory : "/var/tmp";
    char *path = alloc_format("%s/flotilla-restore-XXXXXX", file->spool_directory);
    int descriptor = mkostemp(path, O_CLOEXEC);
    bool ok = (descriptor >= 0 && unlink(path) == 0 &&
               (file->spool = fdopen(descriptor, "w+b")) != NULL) ||
              fail_to_spool(cli, file, errno);
    if (!ok && descriptor >= 0) {
        close(descriptor);
    }
    free(path);
    return ok;
}

static bool open_file(struct cli *cli, const char *path, bool will_reread, struct backup_file *file)
{
    bool is_standard = strcmp(path, "-") == 0;
    file->name = is_standard ? "standard input" : path;
    file->stream = is_standard ? stdin : fopen(path, "rbe");
    struct stat facts;
    if (file->stream == NULL || fstat(fileno(file->stream), &facts) != 0) {
        return failure_set(&cli->failure, "IO_ERROR", "cannot read %s: %m", file->name);
    }
    if (isatty(fileno(file->stream))) {
        return CLI_FAIL_USAGE(cli, "%s is a terminal; name a file, or pipe a backup in",
                              file->name);
    }
    if (!S_ISREG(facts.st_mode)) {
        return !will_reread || open_spool(cli, file);
    }
    file->start = ftello(file->stream);
    file->size = (uint64_t)MAX(facts.st_size - file->start, 0);
    return true;
}

bool backup_file_verify(struct cli *cli, const char *path, bool will_reread,
                        struct backup_file *file)
{
    *file = (struct backup_file){.input.read = read_bytes, .decoder.input = &file->input};
    if (!open_file(cli, path, will_reread, file)) {
        return false;
    }
    struct status status;
    bool is_sound = backup_verify(&file->decoder, &file->outline, &status);
    progress_clear(&file->progress);
    file->size = file->decoder.size;
    return backup_file_check_reads(cli, file) &&
           (is_sound || failure_set(&cli->failure, reason_get_name(status.reason), "%s: %s",
                                    file->name, status.message));
}

static void close_stream(struct backup_file *file)
{
    if (file->stream != NULL && file->stream != stdin) {
        (void)fclose(file->stream);
    }
}

bool backup_file_rewind(struct cli *cli, struct backup_file *file)
{
    if (file->spool != NULL) {
        close_stream(file);
        file->stream = file->spool;
        file->spool = NULL;
        if (fflush(file->stream) != 0) {
            return fail_to_spool(cli, file, errno);
        }
    }
    return fseeko(file->stream, file->start, SEEK_SET) == 0 ||
           failure_set(&cli->failure, "IO_ERROR", "cannot read %s again: %m", file->name);
}

void backup_file_close(struct backup_file *file)
{
    close_stream(file);
    if (file->spool != NULL) {
        (void)fclose(file->spool);
    }
    backup_decoder_free(&file->decoder);
    backup_outline_free(&file->outline);
}
