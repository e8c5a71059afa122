/* The replica hashes a page for each query, so other work goes on in between. */
#include "groups/routing/etcd/hashes.h"

#include <endian.h>

#include "base/checksum.h"
#include "groups/machines/kv/kv_feed.h"
#include "groups/routing/etcd/checkup.h"

struct hashing {
    struct etcd_call *call;
    bool with_leases;
    bool is_of_now; /* The caller named no revision. */
    uint64_t group_id;
    uint64_t node_id;
    KvFeedContents contents; /* The next question, with the hash so far. Borrows from a reply. */
    bool is_at_leases;
};

static void take_page(void *context, const struct host_reply *reply);

static void ask(struct hashing *hashing, struct arena *scratch)
{
    Flotilla__Peer__V1__KvFeedQuery__Leases leases =
        FLOTILLA__PEER__V1__KV_FEED_QUERY__LEASES__INIT;
    leases.stopped_after = hashing->contents.stopped_after;
    KvFeedQuery query = FLOTILLA__PEER__V1__KV_FEED_QUERY__INIT;
    if (hashing->is_at_leases) {
        query.question_case = KV_QUESTION(LEASES);
        query.leases = &leases;
    } else {
        query.question_case = KV_QUESTION(CONTENTS);
        query.contents = &hashing->contents;
    }
    route_submit(&hashing->call->routed,
                 (struct host_request){.kind = HOST_STALE_READ,
                                       .group_id = hashing->group_id,
                                       .node_id = hashing->node_id,
                                       .payload = kv_feed_pack_query(&query, scratch),
                                       .on_reply = take_page,
                                       .context = hashing});
}

static void respond(const struct hashing *hashing, const KvFeedReply *page, uint64_t term)
{
    struct etcd_call *call = hashing->call;
    Etcdserverpb__ResponseHeader *header =
        etcd_make_header(call->routed.router, call->visitor.keyspace_id, page->shard_revision, term,
                         call->routed.arena);
    uint32_t hash = (uint32_t)hashing->contents.hash;
    if (hashing->with_leases) {
        Etcdserverpb__HashResponse response = ETCDSERVERPB__HASH_RESPONSE__INIT;
        response.hash = hash;
        header->revision = (int64_t)hashing->contents.revision;
        etcd_succeed(call, &response.base, header);
        return;
    }
    Etcdserverpb__HashKVResponse response = ETCDSERVERPB__HASH_KVRESPONSE__INIT;
    response.hash = hash;
    response.hash_revision = (int64_t)hashing->contents.revision;
    response.compact_revision =
        page->compacted_revision != 0 ? (int64_t)page->compacted_revision : -1;
    etcd_succeed(call, &response.base, header);
}

/* Returns whether there is more to ask. */
static bool add_page(struct hashing *hashing, const KvFeedReply *page)
{
    KvFeedContents *contents = &hashing->contents;
    contents->stopped_after = page->stopped_after;
    for (size_t i = 0; i < page->n_leases; i++) {
        uint64_t row[] = {htobe64(page->leases[i]->id), htobe64(page->leases[i]->ttl_ms)};
        contents->hash = checksum_hash64(slice_make(row, sizeof row), contents->hash);
    }
    if (hashing->is_at_leases) {
        return page->more;
    }
    contents->revision = page->revision;
    contents->hash = page->hash;
    hashing->is_at_leases = hashing->with_leases && !page->more;
    return page->more || hashing->with_leases;
}

static void begin(struct hashing *hashing, uint64_t revision)
{
    flotilla__peer__v1__kv_feed_query__contents__init(&hashing->contents);
    hashing->contents.revision = revision;
    hashing->contents.as_hash = true;
}

static void take_reply(struct hashing *hashing, const struct host_reply *reply,
                       struct arena *scratch)
{
    struct etcd_call *call = hashing->call;
    if (reply->status->reason == REASON_COMPACTED && hashing->is_of_now) {
        begin(hashing, 0);
        ask(hashing, scratch);
        return;
    }
    if (route_end_on_failure(&call->routed, reply)) {
        return;
    }
    const KvFeedReply *page =
        message_unpack(&flotilla__peer__v1__kv_feed_reply__descriptor, reply->body, scratch);
    if (page == NULL) {
        route_refuse(&call->routed, REASON_OUTCOME_UNKNOWN, "the replica's reply is malformed");
    } else if (hashing->contents.revision > page->shard_revision) {
        etcd_refuse(call, ETCD_FUTURE_REVISION);
    } else if (page->behind) {
        route_refuse(&call->routed, REASON_PRECONDITION_FAILED,
                     "the mirror is still loading its original's contents; try again later");
    } else if (add_page(hashing, page)) {
        ask(hashing, scratch);
    } else {
        respond(hashing, page, reply->position.term);
    }
}

static void take_page(void *context, const struct host_reply *reply)
{
    struct arena scratch = {0};
    take_reply(context, reply, &scratch);
    arena_free(&scratch);
}

static void start(struct etcd_call *call, bool with_leases, int64_t revision)
{
    struct status status;
    const struct directory_group *shard =
        etcd_find_shard(call->routed.router, call->visitor.keyspace_id, &status);
    if (shard == NULL) {
        route_fail(&call->routed, &status);
        return;
    }
    struct hashing *hashing = ARENA_NEW(call->routed.arena, struct hashing);
    *hashing = (struct hashing){.call = call,
                                .with_leases = with_leases,
                                .is_of_now = revision <= 0,
                                .group_id = shard->id,
                                .node_id = etcd_pick_replica(call, shard)};
    begin(hashing, (uint64_t)MAX(revision, 0));
    ask(hashing, call->routed.arena);
}

void etcd_hash_keys(struct etcd_call *call)
{
    const Etcdserverpb__HashKVRequest *request = etcd_get_request(call);
    start(call, false, request->revision);
}

void etcd_hash_everything(struct etcd_call *call)
{
    start(call, true, 0);
}
