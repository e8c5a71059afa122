/* Hands RocksDB sorted rows as a finished table file, which goes straight to the lowest level that
 * has room between its files. Only rocks_engine.c includes this. */
#pragma once

#include <rocksdb/c.h>

#include "storage/engine.h"

/* These two return NULL, or RocksDB's error. `number` is used once while the store is open. */
char *rocks_load_write(const char *folder, size_t number, const rocksdb_options_t *options,
                       const struct engine_change *changes, size_t count);
/* The rows are durable when it returns. */
char *rocks_load_ingest(const char *folder, size_t number, rocksdb_t *db);

/* Once the store is open, and before any load. A failure stops the process. */
void rocks_load_remove_leftovers(const char *folder);
