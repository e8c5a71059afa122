/* What a node leaves in its directory when it stops for its disk.
 *
 * After an I/O error that is the file ENTRY_FAILURE. That it exists is all that counts, since a
 * full disk may have no room for its text, which is the cause. After damage, the data is set aside.
 */
#pragma once

#include <stdbool.h>

/* The exit code in place of 65 or 74 if that could not be done, or not in time. */
enum { DISK_STOP_UNRECORDED = 73, DISK_STOP_TIMEOUT_S = 10 };

/* From now on fatal_stop() does so first. Copies the path. */
void disk_stops_record_in(const char *directory);

/* Whether the last run left the marker of an I/O error. If so, logs its cause. */
bool disk_stops_find_failure(const char *directory);

/* Call once the stores have been read from the disk itself. */
void disk_stops_clear_failure(const char *directory);
