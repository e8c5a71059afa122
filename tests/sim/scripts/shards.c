/* Calls on the keyspace `s`. */
#include "tests/sim/scripts/shards.h"

#include <stdio.h>

#include "groups/routing/admin_routes.h"
#include "groups/routing/kv_routes.h"

const char shards_value[SHARDS_VALUE_BYTES] = "inherited";

struct outcome *shards_put(struct sim *sim, uint64_t node, const char *key)
{
    static uint64_t request_id;
    request_id++;
    Flotilla__V1__PutRequest request = FLOTILLA__V1__PUT_REQUEST__INIT;
    request.keyspace = "s";
    request.key = slice_to_field(slice_from_text(key));
    request.value = slice_to_field(slice_make(shards_value, sizeof shards_value));
    request.request_id = slice_to_field(slice_make(&request_id, sizeof request_id));
    return script_call(sim, node, route_kv_put, &request.base);
}

struct outcome *shards_get(struct sim *sim, uint64_t node, const char *key,
                           Flotilla__V1__Consistency consistency)
{
    Flotilla__V1__GetRequest request = FLOTILLA__V1__GET_REQUEST__INIT;
    request.keyspace = "s";
    request.key = slice_to_field(slice_from_text(key));
    request.consistency = consistency;
    return script_call(sim, node, route_kv_get, &request.base);
}

const char *shards_name_key(int number)
{
    static char key[16];
    snprintf(key, sizeof key, "%02d", number);
    return key;
}

void shards_make_parent(struct sim *sim)
{
    sim->scenario.tuning.snapshots.chunk_bytes = 256;
    sim->scenario.tuning.snapshots.load_bytes = KIB;
    sim->scenario.tuning.snapshots.slack_bytes = 0;
    sim->scenario.tuning.min_trim_entries = 1;
    script_retune(sim);
    Flotilla__V1__CreateKeyspaceRequest create = FLOTILLA__V1__CREATE_KEYSPACE_REQUEST__INIT;
    create.name = "s";
    script_succeed(sim, script_call(sim, 1, route_admin_create_keyspace, &create.base),
                   SHARDS_PATIENCE_MS);
    script_transfer(sim, "s:0", 1);
    for (int i = 0; i < KEY_COUNT; i++) {
        script_succeed(sim, shards_put(sim, 1, shards_name_key(i)), SHARDS_PATIENCE_MS);
    }
}

struct outcome *shards_split(struct sim *sim, const char *at, bool waits)
{
    Flotilla__V1__SplitShardRequest request = FLOTILLA__V1__SPLIT_SHARD_REQUEST__INIT;
    request.keyspace = "s";
    request.place_case = FLOTILLA__V1__SPLIT_SHARD_REQUEST__PLACE_KEY;
    request.key = slice_to_field(slice_from_text(at));
    request.no_wait = !waits;
    return script_call(sim, 1, route_admin_split_shard, &request.base);
}

void shards_require_every_key(struct sim *sim, uint64_t node)
{
    for (int i = 0; i < KEY_COUNT; i++) {
        struct outcome *read = shards_get(sim, node, shards_name_key(i), 0);
        script_succeed(sim, read, SHARDS_PATIENCE_MS);
        assert_string_equal(script_read_value(read), shards_value);
    }
}

static struct {
    uint64_t group_id;
    uint64_t node; /* Zero for all. */
} blocked;

static bool is_blocked(uint64_t from, uint64_t to, const script_envelope *envelope)
{
    (void)from;
    return (blocked.node == 0 || blocked.node == to) && envelope->group_id == blocked.group_id;
}

void shards_block(struct sim *sim, uint64_t group_id, uint64_t node)
{
    blocked.group_id = group_id;
    blocked.node = node;
    script_drop(sim, is_blocked);
}
