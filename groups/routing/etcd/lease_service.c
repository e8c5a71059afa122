/* etcd's Lease service. All leases of a tenant are in its one unit, the empty one. */
#include "groups/routing/etcd/keep_alive.h"
#include "groups/routing/etcd/methods.h"
#include "groups/routing/etcd/permits.h"

#define MAX_TTL_SECONDS INT64_C(9000000000)
enum { MIN_TTL_SECONDS = 2 };

/* NULL if the call was refused. */
static KvRequest *start_request(struct etcd_call *call,
                                Flotilla__Disk__V1__KvRequest__ActionCase action)
{
    struct status status;
    bool reads = action == KV_ACTION(GET_LEASE) || action == KV_ACTION(LIST_LEASES);
    bool chooses_id = action == KV_ACTION(GRANT_LEASE) &&
                      ((const Etcdserverpb__LeaseGrantRequest *)etcd_get_request(call))->id != 0;
    if (!etcd_permits_leases(call->routed.router, &call->visitor, reads ? RIGHT_READ : RIGHT_WRITE,
                             chooses_id, &status)) {
        route_fail(&call->routed, &status);
        return NULL;
    }
    KvRequest *request = KV_NEW(call->routed.arena, request);
    request->action_case = action;
    return request;
}

static KvSpanSet *list_bounds(const struct etcd_call *call, enum right right)
{
    return etcd_list_permitted_keys(call->routed.router, &call->visitor, right, call->routed.arena);
}

static void take_grant(struct etcd_call *call, const struct etcd_answer *answer)
{
    Etcdserverpb__LeaseGrantResponse response = ETCDSERVERPB__LEASE_GRANT_RESPONSE__INIT;
    response.id = (int64_t)answer->outcome->lease->id;
    response.ttl = etcd_get_granted_seconds(answer->outcome->lease);
    etcd_succeed(call, &response.base, answer->header);
}

static void handle_grant(struct etcd_call *call)
{
    const Etcdserverpb__LeaseGrantRequest *grant = etcd_get_request(call);
    KvRequest *request = start_request(call, KV_ACTION(GRANT_LEASE));
    if (request == NULL) {
        return;
    }
    if (grant->ttl > MAX_TTL_SECONDS) {
        etcd_refuse(call, ETCD_LEASE_TTL_TOO_LARGE);
        return;
    }
    request->grant_lease = KV_NEW(call->routed.arena, grant_lease);
    request->grant_lease->id = (uint64_t)grant->id;
    request->grant_lease->ttl_ms = (uint64_t)MAX(grant->ttl, MIN_TTL_SECONDS) * 1000;
    etcd_ask(call, &(struct etcd_question){.request = request, .receive = take_grant});
}

static void handle_revoke(struct etcd_call *call)
{
    const Etcdserverpb__LeaseRevokeRequest *revoke = etcd_get_request(call);
    KvRequest *request = start_request(call, KV_ACTION(REVOKE_LEASE));
    if (request != NULL) {
        request->revoke_lease = (uint64_t)revoke->id;
        request->lease_bounds = list_bounds(call, RIGHT_WRITE);
        etcd_ask(call,
                 &(struct etcd_question){.request = request, .receive = etcd_respond_with_header});
    }
}

/* ---- TimeToLive, which reads a lease's keys in pages ---- */

/* Of 1 MiB each. Only a lease that was imported can have more. */
enum { MAX_KEY_PAGES = 48 };

struct inquiry {
    KvRequest *request;
    Etcdserverpb__LeaseTimeToLiveResponse response;
    size_t page_count;
};

static void add_keys(Etcdserverpb__LeaseTimeToLiveResponse *response, const KvResult *page,
                     struct arena *arena)
{
    ProtobufCBinaryData *keys =
        ARENA_ARRAY(arena, ProtobufCBinaryData, response->n_keys + page->n_items);
    for (size_t i = 0; i < response->n_keys; i++) {
        keys[i] = response->keys[i];
    }
    for (size_t i = 0; i < page->n_items; i++) {
        keys[response->n_keys++] = page->items[i]->key;
    }
    response->keys = keys;
}

static etcd_receiver take_description;

static void inquire(struct etcd_call *call, struct inquiry *inquiry)
{
    etcd_ask(call, &(struct etcd_question){.request = inquiry->request,
                                           .hears_failure = true,
                                           .receive = take_description,
                                           .context = inquiry});
}

static void take_description(struct etcd_call *call, const struct etcd_answer *answer)
{
    struct inquiry *inquiry = answer->context;
    Etcdserverpb__LeaseTimeToLiveResponse *response = &inquiry->response;
    if (etcd_is_missing_lease(answer)) {
        response->ttl = -1;
        response->grantedttl = 0;
        response->n_keys = 0;
        etcd_succeed(call, &response->base, answer->header);
        return;
    }
    if (answer->outcome == NULL) {
        route_fail_or_restart(&call->routed, answer->status);
        return;
    }
    const KvResult *page = answer->outcome->results[0];
    add_keys(response, page, call->routed.arena);
    response->ttl = (int64_t)(answer->outcome->lease->remaining_ms / 1000);
    response->grantedttl = etcd_get_granted_seconds(answer->outcome->lease);
    if (page->stopped_after.len == 0) {
        etcd_succeed(call, &response->base, answer->header);
    } else if (++inquiry->page_count == MAX_KEY_PAGES) {
        route_refuse(&call->routed, REASON_TOO_LARGE, "the lease has too many keys to list");
    } else {
        inquiry->request->get_lease->start_after = page->stopped_after;
        inquire(call, inquiry);
    }
}

static void handle_time_to_live(struct etcd_call *call)
{
    const Etcdserverpb__LeaseTimeToLiveRequest *asked = etcd_get_request(call);
    KvRequest *request = start_request(call, KV_ACTION(GET_LEASE));
    if (request == NULL) {
        return;
    }
    request->get_lease = KV_NEW(call->routed.arena, get_lease);
    request->get_lease->id = (uint64_t)asked->id;
    request->get_lease->list_keys = asked->keys;
    request->lease_bounds = asked->keys ? list_bounds(call, RIGHT_READ) : NULL;
    struct inquiry *inquiry = ARENA_NEW(call->routed.arena, struct inquiry);
    *inquiry = (struct inquiry){request, ETCDSERVERPB__LEASE_TIME_TO_LIVE_RESPONSE__INIT, 0};
    inquiry->response.id = asked->id;
    inquire(call, inquiry);
}

/* ---- Leases ---- */

static void take_list(struct etcd_call *call, const struct etcd_answer *answer)
{
    struct arena *arena = call->routed.arena;
    Etcdserverpb__LeaseLeasesResponse response = ETCDSERVERPB__LEASE_LEASES_RESPONSE__INIT;
    response.n_leases = answer->outcome->n_lease_ids;
    response.leases = ARENA_ARRAY(arena, Etcdserverpb__LeaseStatus *, response.n_leases);
    for (size_t i = 0; i < response.n_leases; i++) {
        response.leases[i] = ETCD_NEW(arena, lease_status);
        response.leases[i]->id = (int64_t)answer->outcome->lease_ids[i];
    }
    etcd_succeed(call, &response.base, answer->header);
}

static void handle_leases(struct etcd_call *call)
{
    KvRequest *request = start_request(call, KV_ACTION(LIST_LEASES));
    if (request != NULL) {
        request->list_leases = true;
        request->lease_bounds = list_bounds(call, RIGHT_READ);
        etcd_ask(call, &(struct etcd_question){.request = request, .receive = take_list});
    }
}

static const struct etcd_method methods[] = {
    {ETCD_METHOD("Lease/LeaseGrant", "lease/grant", lease_grant), ETCD_WRITES, handle_grant},
    {ETCD_METHOD("Lease/LeaseRevoke", "lease/revoke", lease_revoke), ETCD_WRITES, handle_revoke},
    {ETCD_METHOD("Lease/LeaseKeepAlive", "lease/keepalive", lease_keep_alive), ETCD_READS,
     .stream = &etcd_keep_alive_stream, .streams_requests = true},
    {ETCD_METHOD("Lease/LeaseTimeToLive", "lease/timetolive", lease_time_to_live), ETCD_READS,
     handle_time_to_live},
    {ETCD_METHOD("Lease/LeaseLeases", "lease/leases", lease_leases), ETCD_READS, handle_leases},
};

const struct etcd_service etcd_lease_service = {methods, COUNT_OF(methods)};
