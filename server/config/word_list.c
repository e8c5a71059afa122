/* Splits and counts. */
#include "server/config/word_list.h"

#include "groups/common/limits.h"

#define SEPARATORS ", \t\r\n"

bool word_list_split(const char *text, const char *form, struct arena *arena,
                     struct word_list *list, struct refusal *refusal)
{
    *list = (struct word_list){.words = ARENA_ARRAY(arena, char *, LIMIT_NODES)};
    char *rest = NULL;
    for (char *word = strtok_r(arena_string(arena, text), SEPARATORS, &rest); word != NULL;
         word = strtok_r(NULL, SEPARATORS, &rest)) {
        if (list->count == LIMIT_NODES) {
            return refuse(refusal, EXIT_CODE_CONFIGURATION, "a cluster has at most %d nodes",
                          LIMIT_NODES);
        }
        list->words[list->count++] = word;
    }
    return list->count > 0 || refuse(refusal, EXIT_CODE_CONFIGURATION, "expected %s,...", form);
}
