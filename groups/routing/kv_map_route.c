/* GetShardMap: a page of this node's directory, and whom a replica of each shard takes for its
 * leader. It needs no quorum, and wakes no group. */
#include "groups/routing/kv_exchange.h"
#include "groups/routing/kv_responses.h"
#include "groups/routing/kv_routes.h"

enum { MAX_PAGE_SHARDS = 256, MAX_LEADER_WAIT_MS = 250 };

struct listing {
    struct route_call *call;
    Flotilla__V1__GetShardMapResponse *response;
    size_t open_count;
};

struct inquiry {
    struct listing *listing;
    Flotilla__V1__ShardRoute *route;
};

static void take_leader(void *context, const struct host_reply *reply)
{
    const struct inquiry *inquiry = context;
    struct listing *listing = inquiry->listing;
    struct route_call *call = listing->call;
    const struct directory_node *leader =
        directory_get_node(route_get_directory(call), reply->leader_node_id);
    if (leader != NULL) {
        inquiry->route->leader = arena_string(call->arena, leader->name);
        inquiry->route->leader_address = arena_string(call->arena, leader->client_address);
    }
    if (--listing->open_count == 0) {
        route_succeed(call, &listing->response->base);
    }
}

static void add_shard(struct listing *listing, uint64_t group_id, struct key_span range)
{
    struct route_call *call = listing->call;
    struct inquiry *inquiry = ARENA_NEW(call->arena, struct inquiry);
    *inquiry = (struct inquiry){
        listing, message_create(&flotilla__v1__shard_route__descriptor, call->arena)};
    range = key_span_copy(range, call->arena);
    inquiry->route->range_start = slice_to_field(range.start);
    inquiry->route->range_end = slice_to_field(range.end);

    listing->response->shards[listing->response->n_shards++] = inquiry->route;
    listing->response->next_page_token = inquiry->route->range_end;
    listing->open_count++;
    route_submit(call,
                 (struct host_request){.kind = HOST_STALE_READ,
                                       .group_id = group_id,
                                       .deadline_ms = route_limit_wait(call, MAX_LEADER_WAIT_MS),
                                       .on_reply = take_leader,
                                       .context = inquiry});
}

void route_kv_get_shard_map(struct route_call *call)
{
    const Flotilla__V1__GetShardMapRequest *asked = (const void *)call->request;
    struct kv_translator translator;
    if (!kv_start_translator(&translator, call, asked->keyspace)) {
        return;
    }
    if (!kv_check_bound(&translator, "page token", asked->page_token)) {
        route_fail(call, &translator.status);
        return;
    }
    const struct directory_keyspace *keyspace = translator.keyspace;
    struct key_span left = {.start = slice_from_field(asked->page_token)};
    const struct directory_shard *first = directory_find_shard(keyspace, left.start);
    size_t page_size =
        asked->page_size == 0 ? MAX_PAGE_SHARDS : MIN(asked->page_size, MAX_PAGE_SHARDS);
    size_t count = MIN(page_size, keyspace->shard_count - (size_t)(first - keyspace->shards));

    struct listing *listing = ARENA_NEW(call->arena, struct listing);
    listing->call = call;
    listing->response = KV_NEW_RESPONSE(call->arena, get_shard_map);
    listing->response->cluster_id = route_get_cluster_id(call);
    listing->response->hashed = keyspace->layout.hashed;
    listing->response->unit_depth = keyspace->layout.unit_depth;
    listing->response->shards = ARENA_ARRAY(call->arena, Flotilla__V1__ShardRoute *, count);
    for (size_t i = 0; i < count; i++) {
        add_shard(listing, first[i].group->id,
                  key_span_intersect(left, kv_get_shard_range(&first[i])));
    }
}
