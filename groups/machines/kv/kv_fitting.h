/* A shard's part in a recovery. groups/routing/recovery/tiling.h says how its range is chosen.
 *
 * A recovered shard may have missed splits and merges, or have adopted some that never happened. So
 * the first entry of its lineage holds it: it serves nothing, and its range stays as it is, until a
 * step from the catalog fits it. A shard that was splitting or merging with it is held by a step.
 */
#pragma once

#include "groups/machines/kv/kv_shard.h"

/* Both do nothing unless `id` is later than any that the shard has heard of. */
void kv_fitting_hold(struct kv_run *run, uint64_t id);
/* Fails with INVALID_ARGUMENT for a range whose rows the shard does not have. */
bool kv_fitting_fit(struct kv_run *run, uint64_t id, const Flotilla__Disk__V1__KvReshape__Fit *fit,
                    struct status *status);

/* Fails with STALE_ROUTE while it is held, or in a gap with PRECONDITION_FAILED. */
bool kv_fitting_check_serving(const struct kv_shard *shard, struct status *status);
