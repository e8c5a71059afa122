/* A failure is not told apart here: the attempt through an endpoint finds and reports its cause. */
#include "server/cli/direct.h"

#include "base/macros.h"
#include "server/runtime/system.h"

enum { ATTEMPT_MS = 2000 };

struct round {
    struct guide *guide;
    const struct method *method;
    struct arena *arena;
    size_t open_count;
};

struct open_call {
    struct round *round;
    struct direct_call *call;
};

struct guide *direct_create_guide(struct client *client, const char *keyspace)
{
    return client->keeps_to_endpoints ? NULL : guide_create(&client->leaders, keyspace);
}

struct rpc_channel *direct_choose(struct guide *guide, struct slice key)
{
    if (guide == NULL) {
        return NULL;
    }
    struct rpc_channel *channel = guide_choose(guide, key);
    if (channel == NULL) {
        guide_refresh(guide);
    }
    return channel;
}

static void take_result(void *context, const struct rpc_result *result)
{
    struct round *round = ((struct open_call *)context)->round;
    struct direct_call *call = ((struct open_call *)context)->call;
    if (round->guide != NULL) {
        guide_learn(round->guide, call->key, call->channel, result);
    }
    if (result->status.code == RPC_OK) {
        call->reply = message_unpack(round->method->reply_type, result->bytes, round->arena);
    }
    const char *reason = result->status.reason;
    call->is_in_doubt = call->reply == NULL && !result->never_handled &&
                        (reason[0] == '\0' || failure_get_exit_code(reason) == CLI_OUTCOME_UNKNOWN);
    round->open_count--;
}

uint64_t direct_call_all(struct client *client, struct guide *guide, const struct method *method,
                         struct direct_call *calls, size_t count, struct arena *arena)
{
    uint64_t start_ms = system_now_ms();
    uint64_t allowed_ms = MIN(client->timeout_ms / 2, (uint64_t)ATTEMPT_MS);
    struct round round = {guide, method, arena, count};
    struct rpc_call_options options = {.path = method->path, .timeout_ms = MAX(allowed_ms, 1)};
    struct open_call *open_calls = ARENA_ARRAY(arena, struct open_call, count);
    uv_update_time(&client->loop);
    for (size_t i = 0; i < count; i++) {
        open_calls[i] = (struct open_call){&round, &calls[i]};
        rpc_channel_call(calls[i].channel, &options, calls[i].request, take_result, &open_calls[i]);
    }
    while (round.open_count > 0) {
        uv_run(&client->loop, UV_RUN_ONCE);
    }
    return client->timeout_ms - MIN(system_now_ms() - start_ms, allowed_ms);
}
