/* Finds when a node that has started can stand in for another: once the leader of each group where
 * it votes finds it caught up. A group that has had no leader for long, or has too few live voters
 * to elect one, is not waited for, since it has no quorum to keep. Nor is one in which a salvage
 * has barred the node from voting. */
#pragma once

#include "groups/routing/router.h"

enum { CATCH_UP_LEADERLESS_MS = 10 * 1000 };

/* Calls `on_done` from a turn, unless the host closes first. Run a turn after it. */
void catch_up_await(struct router *router, void (*on_done)(void *context), void *context);
