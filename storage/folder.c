/* Thin covers for the system's calls. */
#include "storage/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/macros.h"

enum { MAX_OPEN_FOLDERS = 4 };

struct path folder_join(const char *folder, const char *name)
{
    struct path path;
    if (snprintf(path.text, sizeof path.text, "%s/%s", folder, name) >= PATH_MAX) {
        path.text[0] = '\0';
    }
    return path;
}

bool folder_holds(const char *folder, const char *name)
{
    struct stat facts;
    return lstat(folder_join(folder, name).text, &facts) == 0 ||
           (errno != ENOENT && errno != ENOTDIR);
}

bool folder_list(const char *folder, struct listing *listing)
{
    *listing = (struct listing){0};
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, versionsort);
    if (count < 0) {
        return errno == ENOENT;
    }
    for (int i = 0; i < count; i++) {
        if (strcmp(entries[i]->d_name, ".") != 0 && strcmp(entries[i]->d_name, "..") != 0) {
            VECTOR_PUSH(&listing->names, alloc_string(entries[i]->d_name));
        }
        free(entries[i]);
    }
    free((void *)entries);
    return true;
}

void listing_free(struct listing *listing)
{
    VECTOR_FOREACH (name, &listing->names) {
        free(*name);
    }
    VECTOR_FREE(&listing->names);
}

uint64_t listing_find_last_number(const struct listing *listing)
{
    uint64_t last = 0;
    VECTOR_FOREACH (name, &listing->names) {
        uint64_t number = strtoull(*name, NULL, 10);
        last = MAX(last, number);
    }
    return last;
}

static bool close_after(int fd, bool succeeded)
{
    int cause = errno;
    if (fd >= 0) {
        close(fd);
    }
    errno = cause;
    return succeeded;
}

bool folder_sync(const char *folder)
{
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return close_after(fd, fd >= 0 && fsync(fd) == 0);
}

bool folder_make(const char *parent, const char *name)
{
    return (mkdir(folder_join(parent, name).text, 0700) == 0 || errno == EEXIST) &&
           folder_sync(parent);
}

bool folder_write_file(const char *folder, const char *name, struct slice bytes)
{
    int fd = open(folder_join(folder, name).text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    ssize_t count = 0;
    while (fd >= 0 && bytes.size > 0 && (count = write(fd, bytes.data, bytes.size)) > 0) {
        bytes = slice_skip(bytes, (size_t)count);
    }
    return close_after(fd, fd >= 0 && bytes.size == 0 && fsync(fd) == 0) && folder_sync(folder);
}

bool folder_write_line(const char *folder, const char *name, const char *text)
{
    char *line = alloc_format("%s\n", text);
    bool is_written = folder_write_file(folder, name, slice_from_text(line));
    free(line);
    return is_written;
}

bool folder_read_line(const char *folder, const char *name, char *text, size_t capacity)
{
    int fd = open(folder_join(folder, name).text, O_RDONLY | O_CLOEXEC);
    ssize_t count = fd >= 0 ? read(fd, text, capacity - 1) : -1;
    text[MAX(count, 0)] = '\0';
    text[strcspn(text, "\n")] = '\0';
    return close_after(fd, count >= 0);
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place)
{
    (void)facts;
    (void)kind;
    (void)place;
    return remove(path);
}

bool folder_remove(const char *folder)
{
    return nftw(folder, remove_entry, MAX_OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS) == 0 ||
           errno == ENOENT;
}
