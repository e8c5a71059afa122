/* One call is a series of attempts. Each gets only a part of the time, so that a node that froze or
 * lost its peers cannot use it all up, and each failure moves on to the next endpoint. */
#include "server/cli/client.h"

#include "base/macros.h"
#include "base/quantity.h"
#include "server/runtime/system.h"

enum {
    REQUEST_ID_BYTES = 16,
    FIRST_ATTEMPT_MS = 2000,
    MIN_ATTEMPT_MS = 50,
    FIRST_PAUSE_MS = 20,
    MAX_PAUSE_MS = 400,
};

struct attempt {
    const struct method *method;
    struct arena *arena;
    struct endpoint target;
    bool is_done;
    void *reply;
    struct failure failure;
};

bool client_open(struct client *client, const struct endpoint_list *endpoints, uint64_t timeout_ms,
                 bool keeps_to_endpoints, struct failure *failure)
{
    *client = (struct client){.timeout_ms = timeout_ms,
                              .keeps_to_endpoints = keeps_to_endpoints,
                              .leaders.endpoints = &client->endpoints};
    int result = uv_loop_init(&client->loop);
    if (result != 0) {
        return failure_set(failure, "IO_ERROR", "cannot start: %s", uv_strerror(result));
    }
    return endpoints_open(&client->endpoints, &client->loop, endpoints, failure);
}

void client_close(struct client *client)
{
    if (client->endpoints.loop == NULL) {
        return;
    }
    client_end_stream(client);
    leaders_close(&client->leaders);
    endpoints_close(&client->endpoints);
    while (uv_run(&client->loop, UV_RUN_DEFAULT) != 0) {
    }
    uv_loop_close(&client->loop);
}

ProtobufCBinaryData client_draw_request_id(struct arena *arena)
{
    ProtobufCBinaryData id = {REQUEST_ID_BYTES, arena_bytes(arena, REQUEST_ID_BYTES)};
    system_fill_random(id.data, id.len);
    return id;
}

static void finish_attempt(struct client *client)
{
    client->attempt->is_done = true;
    client->attempt = NULL;
    uv_stop(&client->loop);
}

static void take_reply(void *context, void *message, struct slice bytes)
{
    (void)message;
    struct client *client = context;
    struct attempt *attempt = client->attempt;
    if (attempt == NULL) {
        return;
    }
    const struct method *method = attempt->method;
    void *reply = message_unpack(method->reply_type, bytes, attempt->arena);
    const Flotilla__V1__Error *error = reply != NULL && method->find_stream_error != NULL
                                           ? method->find_stream_error(reply)
                                           : NULL;
    if (reply == NULL) {
        failure_set(&attempt->failure, "OUTCOME_UNKNOWN", "the reply is malformed");
    } else if (error != NULL) {
        failure_set(&attempt->failure, error->reason, "%s", error->message);
    } else {
        attempt->reply = reply;
    }
    finish_attempt(client);
}

static void take_error(struct client *client, const struct rpc_result *result)
{
    const struct rpc_status *status = &result->status;
    struct failure *failure = &client->attempt->failure;
    const char *address = client->attempt->target.address;
    if (status->reason[0] != '\0') {
        failure_set(failure, status->reason, "%s", status->message);
    } else if (status->code == RPC_UNIMPLEMENTED) {
        failure_set(failure, "UNIMPLEMENTED",
                    "%s does not serve %s; check that it is the right server and port", address,
                    client->attempt->method->path);
    } else {
        /* Without a reason, no code proves that nothing happened. */
        failure_set(failure, result->never_handled ? "UNREACHABLE" : "OUTCOME_UNKNOWN", "%s: %s",
                    address, status->message);
    }
    finish_attempt(client);
}

static void finish_unary(void *context, const struct rpc_result *result)
{
    struct client *client = context;
    if (result->status.code == RPC_OK) {
        const struct method *method = client->attempt->method;
        client->hinted_method = method->effect != CALL_READS ? method : NULL;
        client->hint = leader_hint_parse(result->hint);
        take_reply(context, NULL, result->bytes);
    } else {
        take_error(context, result);
    }
}

static void finish_stream(void *context, const struct rpc_result *result)
{
    struct client *client = context;
    client->stream = NULL;
    if (client->attempt != NULL) {
        take_error(client, result);
    }
    uv_stop(&client->loop);
}

void client_end_stream(struct client *client)
{
    if (client->stream != NULL) {
        rpc_stream_cancel(client->stream);
    }
    while (client->stream != NULL) {
        uv_run(&client->loop, UV_RUN_ONCE);
    }
}

static void run_attempt(struct client *client, struct attempt *attempt,
                        const ProtobufCMessage *request, uint64_t timeout_ms)
{
    static const struct rpc_stream_events events = {.on_message = take_reply,
                                                    .on_end = finish_stream};
    struct rpc_channel *channel = attempt->target.channel;
    struct rpc_call_options options = {.path = attempt->method->path};
    client->attempt = attempt;
    uv_update_time(&client->loop);
    if (attempt->method->find_stream_error == NULL) {
        options.timeout_ms = timeout_ms;
        rpc_channel_call(channel, &options, request, finish_unary, client);
        while (!attempt->is_done) {
            uv_run(&client->loop, UV_RUN_ONCE);
        }
        return;
    }
    if (client->stream == NULL) {
        client->stream = rpc_channel_open_stream(channel, &options, &events, client);
    }
    rpc_stream_send(client->stream, request);
    endpoints_wait(&client->endpoints, timeout_ms, &attempt->is_done);
    if (!attempt->is_done) {
        client->attempt = NULL;
        failure_set(&attempt->failure, "OUTCOME_UNKNOWN", "%s: no reply in time",
                    attempt->target.address);
    }
    if (attempt->reply == NULL) {
        client_end_stream(client);
    }
}

void client_move_on(struct client *client)
{
    client->hinted_method = NULL;
    client->current_is_live = false;
    client->current = (client->current + 1) % client->endpoints.count;
}

static uint64_t get_time_left_ms(uint64_t deadline_ms)
{
    uint64_t now_ms = system_now_ms();
    return deadline_ms > now_ms ? deadline_ms - now_ms : 0;
}

/* The last attempt is often cut short by the deadline, and then says less than those before it. */
static void keep_most_telling(struct failure *kept, const struct failure *next)
{
    bool is_vague = failure_has_reason(next, "UNREACHABLE") || next->exit_code != CLI_UNAVAILABLE;
    if (kept->exit_code == CLI_OK || failure_has_reason(kept, "UNREACHABLE") || !is_vague) {
        *kept = *next;
    }
}

static void explain_giving_up(const struct client *client, const struct method *method,
                              struct failure *failure)
{
    if (method->effect != CALL_READS && client->was_in_doubt) {
        failure_set(failure, "OUTCOME_UNKNOWN",
                    "the write may still take effect, so check before you repeat it (%s)",
                    failure->message);
    } else if (failure->exit_code == CLI_OUTCOME_UNKNOWN) {
        failure_set(failure, "TIMEOUT",
                    "no answer within %s (%s); see `flotilla status`, or raise --timeout",
                    quantity_format_duration(client->timeout_ms).text, failure->message);
    }
}

/* Returns whether it chose the leader. If it finds no target, it sets the attempt's failure. */
static bool choose_target(struct client *client, struct attempt *attempt, uint64_t deadline_ms)
{
    if (client->hinted_method == attempt->method && !client->keeps_to_endpoints) {
        const struct leader_hint *hint = &client->hint;
        attempt->target = (struct endpoint){
            hint->address, leaders_find_channel(&client->leaders, hint->address, hint->cluster_id)};
        if (attempt->target.channel != NULL) {
            return true;
        }
    }
    client->current_is_live =
        client->current_is_live ||
        endpoints_find_live(&client->endpoints, MAX(get_time_left_ms(deadline_ms), 1),
                            &client->current, &attempt->failure);
    if (client->current_is_live) {
        attempt->target = client->endpoints.items[client->current];
    }
    return false;
}

void *client_call(struct client *client, const struct method *method,
                  const ProtobufCMessage *request, struct arena *arena, struct failure *failure)
{
    uint64_t deadline_ms = system_now_ms() + client->timeout_ms;
    uint64_t attempt_ms = FIRST_ATTEMPT_MS;
    uint64_t pause_ms = FIRST_PAUSE_MS;
    struct failure kept = {0};
    client->was_in_doubt = false;
    do {
        struct attempt attempt = {.method = method, .arena = arena};
        bool is_direct = choose_target(client, &attempt, deadline_ms);
        if (attempt.target.channel != NULL) {
            uint64_t left_ms = MAX(get_time_left_ms(deadline_ms), 1);
            bool can_move = (is_direct || client->endpoints.count > 1) &&
                            method->effect != CALL_WRITES_ONCE && !method->needs_whole_timeout;
            run_attempt(client, &attempt, request, can_move ? MIN(attempt_ms, left_ms) : left_ms);
            attempt_ms = MIN(attempt_ms + attempt_ms / 2, client->timeout_ms);
        }
        if (attempt.reply != NULL) {
            return attempt.reply;
        }
        bool is_in_doubt = attempt.failure.exit_code == CLI_OUTCOME_UNKNOWN;
        if (!is_in_doubt && attempt.failure.exit_code != CLI_UNAVAILABLE) {
            *failure = attempt.failure;
            if (!failure_is_verdict(failure->reason)) {
                explain_giving_up(client, method, failure);
            }
            return NULL;
        }
        keep_most_telling(&kept, &attempt.failure);
        client->was_in_doubt |= is_in_doubt;
        leaders_suspend(&client->leaders, attempt.target.channel);
        client_move_on(client);
        if (is_in_doubt && method->effect == CALL_WRITES_ONCE) {
            break;
        }
        endpoints_wait(&client->endpoints, MIN(pause_ms, get_time_left_ms(deadline_ms)), NULL);
        pause_ms = MIN(2 * pause_ms, (uint64_t)MAX_PAUSE_MS);
    } while (get_time_left_ms(deadline_ms) >= MIN_ATTEMPT_MS);
    *failure = kept;
    explain_giving_up(client, method, failure);
    return NULL;
}
