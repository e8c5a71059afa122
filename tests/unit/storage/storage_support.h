/* Scratch directories, and child processes that are killed or stop fatally. */
#pragma once

#include "storage/engine.h"

/* cmocka fixtures: the state is the path of an empty directory. */
int scratch_set_up(void **state);
int scratch_tear_down(void **state);

enum { CHILD_KILLED = -1 };

/* Runs `act` in a new process, and returns its exit code or CHILD_KILLED. RocksDB's threads do not
 * survive a fork, so the calling process must never have opened it. */
int run_in_child(void (*act)(const char *directory), const char *directory);

void put_text(struct engine *engine, const char *key, const char *value);
bool holds_key(struct engine *engine, const char *key);

/* Loads the keys `prefix`000 and up, with values of `fill` that are worth a table file together. */
void load_rows(struct engine *engine, char prefix, char fill);
/* Whether those are all there, and are the only keys that start with `prefix`. */
bool holds_loaded_rows(struct engine *engine, char prefix, char fill);
