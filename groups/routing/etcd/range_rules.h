/* What a Range reads of its span, and how it filters, sorts and cuts that. */
#pragma once

#include "groups/routing/etcd/call.h"

typedef Etcdserverpb__RangeRequest EtcdRange;

/* A get, or a scan that lists no more than the range can use. */
KvOperation *etcd_range_translate(const EtcdRange *range, struct arena *arena);

/* Whether the first keys that a scan lists are not simply the ones that the range wants. */
bool etcd_range_sifts(const EtcdRange *range);
/* Whether a key that the scan has yet to list could take the place of one that it has. */
bool etcd_range_needs_all(const EtcdRange *range);

/* Filters and sorts in place. Returns how many are left, but at most one more than the limit. */
size_t etcd_range_select(const EtcdRange *range, KvItem **items, size_t count);

/* Takes all that was listed, and borrows from it. `span_count` is of the keys in the span. */
Etcdserverpb__RangeResponse *etcd_range_respond(const EtcdRange *range, KvItem **items,
                                                size_t count, uint64_t span_count,
                                                struct arena *arena);

Mvccpb__KeyValue *etcd_make_key_value(const KvItem *item, struct arena *arena);
KvSpan *etcd_make_span(struct key_span keys, struct arena *arena);

/* A key too long to be stored counts as a span, which the shard finds empty. */
bool etcd_is_one_key(ProtobufCBinaryData key, ProtobufCBinaryData range_end);
