/* `bench --verify`: reads back what a run was told had been written. */
#pragma once

#include "server/bench/load.h"
#include "server/bench/workload.h"
#include "server/cli/client.h"

enum { VERIFY_MAX_KEYS = 100 * 1000 * 1000 };

/* Both take the workload and the plan of a run that kept a ledger. They add to its errors each key
 * or record that is wrong or cannot be read, and return how many are right. */
uint64_t verify_keys(struct client *client, struct workload *workload,
                     const struct workload_shape *shape, const struct load_plan *plan,
                     struct load_result *result);
uint64_t verify_records(struct client *client, const struct workload *workload,
                        const struct workload_shape *shape, const struct load_plan *plan,
                        struct load_result *result);
