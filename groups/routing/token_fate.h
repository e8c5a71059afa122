/* Whether a token's write has outlived the recoveries since. It needs only the directory. */
#pragma once

#include "groups/common/token.h"
#include "groups/machines/kv/key_span.h"
#include "groups/routing/directory.h"

enum token_fate {
    TOKEN_KEPT,
    TOKEN_LOST,
    /* Its lineage is neither the group's nor one of its ancestors. A newer directory may know it.
     */
    TOKEN_FOREIGN,
};

/* Of one of the group's own tokens. Each recovery since its lineage must have kept an entry of that
 * term at that index, or if the term is no longer recorded, have known the index to be committed.
 */
enum token_fate token_find_fate(const struct token *token, const struct directory_group *group);

/* Of a shard's token, for whichever shard has `range` now. It is kept where no recovery has touched
 * the keys since, and lost where they fell into a gap or back to another shard. Elsewhere its own
 * group decides, and if that is gone nothing shows that it was kept. */
bool token_is_kept_in_range(const struct token *token, const struct directory *directory,
                            const struct directory_keyspace *keyspace, struct key_span range);
