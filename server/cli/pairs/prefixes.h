/* Which keys `import` and `export` take, and what they call them. */
#pragma once

#include "base/arena.h"
#include "server/cli/flags.h"

/* A prefix that is NULL is empty. */
struct prefix_options {
    const char *wanted;
    bool strips;
    const char *added;
};

/* Returns whether the key is wanted. The new key may be in `arena`, and may be empty. */
bool prefixes_apply(const struct prefix_options *options, struct slice *key, struct arena *arena);

/* clang-format off */
#define PREFIX_FLAGS(type)                                                         \
    {"prefix", FLAG_TEXT, offsetof(type, prefixes.wanted), "PREFIX",               \
     .help = "Only keys that start with this"},                                    \
    {"strip-prefix", FLAG_SWITCH, offsetof(type, prefixes.strips),                 \
     .help = "Take that prefix off each key"},                                     \
    {"add-prefix", FLAG_TEXT, offsetof(type, prefixes.added), "PREFIX",            \
     .help = "Then put this before each key"}
/* clang-format on */
