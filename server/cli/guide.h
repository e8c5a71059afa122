/* Picks the channel on which a call reaches its leader without being forwarded.
 *
 * For a keyspace it keeps the shard map, and fetches it again, in the background, when replies name
 * other leaders. For a log group it goes by the last reply. */
#pragma once

#include "server/cli/leaders.h"

/* `keyspace` is NULL for a log group. Both outlive the guide. */
struct guide *guide_create(struct leaders *leaders, const char *keyspace);
void guide_destroy(struct guide *guide); /* Takes NULL. */

/* Starts to fetch a keyspace's map, unless that is under way or has only just been done. */
void guide_refresh(struct guide *guide);

/* NULL if the call is to go to an endpoint. */
struct rpc_channel *guide_choose(struct guide *guide, struct slice key);

/* Takes the end of a call, and what guide_choose() gave for it. Returns whether that led. */
bool guide_learn(struct guide *guide, struct slice key, const struct rpc_channel *chosen,
                 const struct rpc_result *result);
