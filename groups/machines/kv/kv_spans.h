/* The operations on spans of keys. Alone, each does a bounded step and says where it stopped.
 * Under a savepoint it fails with TOO_LARGE instead, unless a scan has filled its own limits. */
#pragma once

#include "groups/machines/kv/kv_shard.h"
#include "groups/machines/kv/kv_version.h"

bool kv_spans_scan(struct kv_run *run, const KvScan *scan, KvResult *result, struct status *status);

struct kv_span_list {
    const KvSpan **spans;
    size_t count;
};

/* Leaves alone the keys that are in any of `spared`. */
bool kv_spans_delete(struct kv_run *run, const KvDeleteSpan *deletion, struct kv_span_list spared,
                     KvResult *result, struct status *status);

typedef bool kv_version_test(const struct kv_version *version, const void *context);

/* Under a savepoint: finds whether all keys of the span pass, or if it has none, a missing key. */
bool kv_spans_test(struct kv_run *run, const KvSpan *span, kv_version_test *test,
                   const void *context, bool *passed, struct status *status);
