/* A file is written under another name, synced, and renamed. */
#include "server/peers/key_file.h"

#include <fcntl.h>
#include <libgen.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"

bool key_file_read(const char *path, struct buffer *text, struct refusal *refusal)
{
    FILE *file = fopen(path, "rbe");
    if (file == NULL) {
        return refuse(refusal, EXIT_CODE_CONFIGURATION, "cannot open %s: %m", path);
    }
    uint8_t *bytes = alloc_bytes(KEY_FILE_MAX_BYTES + 1);
    size_t size = fread(bytes, 1, KEY_FILE_MAX_BYTES + 1, file);
    bool is_read = false;
    if (ferror(file)) {
        refuse(refusal, EXIT_CODE_CONFIGURATION, "cannot read %s: %m", path);
    } else if (size > KEY_FILE_MAX_BYTES) {
        refuse(refusal, EXIT_CODE_CONFIGURATION, "%s is longer than %d bytes", path,
               KEY_FILE_MAX_BYTES);
    } else {
        bytes[size] = '\n';
        struct slice lines = slice_make(bytes, size > 0 ? size + 1 : 0);
        struct slice mark = slice_from_text("\xef\xbb\xbf");
        buffer_append(text, slice_skip(lines, slice_starts_with(lines, mark) ? mark.size : 0));
        is_read = true;
    }
    OPENSSL_cleanse(bytes, size);
    free(bytes);
    (void)fclose(file);
    return is_read;
}

static bool write_all(int fd, struct slice bytes)
{
    while (bytes.size > 0) {
        ssize_t count = write(fd, bytes.data, bytes.size);
        if (count <= 0) {
            return false;
        }
        bytes = slice_skip(bytes, (size_t)count);
    }
    return true;
}

bool key_file_write(const char *path, struct slice text, struct refusal *refusal)
{
    char *path_copy = alloc_string(path);
    const char *directory = dirname(path_copy);
    char *draft = alloc_format("%s.new", path);
    (void)unlink(draft);
    int directory_fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int fd = directory_fd >= 0 ? open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600) : -1;
    bool is_written = fd >= 0 && write_all(fd, text) && fsync(fd) == 0 && rename(draft, path) == 0;
    if (!is_written) {
        refuse(refusal, EXIT_CODE_STORAGE, "cannot write %s: %m", path);
    } else if (fsync(directory_fd) != 0) {
        /* Nobody can tell now which of the two files a restart would find. */
        fatal_stop(FATAL_STORAGE, "cannot sync %s: %m", directory);
    }
    if (fd >= 0) {
        close(fd);
    }
    if (directory_fd >= 0) {
        close(directory_fd);
    }
    free(draft);
    free(path_copy);
    return is_written;
}

void key_file_forget(struct buffer *text)
{
    if (text->size > 0) {
        OPENSSL_cleanse(text->data, text->size);
    }
    buffer_free(text);
}
