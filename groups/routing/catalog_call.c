/* Proposes a catalog command for a call, and polls for what the call waits on. */
#include "groups/routing/catalog_call.h"

#include "groups/common/limits.h"
#include "groups/routing/router_parts.h"

enum { REQUEST_ID_WORDS = 2, FIRST_POLL_MS = 2, MAX_POLL_MS = 50, HEARTBEAT_WAIT_SILENCES = 2 };

static bool was_heard(const struct router *router, uint64_t node_id)
{
    return node_report_was_heard(host_get_node_report(router->host, node_id));
}

/* ---- Commands ---- */

struct submission {
    struct route_call *call;
    catalog_call_handler *handler;
    void *context;
    const Flotilla__Disk__V1__CatalogResult *result;
    struct position position;
};

static void take_local_reply(void *context, const struct host_reply *reply)
{
    const struct submission *submission = context;
    if (status_is_ok(reply->status) && submission->result != NULL) {
        submission->handler(submission->context, submission->result, submission->position);
    } else {
        route_refuse(submission->call, REASON_OUTCOME_UNKNOWN,
                     "the catalog has taken the change, but this node has not seen it yet; ask "
                     "another node how things stand");
    }
}

static void take_commit(void *context, const struct host_reply *reply)
{
    struct submission *submission = context;
    struct route_call *call = submission->call;
    /* What the host lets through after a lost attempt was recorded under the request id. */
    if (reply->status->reason == REASON_OUTCOME_UNKNOWN) {
        route_refuse(call, REASON_OUTCOME_UNKNOWN,
                     "the change was not confirmed and may still take effect; repeat the call");
        return;
    }
    if (!status_is_ok(reply->status)) {
        route_fail(call, reply->status);
        return;
    }
    submission->result =
        message_unpack(&flotilla__disk__v1__catalog_result__descriptor, reply->body, call->arena);
    submission->position = reply->position;
    /* This node's replica answers only after it has told every loop what it has applied. */
    route_submit(call, (struct host_request){.kind = HOST_STALE_READ,
                                             .group_id = CATALOG_GROUP_ID,
                                             .node_id = call->router->node_id,
                                             .after = reply->position,
                                             .on_reply = take_local_reply,
                                             .context = submission});
}

/* A node that has just started takes every peer for live. What cannot be undone needs more. */
static bool counts_as_live(const struct router *router,
                           const Flotilla__Disk__V1__CatalogCommand *command, uint64_t node_id)
{
    bool is_final =
        command->action_case == FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_DENY_NODE ||
        (command->action_case == FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_REMOVE_NODE &&
         command->remove_node->force);
    return host_is_node_live(router->host, node_id) && (!is_final || was_heard(router, node_id));
}

void catalog_call_submit(struct route_call *call, Flotilla__Disk__V1__CatalogCommand *command,
                         catalog_call_handler *handler, void *context)
{
    const struct router *router = call->router;
    command->epoch_seed = router->platform->random(router->platform);
    uint64_t *request_id = ARENA_ARRAY(call->arena, uint64_t, REQUEST_ID_WORDS);
    for (size_t i = 0; i < REQUEST_ID_WORDS; i++) {
        request_id[i] = router->platform->random(router->platform);
    }
    command->request_id =
        slice_to_field(slice_make(request_id, REQUEST_ID_WORDS * sizeof(*request_id)));

    command->silent_node_ids = ARENA_ARRAY(call->arena, uint64_t, LIMIT_NODES);
    command->n_silent_node_ids = 0;
    for (const struct directory_node *node = directory_next_node(router->directory, 0);
         node != NULL; node = directory_next_node(router->directory, node->id)) {
        if (!counts_as_live(router, command, node->id)) {
            command->silent_node_ids[command->n_silent_node_ids++] = node->id;
        }
    }

    struct submission *submission = ARENA_NEW(call->arena, struct submission);
    *submission = (struct submission){.call = call, .handler = handler, .context = context};
    route_submit(call, (struct host_request){.kind = HOST_WRITE,
                                             .group_id = CATALOG_GROUP_ID,
                                             .payload = message_pack(&command->base, call->arena),
                                             .repeatable = true,
                                             .on_reply = take_commit,
                                             .context = submission});
}

/* ---- Waiting ---- */

struct wait {
    const struct router *router;
    uint64_t deadline_ms;
    uint64_t pause_ms;
    catalog_call_condition *condition;
    catalog_call_wait_handler *handler;
    void *context;
};

static void poll_condition(void *context, bool closed)
{
    struct wait *wait = context;
    uint64_t now_ms = wait->router->platform->now_ms(wait->router->platform);
    bool met = wait->condition(wait->context);
    if (met || closed || now_ms >= wait->deadline_ms) {
        wait->handler(wait->context, met);
        return;
    }
    uint64_t due_ms = MIN(now_ms + wait->pause_ms, wait->deadline_ms);
    wait->pause_ms = MIN(2 * wait->pause_ms, MAX_POLL_MS);
    host_call_later(wait->router->host, due_ms, poll_condition, wait);
}

void catalog_call_await(struct route_call *call, uint64_t deadline_ms,
                        catalog_call_condition *condition, catalog_call_wait_handler *handler,
                        void *context)
{
    struct wait *wait = ARENA_NEW(call->arena, struct wait);
    *wait = (struct wait){.router = call->router,
                          .deadline_ms = MIN(deadline_ms, call->deadline_ms),
                          .pause_ms = FIRST_POLL_MS,
                          .condition = condition,
                          .handler = handler,
                          .context = context};
    poll_condition(wait, false);
}

static bool are_live_nodes_heard(void *context)
{
    const struct router *router = ((const struct route_call *)context)->router;
    for (const struct directory_node *node = directory_next_node(router->directory, 0);
         node != NULL; node = directory_next_node(router->directory, node->id)) {
        if (host_is_node_live(router->host, node->id) && !was_heard(router, node->id)) {
            return false;
        }
    }
    return true;
}

static void run_again(void *context, bool heard)
{
    (void)heard;
    struct route_call *call = context;
    call->heartbeats_awaited = true;
    call->handler(call);
}

bool catalog_call_prefer_heartbeats(struct route_call *call)
{
    if (call->heartbeats_awaited || are_live_nodes_heard(call)) {
        return true;
    }
    uint64_t max_ms = HEARTBEAT_WAIT_SILENCES * call->router->node_silent_ms;
    catalog_call_await(call, route_limit_wait(call, max_ms), are_live_nodes_heard, run_again, call);
    return false;
}
