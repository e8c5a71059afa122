/* The requests of `bench`, and the checks of their replies. Both APIs get the same keys and values.
 *
 * Key number N is `bench/` and N in ten digits. Its value depends only on N and the value size, and
 * does not compress, so a read can be checked without remembering what was written. */
#pragma once

#include "flotilla/v1/common.pb-c.h"
#include "server/bench/load.h"

enum workload_kind { WORKLOAD_PUT, WORKLOAD_GET, WORKLOAD_BATCH, WORKLOAD_LOG_APPEND };
enum workload_api { WORKLOAD_API_FLOTILLA, WORKLOAD_API_ETCD };

/* Its strings are borrowed. */
struct workload_shape {
    enum workload_kind kind;
    enum workload_api api; /* etcd has only puts and gets. */
    Flotilla__V1__Consistency consistency;
    const char *keyspace;
    const char *group;
    uint64_t key_count;
    size_t value_bytes;
    size_t batch_size;
    bool visits_each_key_once; /* In order, and then ends. Otherwise keys are drawn at random. */
};

enum { WORKLOAD_MAX_KEYS = 1000 * 1000 * 1000 };

struct workload *workload_create(const struct workload_shape *shape);
void workload_destroy(struct workload *workload);

/* Valid as long as the workload. */
struct load_source workload_get_source(struct workload *workload);
