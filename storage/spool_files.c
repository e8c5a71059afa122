/* Each spool is a file named GROUP-TAG.in or GROUP-TAG.out, which is open only during a call. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fatal.h"
#include "base/macros.h"
#include "storage/spool.h"

enum { EAGER_WRITE_BYTES = 4 * MIB };

struct spool_files {
    struct spool_store store;
    char *path;
    int folder;
};

struct file_name {
    char text[48];
};

static struct spool_files *get_files(struct spool_store *store)
{
    return CONTAINER_OF(store, struct spool_files, store);
}

static struct file_name make_name(struct spool_id id)
{
    struct file_name name;
    (void)snprintf(name.text, sizeof name.text, "%" PRIu64 "-%016" PRIx64 ".%s", id.group_id,
                   id.tag, id.incoming ? "in" : "out");
    return name;
}

static bool parse_name(const char *text, struct spool_id *id)
{
    char *rest = NULL;
    id->group_id = strtoull(text, &rest, 10);
    if (*rest != '-') {
        return false;
    }
    id->tag = strtoull(rest + 1, &rest, 16);
    id->incoming = strcmp(rest, ".in") == 0;
    struct file_name name = make_name(*id);
    return strcmp(text, name.text) == 0;
}

static _Noreturn void stop(const struct spool_files *files, const char *action)
{
    fatal_stop(FATAL_STORAGE, "cannot %s %s: %s", action, files->path, strerror(errno));
}

static void stop_unless_full(const struct spool_files *files, const char *action)
{
    if (errno != ENOSPC && errno != EDQUOT && errno != EFBIG) {
        stop(files, action);
    }
}

/* Below zero if the spool is missing, or if there is no room to create it. */
static int open_file(const struct spool_files *files, struct spool_id id, int flags)
{
    struct file_name name = make_name(id);
    /* ThreadSanitizer misses openat(), and then takes the number for its last owner's. */
    char *path = alloc_format("%s/%s", files->path, name.text);
    int file = open(path, flags | O_CLOEXEC, 0600);
    if (file < 0 && errno != ENOENT) {
        stop_unless_full(files, "open a file in");
    }
    free(path);
    return file;
}

static bool append(struct spool_store *store, struct spool_id id, struct slice bytes)
{
    struct spool_files *files = get_files(store);
    int file = open_file(files, id, O_WRONLY | O_CREAT | O_APPEND);
    if (file < 0) {
        return false;
    }
    while (bytes.size > 0) {
        ssize_t written = write(file, bytes.data, bytes.size);
        if (written >= 0) {
            bytes = slice_skip(bytes, (size_t)written);
        } else if (errno != EINTR) {
            stop_unless_full(files, "write to a file in");
            break;
        }
    }
    /* Written back all at once, a gigabyte would hold up the syncs of the log. */
    if (lseek(file, 0, SEEK_CUR) > EAGER_WRITE_BYTES) {
        (void)sync_file_range(file, 0, 0, SYNC_FILE_RANGE_WRITE);
    }
    close(file);
    return bytes.size == 0;
}

static bool sync_spool(struct spool_store *store, struct spool_id id)
{
    struct spool_files *files = get_files(store);
    int file = open_file(files, id, O_WRONLY | O_CREAT);
    if (file < 0) {
        return false;
    }
    bool synced = fdatasync(file) == 0 && fsync(files->folder) == 0;
    if (!synced) {
        stop_unless_full(files, "sync a file in");
    }
    close(file);
    return synced;
}

static void read_spool(struct spool_store *store, struct spool_id id, uint64_t offset, size_t size,
                       struct buffer *bytes)
{
    struct spool_files *files = get_files(store);
    buffer_clear(bytes);
    int file = open_file(files, id, O_RDONLY);
    if (file < 0) {
        return;
    }
    buffer_reserve(bytes, size);
    while (bytes->size < size) {
        ssize_t count = pread(file, bytes->data + bytes->size, size - bytes->size,
                              (off_t)(offset + bytes->size));
        if (count > 0) {
            bytes->size += (size_t)count;
        } else if (count == 0) {
            break;
        } else if (errno != EINTR) {
            stop(files, "read a file in");
        }
    }
    close(file);
}

static void truncate_spool(struct spool_store *store, struct spool_id id, uint64_t size)
{
    struct spool_files *files = get_files(store);
    int file = open_file(files, id, O_WRONLY);
    if (file < 0) {
        return;
    }
    if (ftruncate(file, (off_t)size) != 0) {
        stop(files, "shorten a file in");
    }
    close(file);
}

static void remove_spool(struct spool_store *store, struct spool_id id)
{
    struct spool_files *files = get_files(store);
    struct file_name name = make_name(id);
    if (unlinkat(files->folder, name.text, 0) != 0 && errno != ENOENT) {
        stop(files, "delete a file in");
    }
}

static void list(struct spool_store *store, spool_visitor *visit, void *context)
{
    struct spool_files *files = get_files(store);
    struct dirent **entries = NULL;
    int count = scandir(files->path, &entries, NULL, alphasort);
    if (count < 0) {
        stop(files, "list");
    }
    for (int i = 0; i < count; i++) {
        struct spool_id id;
        if (parse_name(entries[i]->d_name, &id)) {
            visit(context, id);
        }
        free(entries[i]);
    }
    free((void *)entries);
}

static void close_store(struct spool_store *store)
{
    struct spool_files *files = get_files(store);
    close(files->folder);
    free(files->path);
    free(files);
}

static const struct spool_ops file_ops = {
    .append = append,
    .sync = sync_spool,
    .read = read_spool,
    .truncate = truncate_spool,
    .remove = remove_spool,
    .list = list,
    .close = close_store,
};

struct spool_store *spool_files_open(const char *directory)
{
    struct spool_files *files = ALLOC(struct spool_files);
    files->store.ops = &file_ops;
    files->path = alloc_format("%s/" SPOOL_FOLDER_NAME, directory);
    int parent = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (parent < 0 || (mkdirat(parent, SPOOL_FOLDER_NAME, 0700) != 0 && errno != EEXIST) ||
        fsync(parent) != 0) {
        stop(files, "create");
    }
    close(parent);
    files->folder = open(files->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (files->folder < 0) {
        stop(files, "open");
    }
    return &files->store;
}
