/* Finds the word that someone meant to type. */
#pragma once

#include <stddef.h>

/* Set `typed`, offer each known word, then read `best`: NULL if none was close. */
struct spelling {
    const char *typed;
    const char *best;
    size_t best_distance;
};

void spelling_offer(struct spelling *spelling, const char *word);
