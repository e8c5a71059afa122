/* Samples of a shard's sort keys, by size or by load, from which a split key is chosen. They are no
 * part of the state, and may differ between replicas. */
#pragma once

#include "groups/machines/kv/kv_shard.h"

enum { KV_SIZE_SAMPLES = 512, KV_LOAD_SAMPLES = 128 };

/* One bounded step through the keys. Sets the reply's samples and position. All steps together give
 * about KV_SIZE_SAMPLES, and two more for each step. */
void kv_samples_take_sizes(struct kv_run *run, struct slice position, KvReshapeReply *reply);

/* Gives what was noted since the last call, and notes requests for `duration_ms` more. */
void kv_samples_take_load(struct kv_run *run, uint64_t duration_ms, KvReshapeReply *reply);
void kv_samples_note_request(struct kv_run *run, const KvRequest *request);
void kv_samples_drop_load(struct kv_shard *shard);
