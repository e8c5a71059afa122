/* What may stand in place of a word that is being typed, by the table of commands. */
#pragma once

#include "base/arena.h"
#include "base/vector.h"

struct suggestion {
    const char *word;
    const char *help; /* May be empty. */
};

struct suggestions {
    enum { SUGGEST_WORDS, SUGGEST_FILES, SUGGEST_DIRECTORIES } kind;
    VECTOR(struct suggestion) words; /* The caller frees the vector. */
};

/* `words` follow the program's name, and the last is the unfinished one. */
struct suggestions suggestions_find(const char *const *words, size_t count, struct arena *arena);
