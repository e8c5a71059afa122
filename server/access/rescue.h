/* The way back in for an operator who has lost every administrator's credential. Whoever can write
 * to a node's data directory owns the node anyway, and may put a token into `rescue-token` there.
 * That node alone then takes it as an administrator's for an hour, with or without a quorum. */
#pragma once

#include "base/slice.h"

struct rescue *rescue_create(const char *directory);
void rescue_destroy(struct rescue *rescue);

/* Takes the file, if there is one, and deletes it. Without one, an earlier token ends. Blocks. */
void rescue_reload(struct rescue *rescue);

/* Any thread may call. */
bool rescue_accepts(struct rescue *rescue, struct slice token);
