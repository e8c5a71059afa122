/* What a power cut, or a failed write, leaves at the end of the files that RocksDB appends to.
 *
 * RocksDB either refuses such a tail, or drops all that follows any damage and cannot say how much.
 * Each write is synced before the next begins, so a bad write with a later one behind it was not
 * torn, but damaged. A bad last write may be either: it is for the witnesses to tell. */
#pragma once

#include <stdbool.h>

#define TORN_TAIL_FOLDER_NAME "torn-tails"

enum { TORN_TAIL_MAX_COPIES = 16 };

/* Moves a bad last write of the closed store `directory`/`store_name` into a file of
 * TORN_TAIL_FOLDER_NAME in `directory`, which keeps the latest. Blocks. Any other damage to the
 * write-ahead logs or the manifest stops the process, as does an I/O error. */
void torn_tail_drop(const char *directory, const char *store_name);

/* The same, but changes nothing, and returns whether there is such a write. */
bool torn_tail_find(const char *directory, const char *store_name);
