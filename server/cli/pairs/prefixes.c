/* Selects and renames keys. */
#include "server/cli/pairs/prefixes.h"

bool prefixes_apply(const struct prefix_options *options, struct slice *key, struct arena *arena)
{
    struct slice wanted = slice_from_text(options->wanted != NULL ? options->wanted : "");
    if (!slice_starts_with(*key, wanted)) {
        return false;
    }
    *key = slice_skip(*key, options->strips ? wanted.size : 0);
    if (options->added != NULL) {
        struct slice added = slice_from_text(options->added);
        uint8_t *joined = arena_bytes(arena, added.size + key->size);
        slice_copy_to(added, joined);
        slice_copy_to(*key, joined + added.size);
        *key = slice_make(joined, added.size + key->size);
    }
    return true;
}
