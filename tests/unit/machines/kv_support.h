/* A shard under test, and short ways to write its requests. Keys and values are text. */
#pragma once

#include "flotilla/disk/v1/settings.pb-c.h"
#include "groups/machines/kv/key_layout.h"
#include "groups/machines/kv/kv_command.h"
#include "tests/support/unit.h"
#include "tests/unit/machines/machine_fixture.h"

struct shard_options {
    struct key_layout layout;
    struct key_span range;
    uint64_t history_ms;
    uint64_t history_bytes;
    bool mirror;
    bool counts_history;
    uint64_t mirror_history_ms; /* Unless zero. */
};

/* Requests and outcomes live in the arena. */
struct shard {
    struct machine_fixture *fixture;
    struct arena arena;
};

struct shard *shard_create(struct shard_options options);
/* No-split, with all history kept. */
struct shard *shard_create_plain(void);
void shard_destroy(struct shard *shard);

/* As an entry if it writes, otherwise as a query. */
const KvOutcome *shard_ask(struct shard *shard, KvRequest *request);
const KvOutcome *shard_run(struct shard *shard, KvOperation *operation);
/* Asserts that it succeeds. */
const KvResult *shard_do(struct shard *shard, KvOperation *operation);
/* NULL if the key is missing. */
const KvItem *shard_get(struct shard *shard, const char *key, uint64_t revision);
uint64_t shard_grant(struct shard *shard, uint64_t ttl_ms);

ProtobufCBinaryData field_of(struct shard *shard, const char *text);
const char *numbered(struct shard *shard, const char *stem, size_t number);
/* Text of this length. */
const char *filler(struct shard *shard, size_t size);

KvOperation *op_put(struct shard *shard, const char *key, const char *value);
KvOperation *op_put_timed(struct shard *shard, const char *key, uint64_t lease, uint64_t ttl_ms);
KvOperation *op_get(struct shard *shard, const char *key, uint64_t revision);
KvOperation *op_delete(struct shard *shard, const char *key);
KvOperation *op_delete_span(struct shard *shard, const char *start, const char *end);
KvOperation *op_scan(struct shard *shard, const char *start, const char *end);

KvRequest *request_for(struct shard *shard, KvOperation *operation);
/* Without compares, so the operations run. */
KvRequest *request_txn(struct shard *shard, KvOperation *const *operations, size_t count);
KvRequest *request_compact(struct shard *shard, uint64_t revision);
KvRequest *request_grant(struct shard *shard, uint64_t id, uint64_t ttl_ms);
KvRequest *request_keep_alive(struct shard *shard, uint64_t id);
KvRequest *request_revoke(struct shard *shard, uint64_t id);

#define assert_field_equal(field, text) \
    assert_slice_equal(slice_from_field(field), slice_from_text(text))
