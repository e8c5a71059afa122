/* A new map is gathered page by page, and takes the old one's place when it is whole. */
#include "server/cli/guide.h"

#include "base/alloc.h"
#include "flotilla/v1/kv.pb-c.h"
#include "groups/machines/kv/key_layout.h"
#include "server/runtime/system.h"

enum { FETCH_TIMEOUT_MS = 2000, FETCH_PAUSE_MS = 500, MAX_SHARDS = 100 * 1000 };

struct map_shard {
    struct slice start;
    const char *leader_address;
};

struct map {
    struct arena arena;
    struct key_layout layout;
    uint64_t cluster_id;
    VECTOR(struct map_shard) shards;
};

struct guide {
    struct leaders *leaders;
    const char *keyspace;
    struct leader_hint last_hint;
    struct map map;
    struct map next_map;
    struct rpc_stream *fetch; /* NULL unless a page is on its way. */
    size_t endpoint;          /* The one that is asked for maps. */
    uint64_t next_fetch_ms;
};

static void clear_map(struct map *map)
{
    arena_free(&map->arena);
    VECTOR_FREE(&map->shards);
    *map = (struct map){0};
}

static void add_page(struct map *map, const Flotilla__V1__GetShardMapResponse *page)
{
    map->layout = (struct key_layout){.hashed = page->hashed, .unit_depth = page->unit_depth};
    map->cluster_id = page->cluster_id;
    for (size_t i = 0; i < page->n_shards; i++) {
        struct map_shard shard = {
            arena_copy(&map->arena, slice_from_field(page->shards[i]->range_start)),
            arena_string(&map->arena, page->shards[i]->leader_address)};
        VECTOR_PUSH(&map->shards, shard);
    }
}

static void fetch_page(struct guide *guide, ProtobufCBinaryData page_token);

static void take_page(void *context, const struct rpc_result *result)
{
    struct guide *guide = context;
    const Flotilla__V1__GetShardMapResponse *page = result->message;
    guide->fetch = NULL;
    guide->next_fetch_ms = system_now_ms() + FETCH_PAUSE_MS;
    if (result->status.code != RPC_OK || page->n_shards == 0 ||
        guide->next_map.shards.count > MAX_SHARDS) {
        guide->endpoint = (guide->endpoint + 1) % guide->leaders->endpoints->count;
        clear_map(&guide->next_map);
        return;
    }
    add_page(&guide->next_map, page);
    if (page->next_page_token.len > 0) {
        fetch_page(guide, page->next_page_token);
        return;
    }
    clear_map(&guide->map);
    guide->map = guide->next_map;
    guide->next_map = (struct map){0};
}

static void fetch_page(struct guide *guide, ProtobufCBinaryData page_token)
{
    Flotilla__V1__GetShardMapRequest request = FLOTILLA__V1__GET_SHARD_MAP_REQUEST__INIT;
    request.keyspace = (char *)guide->keyspace;
    request.page_token = page_token;
    struct rpc_call_options options = {.path = "/flotilla.v1.KV/GetShardMap",
                                       .reply_type =
                                           &flotilla__v1__get_shard_map_response__descriptor,
                                       .timeout_ms = FETCH_TIMEOUT_MS};
    guide->fetch = rpc_channel_call(guide->leaders->endpoints->items[guide->endpoint].channel,
                                    &options, &request.base, take_page, guide);
}

struct guide *guide_create(struct leaders *leaders, const char *keyspace)
{
    struct guide *guide = ALLOC(struct guide);
    guide->leaders = leaders;
    guide->keyspace = keyspace;
    return guide;
}

void guide_destroy(struct guide *guide)
{
    if (guide == NULL) {
        return;
    }
    if (guide->fetch != NULL) {
        rpc_stream_cancel(guide->fetch);
    }
    while (guide->fetch != NULL) {
        uv_run(guide->leaders->endpoints->loop, UV_RUN_NOWAIT);
    }
    clear_map(&guide->map);
    free(guide);
}

void guide_refresh(struct guide *guide)
{
    if (guide->keyspace != NULL && guide->fetch == NULL &&
        system_now_ms() >= guide->next_fetch_ms) {
        fetch_page(guide, (ProtobufCBinaryData){0});
    }
}

/* Empty if it is not known. */
static const char *find_leader_address(const struct guide *guide, struct slice key)
{
    const struct map *map = &guide->map;
    if (map->shards.count == 0) {
        return guide->keyspace == NULL ? guide->last_hint.address : "";
    }
    struct unit_hash hash;
    struct slice sort_key = key_layout_get_locator(&map->layout, key, &hash);
    size_t low = 0;
    for (size_t high = map->shards.count; high - low > 1;) {
        size_t middle = low + (high - low) / 2;
        if (slice_compare(map->shards.items[middle].start, sort_key) <= 0) {
            low = middle;
        } else {
            high = middle;
        }
    }
    return map->shards.items[low].leader_address;
}

struct rpc_channel *guide_choose(struct guide *guide, struct slice key)
{
    uint64_t cluster_id =
        guide->keyspace == NULL ? guide->last_hint.cluster_id : guide->map.cluster_id;
    return leaders_find_channel(guide->leaders, find_leader_address(guide, key), cluster_id);
}

bool guide_learn(struct guide *guide, struct slice key, const struct rpc_channel *chosen,
                 const struct rpc_result *result)
{
    if (result->status.code != RPC_OK) {
        if (chosen != NULL) {
            leaders_suspend(guide->leaders, chosen);
        }
        return false;
    }
    struct leader_hint hint = leader_hint_parse(result->hint);
    if (hint.address[0] == '\0') {
        return false;
    }
    bool was_right = strcmp(hint.address, find_leader_address(guide, key)) == 0;
    guide->last_hint = hint;
    if (!was_right) {
        guide_refresh(guide);
    }
    return was_right && chosen != NULL;
}
