/* Lets a range delete over many units take effect once, though shards split and merge before its
 * retry, which then comes in other steps.
 *
 * All steps of a call have the same request id, and no unit. Each records the span that it passed.
 * Such records stay with both shards of a split. A step spares the keys that an earlier one passed,
 * and reports what each earlier one deleted if it passes that one's start, as just one step will.
 */
#pragma once

#include "groups/machines/kv/kv_shard.h"

/* Whether the request, which passed its check, is such a step. */
bool kv_delete_steps_include(const struct kv_shard *shard, const KvRequest *request);

/* NULL if it is refused, which is not recorded. */
KvOutcome *kv_delete_steps_run(struct kv_run *run, const KvRequest *request, struct status *status);
