/* The requests of `bench`, and the checks of their replies. Both APIs get the same keys and values.
 *
 * Key number N is `bench/` and N in ten digits. Its value depends only on N and the value size, and
 * does not compress, so a read can be checked without remembering what was written. A stamped value
 * starts instead with eight bytes that name the run and the call. Records differ from run to run.
 */
#pragma once

#include "flotilla/v1/common.pb-c.h"
#include "server/bench/source.h"

enum workload_kind {
    WORKLOAD_PUT,
    WORKLOAD_GET,
    WORKLOAD_BATCH,
    WORKLOAD_LOG_APPEND,
    WORKLOAD_LOG_STREAM
};
enum workload_api { WORKLOAD_API_FLOTILLA, WORKLOAD_API_ETCD };

/* Its strings are borrowed. */
struct workload_shape {
    enum workload_kind kind;
    enum workload_api api; /* etcd has no logs. */
    Flotilla__V1__Consistency consistency;
    const char *keyspace;
    const char **groups; /* Calls go to them in turn. */
    size_t group_count;  /* Zero unless the kind is a log's. */
    uint64_t key_count;
    size_t value_bytes;
    size_t batch_size; /* Records or keys in a call. Keys repeat only if there are too few. */
    bool stamps_values;
    bool visits_each_key_once; /* In order, and then ends. Otherwise keys are drawn at random. */
};

enum { WORKLOAD_MAX_KEYS = 1000 * 1000 * 1000, WORKLOAD_STAMP_BYTES = 8 };

struct workload *workload_create(const struct workload_shape *shape);
void workload_destroy(struct workload *workload);

/* Valid as long as the workload. */
struct load_source workload_get_source(struct workload *workload);

/* The numbers of a call's batch_size keys, which last until the next call. */
const uint64_t *workload_draw_keys(struct workload *workload, uint64_t number);

/* Takes the reply to a get of a key that the workload has stamped. Returns what is wrong with it,
 * or NULL and the call that wrote the value. For another run's value that number is arbitrary. */
const char *workload_find_writer(const struct workload *workload, uint64_t key_number,
                                 const void *reply, uint64_t *number);

struct slice workload_get_record(const struct workload *workload, uint64_t number, size_t index);
