/* Second names, in ENTRY_AS_FOUND, for the stores' files while a node starts.
 *
 * RocksDB deletes what a damaged manifest does not list, before anything shows that it is damaged.
 * With these links those files are set aside too. Both calls block, and do what they can: a file
 * system may have no links, or no room. */
#pragma once

void as_found_keep(const char *directory);

/* Call once the stores have passed the checks of a start. */
void as_found_release(const char *directory);
