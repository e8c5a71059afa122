/* Moves all of a damaged node's files into ENTRY_SET_ASIDE/N, which is then a data directory
 * itself, with one more file that gives the cause. Nothing here ever deletes one.
 *
 * The link ENTRY_DAMAGED names that folder. It is made before the first move and stays until the
 * next start has moved what is left, so no start sees a part of the old files. Every call blocks.
 */
#pragma once

#include <stddef.h>

#include "storage/folder.h"

#define SET_ASIDE_CAUSE_FILE_NAME "cause"

/* With this many, a node does not rejoin: its disk is not worth refilling. */
enum { SET_ASIDE_MAX_COPIES = 3 };

/* Other threads may still be at work. False, with errno, unless the link is synced. */
bool set_aside_begin(const char *directory, const char *cause);

/* Does nothing without the link. An I/O error in this call or the next stops the process. */
void set_aside_finish(const char *directory);

struct set_aside {
    size_t count;
    struct path latest; /* If there is any. */
};

struct set_aside set_aside_find(const char *directory);
