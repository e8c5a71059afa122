/* Puts go in txns. Repeating one only raises versions, which etcd gives anew in any case. */
#include "server/cli/etcd/etcd_writer.h"

#include <inttypes.h>

#include "base/macros.h"
#include "server/cli/etcd/etcd_reads.h"
#include "server/runtime/system.h"
#include "server/text/text.h"

/* etcd's defaults are 128 operations and 1.5 MiB. */
enum { MAX_TXN_PUTS = 128, MAX_TXN_BYTES = 1 * MIB, RENEWALS_IN_TTL = 3 };

void etcd_writer_start(struct etcd_writer *writer, struct etcd_client *etcd)
{
    *writer = (struct etcd_writer){.etcd = etcd,
                                   .renewal_ms = UINT64_MAX,
                                   .hashing = sha256_create(),
                                   .max_puts = MAX_TXN_PUTS};
}

void etcd_writer_free(struct etcd_writer *writer)
{
    lease_table_clear(&writer->leases);
    lease_table_clear(&writer->timers);
    sha256_destroy(writer->hashing);
    VECTOR_FREE(&writer->puts);
    arena_free(&writer->arena);
}

/* ---- Leases ---- */

static void plan_renewal(struct etcd_writer *writer, struct known_lease *lease)
{
    lease->renewal_ms = system_now_ms() + lease->ttl_ms / RENEWALS_IN_TTL;
    writer->renewal_ms = MIN(writer->renewal_ms, lease->renewal_ms);
}

/* A stream of one request and one reply is a unary call on the wire. */
static bool renew(struct etcd_writer *writer, struct known_lease *lease)
{
    Etcdserverpb__LeaseKeepAliveRequest request = ETCDSERVERPB__LEASE_KEEP_ALIVE_REQUEST__INIT;
    request.id = lease->etcd_id;
    struct arena arena = {0};
    const Etcdserverpb__LeaseKeepAliveResponse *reply =
        ETCD_CALL(writer->etcd, "Lease/LeaseKeepAlive", &request, lease_keep_alive, &arena);
    bool ok = reply != NULL &&
              (reply->ttl >= (int64_t)(lease->ttl_ms / 1000) ||
               failure_set(&writer->etcd->cli->failure, "PRECONDITION_FAILED",
                           reply->ttl > 0 ? "etcd has another lease %" PRIx64 "; revoke it there"
                                          : "the lease %" PRIx64 " has ended in etcd meanwhile",
                           (uint64_t)lease->etcd_id));
    arena_free(&arena);
    plan_renewal(writer, lease);
    return ok;
}

static bool renew_until(struct etcd_writer *writer, uint64_t due_ms)
{
    if (writer->renewal_ms > due_ms) {
        return true;
    }
    writer->renewal_ms = UINT64_MAX;
    struct known_lease *const tables[] = {writer->leases, writer->timers};
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (struct known_lease *lease = tables[i]; lease != NULL; lease = lease->hh.next) {
            if (lease->renewal_ms <= due_ms && !renew(writer, lease)) {
                return false;
            }
            writer->renewal_ms = MIN(writer->renewal_ms, lease->renewal_ms);
        }
    }
    return true;
}

/* etcd may have it from an attempt that went unanswered, or from before an import. */
static bool grant(struct etcd_writer *writer, struct known_lease *lease)
{
    Etcdserverpb__LeaseGrantRequest request = ETCDSERVERPB__LEASE_GRANT_REQUEST__INIT;
    request.id = lease->etcd_id;
    request.ttl = (int64_t)(lease->ttl_ms / 1000);
    struct arena arena = {0};
    const Etcdserverpb__LeaseGrantResponse *reply =
        ETCD_CALL(writer->etcd, "Lease/LeaseGrant", &request, lease_grant, &arena);
    if (reply != NULL) {
        lease->etcd_id = reply->id;
        plan_renewal(writer, lease);
    }
    arena_free(&arena);
    return reply != NULL ||
           (failure_forgive(&writer->etcd->cli->failure, "ALREADY_EXISTS") && renew(writer, lease));
}

bool etcd_writer_grant(struct etcd_writer *writer, uint64_t id, uint64_t ttl_ms, int64_t *etcd_id)
{
    uint64_t seconds = MAX((ttl_ms + 999) / 1000, 1);
    struct known_lease *lease = NULL;
    if (lease_table_provide(id != 0 ? &writer->leases : &writer->timers, id != 0 ? id : seconds,
                            &lease)) {
        lease->etcd_id = (int64_t)id;
        lease->ttl_ms = seconds * 1000;
        if (!grant(writer, lease) || !renew_until(writer, system_now_ms())) {
            return false;
        }
    }
    *etcd_id = lease->etcd_id;
    return true;
}

/* ---- Keys ---- */

static void hash_pair(struct sha256 *hashing, struct slice key, struct slice value, int64_t lease)
{
    uint64_t numbers[] = {key.size, value.size, (uint64_t)lease};
    sha256_add(hashing, slice_make(numbers, sizeof numbers));
    sha256_add(hashing, key);
    sha256_add(hashing, value);
}

static bool name_large_put(struct cli *cli, const Etcdserverpb__PutRequest *put)
{
    return failure_append(&cli->failure,
                          ": the key '%.200s' and its value have %zu bytes; raise etcd's "
                          "--max-request-bytes",
                          text_escape(slice_from_field(put->key), &cli->arena),
                          put->key.len + put->value.len);
}

static bool send_puts(struct etcd_writer *writer)
{
    struct cli *cli = writer->etcd->cli;
    Etcdserverpb__TxnRequest request = ETCDSERVERPB__TXN_REQUEST__INIT;
    for (size_t done = 0; done < writer->puts.count;) {
        request.success = &writer->puts.items[done];
        request.n_success = MIN(writer->puts.count - done, writer->max_puts);
        if (!renew_until(writer, system_now_ms())) {
            return false;
        }
        if (ETCD_CALL(writer->etcd, "KV/Txn", &request, txn, &writer->arena) != NULL) {
            done += request.n_success;
        } else if (request.n_success > 1 && failure_forgive(&cli->failure, "TOO_LARGE")) {
            writer->max_puts = request.n_success / 2;
        } else {
            return failure_has_reason(&cli->failure, "TOO_LARGE") &&
                   name_large_put(cli, request.success[0]->request_put);
        }
    }
    writer->puts.count = writer->gathered_bytes = 0;
    arena_reset(&writer->arena);
    return true;
}

bool etcd_writer_put(struct etcd_writer *writer, struct slice key, struct slice value,
                     int64_t lease)
{
    size_t bytes = key.size + value.size;
    if ((writer->puts.count == MAX_TXN_PUTS || writer->gathered_bytes + bytes > MAX_TXN_BYTES) &&
        !send_puts(writer)) {
        return false;
    }
    struct arena *arena = &writer->arena;
    Etcdserverpb__RequestOp *put = message_create(&etcdserverpb__request_op__descriptor, arena);
    put->request_case = ETCDSERVERPB__REQUEST_OP__REQUEST_REQUEST_PUT;
    put->request_put = message_create(&etcdserverpb__put_request__descriptor, arena);
    put->request_put->key = slice_to_field(arena_copy(arena, key));
    put->request_put->value = slice_to_field(arena_copy(arena, value));
    put->request_put->lease = lease;
    VECTOR_PUSH(&writer->puts, put);
    writer->gathered_bytes += bytes;
    writer->key_count++;
    hash_pair(writer->hashing, key, value, lease);
    return true;
}

static bool verify(struct etcd_writer *writer, struct etcd_pages *pages)
{
    struct slice written = sha256_finish(writer->hashing, &writer->arena);
    uint64_t count = 0;
    for (const Mvccpb__KeyValue *pair = NULL;; count++) {
        if (!renew_until(writer, system_now_ms()) || !etcd_pages_take(pages, &pair)) {
            return false;
        }
        if (pair == NULL) {
            break;
        }
        hash_pair(writer->hashing, slice_from_field(pair->key), slice_from_field(pair->value),
                  pair->lease);
    }
    return slice_equal(written, sha256_finish(writer->hashing, &writer->arena)) ||
           failure_set(&writer->etcd->cli->failure, "PRECONDITION_FAILED",
                       "etcd's %" PRIu64 " keys are not the %" PRIu64
                       " that were written, so something else writes there",
                       count, writer->key_count);
}

bool etcd_writer_finish(struct etcd_writer *writer, struct key_span span, uint64_t *revision)
{
    struct etcd_pages pages = {.etcd = writer->etcd, .span = span};
    bool ok = send_puts(writer) && verify(writer, &pages) && renew_until(writer, UINT64_MAX);
    *revision = pages.revision;
    etcd_pages_close(&pages);
    return ok;
}
