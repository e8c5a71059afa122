/* Seals a shard, and runs a mirror's shard until it is promoted.
 *
 * The mode is part of the shape, so a child starts with the one that its parent had at the
 * hand-over, and shards of different modes do not merge. A range that has been sealed, claimed or
 * promoted therefore stays so, and one walk through the sort keys reaches all of a keyspace.
 *
 * A mirror's marks are its cursor. They change in the same entry as the keys, and what is at or
 * below a mark is skipped, so a copier may start again from any earlier position of the feed. */
#pragma once

#include "groups/machines/kv/kv_shard.h"

void kv_control_run(struct kv_run *run, const KvControl *control, struct machine_result *result);

/* Fails with PRECONDITION_FAILED if the shard's mode does not let a client do this. */
bool kv_control_check_request(const struct kv_shard *shard, const KvRequest *request,
                              struct status *status);
