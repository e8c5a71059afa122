/* Ranks words by edit distance, where swapping two neighbours is one edit. */
#include "server/text/spelling.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/macros.h"

enum { MAX_WORD_BYTES = 48, LETTERS_PER_EDIT = 3, MIN_PREFIX_BYTES = 3 };

static size_t count_edits(const char *a, size_t a_size, const char *b, size_t b_size)
{
    size_t edits[MAX_WORD_BYTES + 1][MAX_WORD_BYTES + 1];
    for (size_t i = 0; i <= a_size; i++) {
        for (size_t j = 0; j <= b_size; j++) {
            if (i == 0 || j == 0) {
                edits[i][j] = i + j;
                continue;
            }
            size_t least = MIN(edits[i - 1][j], edits[i][j - 1]) + 1;
            least = MIN(least, edits[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
                least = MIN(least, edits[i - 2][j - 2] + 1);
            }
            edits[i][j] = least;
        }
    }
    return edits[a_size][b_size];
}

void spelling_offer(struct spelling *spelling, const char *word)
{
    size_t typed_size = strlen(spelling->typed);
    size_t word_size = strlen(word);
    if (typed_size > MAX_WORD_BYTES || word_size > MAX_WORD_BYTES) {
        return;
    }
    size_t distance = count_edits(spelling->typed, typed_size, word, word_size);
    size_t shared = MIN(typed_size, word_size);
    bool is_close = distance <= MAX(typed_size, word_size) / LETTERS_PER_EDIT ||
                    (shared >= MIN_PREFIX_BYTES && strncmp(spelling->typed, word, shared) == 0);
    if (is_close && (spelling->best == NULL || distance < spelling->best_distance)) {
        spelling->best = word;
        spelling->best_distance = distance;
    }
}
