/* A setting that holds one item for each of several nodes. */
#pragma once

#include "base/arena.h"
#include "server/refusal.h"

struct word_list {
    char **words;
    size_t count; /* From 1 to LIMIT_NODES. */
};

/* Cuts a copy of `text`, in `arena`, at commas and white space. `form` shows what one item is. */
bool word_list_split(const char *text, const char *form, struct arena *arena,
                     struct word_list *list, struct refusal *refusal);
