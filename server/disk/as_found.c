/* The links are not synced: they need only outlast this process's own checks. */
#include "server/disk/as_found.h"

#include <sys/stat.h>
#include <unistd.h>

#include "server/disk/entries.h"
#include "storage/folder.h"

static void link_store(const char *directory, const char *store_name)
{
    struct path from = folder_join(directory, store_name);
    struct path to = folder_join(folder_join(directory, ENTRY_AS_FOUND).text, store_name);
    struct listing files;
    if (folder_list(from.text, &files) && mkdir(to.text, 0700) == 0) {
        VECTOR_FOREACH (name, &files.names) {
            (void)!link(folder_join(from.text, *name).text, folder_join(to.text, *name).text);
        }
    }
    listing_free(&files);
}

void as_found_keep(const char *directory)
{
    as_found_release(directory);
    (void)mkdir(folder_join(directory, ENTRY_AS_FOUND).text, 0700);
    link_store(directory, ENTRY_LOG);
    link_store(directory, ENTRY_STATE);
}

void as_found_release(const char *directory)
{
    (void)folder_remove(folder_join(directory, ENTRY_AS_FOUND).text);
}
