/* Reads the YAML file of --config: one mapping from keys to values, all taken as text. */
#pragma once

#include "base/arena.h"
#include "server/refusal.h"

enum { CONFIG_FILE_MAX_BYTES = 128 * 1024 };

struct config_entry {
    const char *key;
    /* NULL if empty or null. A list is joined as "a,b", and a mapping as "a=1,b=2". */
    const char *value;
    bool is_collection;
    size_t line;
};

struct config_file {
    struct config_entry *entries;
    size_t count;
};

/* What `file` points to is in `arena`. */
bool config_file_load(const char *path, struct arena *arena, struct config_file *file,
                      struct refusal *refusal);
