/* Sends each call of a load straight to the leader of its shard or log group. */
#pragma once

#include "server/bench/source.h"
#include "server/cli/guide.h"

/* `keyspace` is NULL for one log group. Both outlive the aim. */
struct aim *aim_create(struct leaders *leaders, const char *keyspace);

/* For ProposeStream, where calls go to the groups in turn. `hints` has one for each group. It is
 * borrowed, and kept up to date. */
struct aim *aim_create_for_stream(struct leaders *leaders, struct leader_hint *hints, size_t count);

void aim_destroy(struct aim *aim); /* Takes NULL. */

/* As guide_choose() and guide_learn(). */
struct rpc_channel *aim_choose(struct aim *aim, const struct load_source *source, uint64_t number);
bool aim_learn(struct aim *aim, const struct load_source *source, uint64_t number,
               const struct rpc_channel *chosen, const struct rpc_result *result);
