/* RocksDB adds, renames and deletes files, but rewrites none, so links keep the originals safe. */
#include "storage/rocks_remains.h"

#include <errno.h>
#include <fnmatch.h>
#include <rocksdb/c.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fatal.h"
#include "base/macros.h"
#include "storage/folder.h"
#include "storage/rocks_engine.h"

enum { CACHE_BYTES = 8 * MIB, QUIET_INFO_LOG = 5 };

static void require(bool succeeded, const char *scratch)
{
    if (!succeeded) {
        fatal_stop(FATAL_STORAGE, "cannot prepare %s: %m", scratch);
    }
}

/* Returns the last name that matched, or an empty one. */
static struct path link_files(const char *folder, const char *pattern, const char *scratch,
                              const char *prefix)
{
    struct listing files;
    struct path last = {""};
    require(folder_list(folder, &files) && (mkdir(scratch, 0700) == 0 || errno == EEXIST), scratch);
    VECTOR_FOREACH (name, &files.names) {
        if (fnmatch(pattern, *name, FNM_EXTMATCH) == 0) {
            char *link_name = alloc_format("%s%s", prefix, *name);
            require(symlink(folder_join(folder, *name).text,
                            folder_join(scratch, link_name).text) == 0 ||
                        errno == EEXIST,
                    scratch);
            free(link_name);
            memcpy(last.text, *name, strlen(*name) + 1);
        }
    }
    listing_free(&files);
    return last;
}

static bool link_store(const char *folder, const char *scratch)
{
    link_files(folder, "*.@(sst|blob|log)", scratch, "");
    struct path manifest = link_files(folder, "MANIFEST-*", scratch, "");
    char current[NAME_MAX];
    bool is_named = folder_read_line(folder, "CURRENT", current, sizeof current) &&
                    fnmatch("MANIFEST-*", current, 0) == 0 && folder_holds(scratch, current);
    require(folder_write_line(scratch, "CURRENT", is_named ? current : manifest.text), scratch);
    return manifest.text[0] != '\0';
}

struct engine *rocks_remains_open_log(const char *folder, const char *scratch)
{
    return link_store(folder, scratch) ? rocks_engine_open_log(scratch, ROCKS_REMAINS) : NULL;
}

struct engine *rocks_remains_open_state(const char *folder, const char *scratch)
{
    return link_store(folder, scratch)
               ? rocks_engine_open_state(scratch, ROCKS_REMAINS, CACHE_BYTES)
               : NULL;
}

struct engine *rocks_remains_rebuild_log(const char *folder, const char *other_folder,
                                         const char *scratch)
{
    link_files(folder, "*.sst", scratch, "");
    link_files(other_folder, "*.sst", scratch, "");
    char *error = NULL;
    rocksdb_options_t *options = rocksdb_options_create();
    rocksdb_options_set_info_log_level(options, QUIET_INFO_LOG);
    rocksdb_repair_db(options, scratch, &error);
    rocksdb_options_destroy(options);
    free(error);

    /* A repair would skip the writes to a column that has no table yet. So the columns are made
     * first, and the write-ahead logs are then given numbers above that of any file so far. */
    struct engine *engine = rocks_engine_open_log(scratch, ROCKS_REMAINS);
    if (engine == NULL) {
        return NULL;
    }
    engine->ops->close(engine);
    link_files(folder, "[0-9]*.log", scratch, "9000");
    return rocks_engine_open_log(scratch, ROCKS_REMAINS);
}
