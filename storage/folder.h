/* Work on the files of one folder. Every call blocks, and one that returns false has set errno. */
#pragma once

#include <limits.h>

#include "base/slice.h"
#include "base/vector.h"

struct path {
    char text[PATH_MAX];
};

/* One that is too long comes back empty, and so names nothing. */
struct path folder_join(const char *folder, const char *name);

/* True also if that cannot be told. */
bool folder_holds(const char *folder, const char *name);

/* Numbers within the names ascend. "." and ".." are left out. */
struct listing {
    VECTOR(char *) names;
};

/* A missing folder is an empty one. Free the listing either way. */
bool folder_list(const char *folder, struct listing *listing);
void listing_free(struct listing *listing);

/* The highest number that a name starts with, or zero. */
uint64_t listing_find_last_number(const struct listing *listing);

/* Unless it exists. Its name is synced. */
bool folder_make(const char *parent, const char *name);

bool folder_sync(const char *folder);

/* Replaces the file's contents, and syncs it and its name. A failure may leave a part. */
bool folder_write_file(const char *folder, const char *name, struct slice bytes);

/* The same for one line, to which it adds the end. */
bool folder_write_line(const char *folder, const char *name, const char *text);

/* Replaces `text` with as much of the first line as fits, without its end. */
bool folder_read_line(const char *folder, const char *name, char *text, size_t capacity);

/* With all that it holds. It may be missing. */
bool folder_remove(const char *folder);
