/* Only renames, so it needs next to no room. Files that are not Flotilla's stay where they are. */
#include "server/disk/set_aside.h"

#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fatal.h"
#include "base/logging.h"
#include "base/macros.h"
#include "server/disk/entries.h"
#include "server/peers/identity.h"
#include "storage/spool.h"
#include "storage/stamp.h"
#include "storage/torn_tail.h"
#include "storage/witness.h"

static bool belongs_to_node(const char *name)
{
    static const char *const patterns[] = {
        STAMP_FILE_NAME, STAMP_DRAFT_FILE_NAME, (IDENTITY_FILE_PREFIX "*"), ENTRY_LOG,
        ENTRY_STATE,     WITNESS_FILE_NAME,     SPOOL_FOLDER_NAME,          TORN_TAIL_FOLDER_NAME,
        ENTRY_AS_FOUND,  ENTRY_FAILURE,
    };
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        if (fnmatch(patterns[i], name, 0) == 0) {
            return true;
        }
    }
    return false;
}

static bool move_files(const char *directory, const char *target)
{
    struct listing files;
    bool is_moved = folder_list(directory, &files);
    VECTOR_FOREACH (name, &files.names) {
        is_moved =
            is_moved && (!belongs_to_node(*name) || rename(folder_join(directory, *name).text,
                                                           folder_join(target, *name).text) == 0);
    }
    listing_free(&files);
    return is_moved && folder_sync(target) && folder_sync(directory);
}

/* Makes the folder that the link names, unless it exists. */
static bool prepare_target(const char *directory, struct path *target)
{
    char name[NAME_MAX] = {0};
    if (readlink(folder_join(directory, ENTRY_DAMAGED).text, name, sizeof name - 1) < 0) {
        return false;
    }
    struct path copies = folder_join(directory, ENTRY_SET_ASIDE);
    *target = folder_join(copies.text, basename(name));
    return folder_make(directory, ENTRY_SET_ASIDE) && folder_make(copies.text, basename(name));
}

static bool make_link(const char *directory)
{
    struct listing copies;
    bool is_listed = folder_list(folder_join(directory, ENTRY_SET_ASIDE).text, &copies);
    char *name = alloc_format(ENTRY_SET_ASIDE "/%" PRIu64, listing_find_last_number(&copies) + 1);
    bool is_made = is_listed && symlink(name, folder_join(directory, ENTRY_DAMAGED).text) == 0 &&
                   folder_sync(directory);
    free(name);
    listing_free(&copies);
    return is_made;
}

bool set_aside_begin(const char *directory, const char *cause)
{
    if (!make_link(directory)) {
        return false;
    }
    struct path target;
    if (prepare_target(directory, &target) && move_files(directory, target.text)) {
        (void)folder_write_line(target.text, SET_ASIDE_CAUSE_FILE_NAME, cause);
        LOG_ERROR("this node's data is damaged, and is now set aside in %s", target.text);
    } else {
        LOG_ERROR("this node's data is damaged, and the next start will set it aside: %m");
    }
    return true;
}

void set_aside_finish(const char *directory)
{
    struct path target;
    if (folder_holds(directory, ENTRY_DAMAGED) &&
        !(prepare_target(directory, &target) && move_files(directory, target.text) &&
          unlink(folder_join(directory, ENTRY_DAMAGED).text) == 0 && folder_sync(directory))) {
        fatal_stop(FATAL_STORAGE, "cannot set the damaged data in %s aside: %m", directory);
    }
}

struct set_aside set_aside_find(const char *directory)
{
    struct path folder = folder_join(directory, ENTRY_SET_ASIDE);
    struct listing copies;
    if (!folder_list(folder.text, &copies)) {
        fatal_stop(FATAL_STORAGE, "cannot list %s: %m", folder.text);
    }
    struct set_aside found = {0};
    VECTOR_FOREACH (name, &copies.names) {
        struct path copy = folder_join(folder.text, *name);
        /* A crash, or an operator who took the files back, may have left a folder without data. */
        if (folder_holds(copy.text, STAMP_FILE_NAME) || folder_holds(copy.text, ENTRY_LOG) ||
            folder_holds(copy.text, ENTRY_STATE)) {
            found.count++;
            found.latest = copy;
        }
    }
    listing_free(&copies);
    return found;
}
