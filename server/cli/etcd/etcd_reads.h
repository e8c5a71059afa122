/* Linearizable reads of an etcd. Each returns false once it has set cli->failure. */
#pragma once

#include "server/cli/etcd/etcd_client.h"

/* As etcd writes it. The bounds are borrowed. */
void etcd_encode_span(struct key_span span, ProtobufCBinaryData *key,
                      ProtobufCBinaryData *range_end);

bool etcd_read_revision(struct etcd_client *etcd, uint64_t *revision);
bool etcd_count_keys(struct etcd_client *etcd, struct key_span span, uint64_t *count);

/* A `revision` of zero is now. Sets `*found`, in `arena`, or to NULL. */
bool etcd_read_key(struct etcd_client *etcd, struct slice key, uint64_t revision,
                   struct arena *arena, const Mvccpb__KeyValue **found);

/* What it was granted for; zero if it has ended. */
bool etcd_read_lease(struct etcd_client *etcd, int64_t id, uint64_t *ttl_ms);

bool etcd_read_auth_switch(struct etcd_client *etcd, bool *is_enabled);

/* The keys of a span at one revision, in order. It holds one page. Set the first three fields, and
 * leave the rest zero. */
struct etcd_pages {
    struct etcd_client *etcd;
    struct key_span span;
    uint64_t revision; /* Zero becomes that of the first page. */

    uint64_t left_count; /* Keys that are still to be taken, once one has been asked for. */
    struct arena arena;
    const Etcdserverpb__RangeResponse *page;
    size_t next;
    size_t limit;
    struct buffer start;
};

/* Sets `*taken`, which lasts until the next call, or to NULL at the end. */
bool etcd_pages_take(struct etcd_pages *pages, const Mvccpb__KeyValue **taken);
/* Leaves it zero. */
void etcd_pages_close(struct etcd_pages *pages);
