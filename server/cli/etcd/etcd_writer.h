/* Writes keys and leases to an etcd within its limits, and keeps the leases alive meanwhile. Each
 * function returns false once it has set cli->failure. */
#pragma once

#include "base/sha256.h"
#include "server/cli/etcd/etcd_client.h"
#include "server/cli/etcd/lease_table.h"

struct etcd_writer {
    struct etcd_client *etcd;
    struct known_lease *leases;
    struct known_lease *timers; /* For keys with a ttl of their own, by its seconds. */
    uint64_t renewal_ms;        /* The first that is due. */
    uint64_t key_count;
    struct sha256 *hashing; /* Of all that was put. */

    struct arena arena;
    VECTOR(Etcdserverpb__RequestOp *) puts;
    size_t gathered_bytes;
    size_t max_puts; /* In one txn. It falls when etcd refuses one. */
};

void etcd_writer_start(struct etcd_writer *writer, struct etcd_client *etcd);
void etcd_writer_free(struct etcd_writer *writer);

/* Grants it once, under the same id. With an id of zero, keys of the same ttl share one. */
bool etcd_writer_grant(struct etcd_writer *writer, uint64_t id, uint64_t ttl_ms, int64_t *etcd_id);

/* In order of key. The bytes are copied. */
bool etcd_writer_put(struct etcd_writer *writer, struct slice key, struct slice value,
                     int64_t lease);

/* Sends the rest, and checks that etcd has just what was put in this span. It renews every lease
 * last, and sets etcd's revision. */
bool etcd_writer_finish(struct etcd_writer *writer, struct key_span span, uint64_t *revision);
