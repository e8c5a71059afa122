/* etcd bounds a page only by its count of keys, so that count follows the size of the last page. */
#include "server/cli/etcd/etcd_reads.h"

#include "base/macros.h"

enum {
    FIRST_PAGE_KEYS = 8,
    MAX_PAGE_KEYS = 10 * 1000,
    PAGE_GROWTH = 8,
    TARGET_PAGE_BYTES = 4 * MIB,
};

static const ProtobufCBinaryData lowest_key = {1, (uint8_t *)""};

void etcd_encode_span(struct key_span span, ProtobufCBinaryData *key,
                      ProtobufCBinaryData *range_end)
{
    *key = span.start.size > 0 ? slice_to_field(span.start) : lowest_key;
    *range_end = span.end.size > 0 ? slice_to_field(span.end) : lowest_key;
}

static bool count_keys(struct etcd_client *etcd, Etcdserverpb__RangeRequest *request,
                       uint64_t *count, uint64_t *revision)
{
    struct arena arena = {0};
    request->count_only = true;
    const Etcdserverpb__RangeResponse *reply = ETCD_CALL(etcd, "KV/Range", request, range, &arena);
    if (reply != NULL) {
        *count = (uint64_t)reply->count;
        *revision = (uint64_t)reply->header->revision;
    }
    arena_free(&arena);
    return reply != NULL;
}

bool etcd_read_revision(struct etcd_client *etcd, uint64_t *revision)
{
    Etcdserverpb__RangeRequest request = ETCDSERVERPB__RANGE_REQUEST__INIT;
    request.key = lowest_key;
    return count_keys(etcd, &request, &(uint64_t){0}, revision);
}

bool etcd_count_keys(struct etcd_client *etcd, struct key_span span, uint64_t *count)
{
    Etcdserverpb__RangeRequest request = ETCDSERVERPB__RANGE_REQUEST__INIT;
    etcd_encode_span(span, &request.key, &request.range_end);
    return count_keys(etcd, &request, count, &(uint64_t){0});
}

bool etcd_read_key(struct etcd_client *etcd, struct slice key, uint64_t revision,
                   struct arena *arena, const Mvccpb__KeyValue **found)
{
    Etcdserverpb__RangeRequest request = ETCDSERVERPB__RANGE_REQUEST__INIT;
    request.key = slice_to_field(key);
    request.revision = (int64_t)revision;
    const Etcdserverpb__RangeResponse *reply = ETCD_CALL(etcd, "KV/Range", &request, range, arena);
    *found = reply != NULL && reply->n_kvs > 0 ? reply->kvs[0] : NULL;
    return reply != NULL;
}

bool etcd_read_lease(struct etcd_client *etcd, int64_t id, uint64_t *ttl_ms)
{
    Etcdserverpb__LeaseTimeToLiveRequest request = ETCDSERVERPB__LEASE_TIME_TO_LIVE_REQUEST__INIT;
    request.id = id;
    struct arena arena = {0};
    const Etcdserverpb__LeaseTimeToLiveResponse *reply =
        ETCD_CALL(etcd, "Lease/LeaseTimeToLive", &request, lease_time_to_live, &arena);
    *ttl_ms = reply != NULL && reply->grantedttl > 0 ? (uint64_t)reply->grantedttl * 1000 : 0;
    arena_free(&arena);
    return reply != NULL;
}

/* Before 3.5 only the answer to a login tells. */
static bool try_login(struct etcd_client *etcd, struct arena *arena, bool *is_enabled)
{
    Etcdserverpb__AuthenticateRequest request = ETCDSERVERPB__AUTHENTICATE_REQUEST__INIT;
    struct failure *failure = &etcd->cli->failure;
    bool is_in = ETCD_CALL(etcd, "Auth/Authenticate", &request, authenticate, arena) != NULL;
    *is_enabled = is_in || failure_forgive(failure, "UNAUTHENTICATED");
    return *is_enabled || failure_forgive(failure, "AUTH_DISABLED");
}

bool etcd_read_auth_switch(struct etcd_client *etcd, bool *is_enabled)
{
    if (etcd->user != NULL) {
        *is_enabled = etcd->token.size > 0;
        return true;
    }
    Etcdserverpb__AuthStatusRequest request = ETCDSERVERPB__AUTH_STATUS_REQUEST__INIT;
    struct failure *failure = &etcd->cli->failure;
    struct arena arena = {0};
    const Etcdserverpb__AuthStatusResponse *reply =
        ETCD_CALL(etcd, "Auth/AuthStatus", &request, auth_status, &arena);
    *is_enabled = reply == NULL || reply->enabled;
    bool ok = reply != NULL || failure_forgive(failure, "PERMISSION_DENIED") ||
              (failure_forgive(failure, "UNIMPLEMENTED") && try_login(etcd, &arena, is_enabled));
    arena_free(&arena);
    return ok;
}

/* ---- Pages ---- */

static void pass_page(struct etcd_pages *pages)
{
    const Etcdserverpb__RangeResponse *page = pages->page;
    size_t bytes = protobuf_c_message_get_packed_size(&page->base);
    size_t fitting_count = page->n_kvs * TARGET_PAGE_BYTES / bytes + 1;
    pages->limit = MIN(MIN(fitting_count, pages->limit * PAGE_GROWTH), (size_t)MAX_PAGE_KEYS);
    buffer_assign(&pages->start, slice_from_field(page->kvs[page->n_kvs - 1]->key));
    buffer_append_u8(&pages->start, 0);
    pages->span.start = buffer_slice(&pages->start);
}

static bool fetch_page(struct etcd_pages *pages)
{
    Etcdserverpb__RangeRequest request = ETCDSERVERPB__RANGE_REQUEST__INIT;
    etcd_encode_span(pages->span, &request.key, &request.range_end);
    request.revision = (int64_t)pages->revision;
    pages->limit = pages->limit != 0 ? pages->limit : FIRST_PAGE_KEYS;
    pages->next = 0;
    for (;;) {
        arena_reset(&pages->arena);
        request.limit = (int64_t)pages->limit;
        pages->page = ETCD_CALL(pages->etcd, "KV/Range", &request, range, &pages->arena);
        if (pages->page != NULL) {
            break;
        }
        if (pages->limit == 1 || !failure_forgive(&pages->etcd->cli->failure, "TOO_LARGE")) {
            return false;
        }
        pages->limit = MAX(pages->limit / PAGE_GROWTH, 1);
    }
    if (pages->revision == 0) {
        pages->revision = (uint64_t)pages->page->header->revision;
    }
    pages->left_count = MAX((uint64_t)pages->page->count, pages->page->n_kvs);
    return pages->page->n_kvs > 0 || !pages->page->more || cli_require(pages->etcd->cli, NULL);
}

bool etcd_pages_take(struct etcd_pages *pages, const Mvccpb__KeyValue **taken)
{
    if (pages->page != NULL && pages->next == pages->page->n_kvs && pages->page->more) {
        pass_page(pages);
        pages->page = NULL;
    }
    if (pages->page == NULL && !fetch_page(pages)) {
        return false;
    }
    *taken = pages->next < pages->page->n_kvs ? pages->page->kvs[pages->next++] : NULL;
    pages->left_count -= *taken != NULL;
    return true;
}

void etcd_pages_close(struct etcd_pages *pages)
{
    arena_free(&pages->arena);
    buffer_free(&pages->start);
    *pages = (struct etcd_pages){0};
}
