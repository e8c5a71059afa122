/* GetShardMap: a page of this node's directory, and whom a replica of each shard takes for its
 * leader. It needs no quorum, and wakes no group. A page token is u8 version | the next sort key.
 */
#include "groups/routing/kv_exchange.h"
#include "groups/routing/kv_responses.h"
#include "groups/routing/kv_routes.h"

enum { MAX_PAGE_SHARDS = 256, MAX_LEADER_WAIT_MS = 250, PAGE_TOKEN_VERSION = 1 };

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
    listing->open_count++;
    route_submit(call,
                 (struct host_request){.kind = HOST_STALE_READ,
                                       .group_id = group_id,
                                       .deadline_ms = route_limit_wait(call, MAX_LEADER_WAIT_MS),
                                       .on_reply = take_leader,
                                       .context = inquiry});
}

static ProtobufCBinaryData make_page_token(struct slice start, struct arena *arena)
{
    if (start.size == 0) {
        return slice_to_field(SLICE_EMPTY);
    }
    uint8_t *token = arena_bytes(arena, 1 + start.size);
    token[0] = PAGE_TOKEN_VERSION;
    memcpy(token + 1, start.data, start.size);
    return slice_to_field(slice_make(token, 1 + start.size));
}

static bool read_page_token(struct kv_translator *translator, ProtobufCBinaryData token,
                            struct slice *start)
{
    if (token.len == 0) {
        return true;
    }
    if (token.data[0] > PAGE_TOKEN_VERSION) {
        return status_fail(
            &translator->status, REASON_VERSION_UNSUPPORTED,
            "the page token is from a later release, or damaged; use an upgraded node");
    }
    if (token.data[0] != PAGE_TOKEN_VERSION || token.len == 1) {
        return status_fail(&translator->status, REASON_INVALID_ARGUMENT,
                           "the page token is damaged; pass it exactly as it was returned");
    }
    *start = slice_make(token.data + 1, token.len - 1);
    return kv_check_bound(translator, "page token", slice_to_field(*start));
}

void route_kv_get_shard_map(struct route_call *call)
{
    const Flotilla__V1__GetShardMapRequest *asked = (const void *)call->request;
    struct kv_translator translator;
    if (!kv_start_translator(&translator, call, asked->keyspace)) {
        return;
    }
    struct key_span left = {0};
    if (!read_page_token(&translator, asked->page_token, &left.start)) {
        route_fail(call, &translator.status);
        return;
    }
    const struct directory_keyspace *keyspace = translator.keyspace;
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
    listing->response->next_page_token = make_page_token(first[count - 1].range_end, call->arena);
    for (size_t i = 0; i < count; i++) {
        add_shard(listing, first[i].group->id,
                  key_span_intersect(left, kv_get_shard_range(&first[i])));
    }
}
