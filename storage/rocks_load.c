/* A file is written under a name of ours. RocksDB links it under its own, and then removes ours. */
#include "storage/rocks_load.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fatal.h"
#include "base/prefetch.h"

#define FILE_PREFIX "load-"

enum { PREFETCHED_CHANGES = 4 }; /* Sorted changes lie all over the memory. */

static _Thread_local bool is_writing;

/* RocksDB's writer drops each MiB of its file from the page cache, and the C API cannot tell it not
 * to. The rows will soon be read, so we only send them on to the disk. See CMakeLists.txt. */
int rocks_advise(int file, off_t offset, off_t size, int advice) __asm__("__wrap_posix_fadvise");
int system_advise(int file, off_t offset, off_t size, int advice) __asm__("__real_posix_fadvise");

int rocks_advise(int file, off_t offset, off_t size, int advice)
{
    if (is_writing && advice == POSIX_FADV_DONTNEED) {
        /* Without waiting, so that it leaves any error for the sync to report. */
        (void)sync_file_range(file, offset, size, SYNC_FILE_RANGE_WRITE);
        return 0;
    }
    return system_advise(file, offset, size, advice);
}

static char *make_path(const char *folder, size_t number)
{
    return alloc_format("%s/" FILE_PREFIX "%zu", folder, number);
}

char *rocks_load_write(const char *folder, size_t number, const rocksdb_options_t *options,
                       const struct engine_change *changes, size_t count)
{
    char *error = NULL;
    char *path = make_path(folder, number);
    rocksdb_envoptions_t *file_options = rocksdb_envoptions_create();
    rocksdb_sstfilewriter_t *writer = rocksdb_sstfilewriter_create(file_options, options);
    is_writing = true;
    rocksdb_sstfilewriter_open(writer, path, &error);
    for (size_t i = 0; i < count && error == NULL; i++) {
        if (i + PREFETCHED_CHANGES < count) {
            prefetch(changes[i + PREFETCHED_CHANGES].key);
            prefetch(changes[i + PREFETCHED_CHANGES].value);
        }
        struct slice key = changes[i].key;
        struct slice value = changes[i].value;
        if (changes[i].kind == ENGINE_PUT) {
            rocksdb_sstfilewriter_put(writer, (const char *)key.data, key.size,
                                      (const char *)value.data, value.size, &error);
        } else {
            rocksdb_sstfilewriter_delete(writer, (const char *)key.data, key.size, &error);
        }
    }
    if (error == NULL) {
        rocksdb_sstfilewriter_finish(writer, &error);
    }
    is_writing = false;
    rocksdb_sstfilewriter_destroy(writer);
    rocksdb_envoptions_destroy(file_options);
    free(path);
    return error;
}

char *rocks_load_ingest(const char *folder, size_t number, rocksdb_t *db)
{
    char *error = NULL;
    char *path = make_path(folder, number);
    rocksdb_ingestexternalfileoptions_t *options = rocksdb_ingestexternalfileoptions_create();
    rocksdb_ingestexternalfileoptions_set_move_files(options, true);
    rocksdb_ingest_external_file(db, (const char *const[]){path}, 1, options, &error);
    rocksdb_ingestexternalfileoptions_destroy(options);
    free(path);
    return error;
}

/* What a crash leaves may be a second name of a live file, so it must not be written again. */
void rocks_load_remove_leftovers(const char *folder)
{
    /* ThreadSanitizer would take opendir()'s descriptor for the socket that last had its number. */
    int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *files = descriptor < 0 ? NULL : fdopendir(descriptor);
    if (files == NULL) {
        fatal_stop(FATAL_STORAGE, "cannot list %s: %m", folder);
    }
    for (const struct dirent *file = readdir(files); file != NULL; file = readdir(files)) {
        if (strncmp(file->d_name, FILE_PREFIX, strlen(FILE_PREFIX)) == 0 &&
            unlinkat(dirfd(files), file->d_name, 0) != 0) {
            fatal_stop(FATAL_STORAGE, "cannot remove %s/%s: %m", folder, file->d_name);
        }
    }
    closedir(files);
}
