/* From the KV service's requests to a shard's.
 *
 * Requests are checked here and rebuilt field by field, so nothing that a client sent beyond the
 * known fields reaches a log. What is built is in the arena, and borrows bytes from its source.
 * A function that returns NULL or false has filled `status`. */
#pragma once

#include "flotilla/v1/kv.pb-c.h"
#include "groups/routing/kv_walk.h"

enum { KV_DEFAULT_PAGE_ITEMS = 1000, KV_MAX_PAGE_ITEMS = 10 * 1000, KV_MAX_PAGE_BYTES = 3 * MIB };

struct kv_translator {
    const struct route_call *call;
    const struct directory_keyspace *keyspace;
    struct arena *arena;
    struct status status;
};

bool kv_check_key(struct kv_translator *translator, ProtobufCBinaryData key);
/* For bytes that are compared with keys, and may be empty. */
bool kv_check_bound(struct kv_translator *translator, const char *name, ProtobufCBinaryData bound);
bool kv_check_value(struct kv_translator *translator, ProtobufCBinaryData value);
bool kv_check_ttl(struct kv_translator *translator, uint64_t ttl_ms);
bool kv_check_request_id(struct kv_translator *translator, ProtobufCBinaryData id);
/* Fails with CROSS_SHARD if the lease was granted for another unit than that of `key`. */
bool kv_check_lease(struct kv_translator *translator, uint64_t id, struct slice key);

KvOperation *kv_translate_put(struct kv_translator *translator,
                              const Flotilla__V1__PutRequest *put);
KvOperation *kv_translate_get(struct kv_translator *translator,
                              const Flotilla__V1__GetRequest *get);

/* For a prefix or a range these start `walk`, and leave the operation's span for it to fill. */
KvOperation *kv_translate_delete(struct kv_translator *translator,
                                 const Flotilla__V1__DeleteRequest *deletion, struct kv_walk *walk);
KvOperation *kv_translate_scan(struct kv_translator *translator,
                               const Flotilla__V1__ScanRequest *scan, struct kv_walk *walk);

/* Fails with COMPACTED, for a scan at a revision whose shard has split under it. */
bool kv_refuse_split_revision(struct status *status);

/* A part of a transaction or a batch. Sets `*request_id` to the one that it carries. */
KvOperation *kv_translate_operation(struct kv_translator *translator,
                                    const Flotilla__V1__Operation *operation, struct kv_walk *walk,
                                    ProtobufCBinaryData *request_id);

/* The key of an operation on one key; empty for any other. */
struct slice kv_get_operation_key(const KvOperation *operation);

/* A request for an operation on one key. */
KvRequest *kv_make_request(struct kv_translator *translator, KvOperation *operation,
                           ProtobufCBinaryData request_id);
