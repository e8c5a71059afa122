/* The steps are one route call of their own, so that every failure passes through end_sealing(). */
#include "groups/routing/source_seal.h"

#include "groups/machines/kv/kv_command.h"
#include "groups/routing/catalog_call.h"
#include "groups/routing/log_proposal.h"
#include "groups/routing/router_parts.h"

#define SEAL(name) FLOTILLA__DISK__V1__SEAL__SEAL_##name

enum { MAX_SEALS_IN_FLIGHT = 64 };

struct sealing {
    struct route_call call;
    struct seal_order order;
    size_t sent_count; /* Of the keyspace's shards, in order. */
    size_t pending_count;
    struct status failure; /* The first of any group. */
    unsigned miss_count;
};

const Flotilla__Disk__V1__CatalogSource *source_find(const struct directory *directory,
                                                     struct source_id id)
{
    const struct directory_group *group = directory_get_group(directory, id.group_id);
    const struct directory_keyspace *keyspace = directory_get_keyspace(directory, id.keyspace_id);
    if (group != NULL) {
        return group->source;
    }
    return keyspace != NULL ? keyspace->source : NULL;
}

static const struct directory_keyspace *get_keyspace(const struct sealing *sealing)
{
    return directory_get_keyspace(route_get_directory(&sealing->call),
                                  sealing->order.source.keyspace_id);
}

/* Looks at how far the seal has come, and takes the next step. */
static void route_seal(struct route_call *call);

static void take_commit(void *context, const Flotilla__Disk__V1__CatalogResult *result,
                        struct position position)
{
    (void)result;
    (void)position;
    route_seal(context);
}

static void tell_catalog(struct sealing *sealing, Flotilla__Disk__V1__Seal seal)
{
    Flotilla__Disk__V1__CatalogCommand__ChangeSource change =
        FLOTILLA__DISK__V1__CATALOG_COMMAND__CHANGE_SOURCE__INIT;
    change.group_id = sealing->order.source.group_id;
    change.keyspace_id = sealing->order.source.keyspace_id;
    change.seal = seal;
    change.copied = sealing->order.copier != 0;
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_CHANGE_SOURCE;
    command.change_source = &change;
    catalog_call_submit(&sealing->call, &command, take_commit, &sealing->call);
}

/* ---- The groups ---- */

static void take_log_reply(void *context, const struct host_reply *reply)
{
    struct sealing *sealing = context;
    if (route_end_on_failure(&sealing->call, reply)) {
        return;
    }
    struct reader body = reader_make(reply->body);
    struct log_outcome outcome;
    log_take_outcome(reply, &body, &outcome);
    if (status_is_ok(&outcome.status)) {
        tell_catalog(sealing, SEAL(COMPLETE));
    } else {
        route_fail(&sealing->call, &outcome.status);
    }
}

static void seal_log(struct sealing *sealing)
{
    struct buffer command = {0};
    log_operation_append(&(struct log_operation){.kind = LOG_SEAL}, &command);
    route_submit(&sealing->call, (struct host_request){.kind = HOST_WRITE,
                                                       .group_id = sealing->order.source.group_id,
                                                       .payload = buffer_slice(&command),
                                                       .repeatable = true,
                                                       .needs_sync = true,
                                                       .on_reply = take_log_reply,
                                                       .context = sealing});
    buffer_free(&command);
}

static void seal_more_shards(struct sealing *sealing);

static void check_shard_reply(const struct host_reply *reply, struct status *status)
{
    *status = *reply->status;
    struct arena arena = {0};
    const Flotilla__Disk__V1__KvControlReply *shard =
        message_unpack(&flotilla__disk__v1__kv_control_reply__descriptor, reply->body, &arena);
    if (status_is_ok(status) && (shard == NULL || shard->mode == NULL || !shard->mode->sealed)) {
        status_fail(status, REASON_OUTCOME_UNKNOWN, "a shard has not confirmed its seal");
    }
    arena_free(&arena);
}

static void take_shard_reply(void *context, const struct host_reply *reply)
{
    struct sealing *sealing = context;
    sealing->pending_count--;
    if (status_is_ok(&sealing->failure)) {
        check_shard_reply(reply, &sealing->failure);
    }
    seal_more_shards(sealing);
}

static void seal_shard(struct sealing *sealing, const struct directory_shard *shard)
{
    Flotilla__Disk__V1__KvControl control = FLOTILLA__DISK__V1__KV_CONTROL__INIT;
    control.range_start = slice_to_field(shard->range_start);
    control.range_end = slice_to_field(shard->range_end);
    control.copier = sealing->order.copier;
    control.action_case = FLOTILLA__DISK__V1__KV_CONTROL__ACTION_SEAL;
    control.seal = true;
    KvCommand command = FLOTILLA__DISK__V1__KV_COMMAND__INIT;
    command.control = &control;
    struct buffer payload = {0};
    message_append(&command.base, &payload);
    sealing->pending_count++;
    route_submit(&sealing->call, (struct host_request){.kind = HOST_WRITE,
                                                       .group_id = shard->group->id,
                                                       .payload = buffer_slice(&payload),
                                                       .repeatable = true,
                                                       .needs_sync = true,
                                                       .on_reply = take_shard_reply,
                                                       .context = sealing});
    buffer_free(&payload);
}

static void resume(void *context, bool closed)
{
    if (closed) {
        route_refuse(context, REASON_CLOSED, "this node is stopping");
    } else {
        route_seal(context);
    }
}

static void seal_more_shards(struct sealing *sealing)
{
    const struct directory_keyspace *keyspace = get_keyspace(sealing);
    while (keyspace != NULL && status_is_ok(&sealing->failure) &&
           sealing->sent_count < keyspace->shard_count &&
           sealing->pending_count < MAX_SEALS_IN_FLIGHT) {
        seal_shard(sealing, &keyspace->shards[sealing->sent_count++]);
    }
    if (sealing->pending_count > 0) {
        return;
    }
    if (status_is_ok(&sealing->failure)) {
        tell_catalog(sealing, SEAL(COMPLETE));
    } else if (sealing->failure.reason != REASON_STALE_ROUTE ||
               !route_pause(&sealing->call, &sealing->miss_count, resume, &sealing->call)) {
        route_fail(&sealing->call, &sealing->failure);
    }
}

static bool is_at_rest(void *context)
{
    const struct directory_keyspace *keyspace = get_keyspace(context);
    for (size_t i = 0; keyspace != NULL && i < keyspace->shard_count; i++) {
        if (keyspace->shards[i].group->reshaping.id != 0) {
            return false;
        }
    }
    return true;
}

static void seal_shards(void *context, bool at_rest)
{
    struct sealing *sealing = context;
    if (!at_rest) {
        route_refuse(&sealing->call, REASON_NO_QUORUM, "a split or a merge has not ended");
        return;
    }
    sealing->sent_count = 0;
    sealing->failure = (struct status){0};
    seal_more_shards(sealing);
}

/* ---- The whole ---- */

static void route_seal(struct route_call *call)
{
    struct sealing *sealing = CONTAINER_OF(call, struct sealing, call);
    const Flotilla__Disk__V1__CatalogSource *source =
        source_find(route_get_directory(call), sealing->order.source);
    if (source == NULL) {
        route_refuse(call, REASON_NOT_FOUND, "it has just been deleted");
    } else if (source->seal == SEAL(COMPLETE)) {
        route_succeed(call, NULL);
    } else if (source->seal != SEAL(BEGUN)) {
        tell_catalog(sealing, SEAL(BEGUN));
    } else if (sealing->order.source.keyspace_id != 0) {
        catalog_call_await(call, call->deadline_ms, is_at_rest, seal_shards, sealing);
    } else if (sealing->order.copier == 0) {
        seal_log(sealing);
    } else {
        tell_catalog(sealing, SEAL(COMPLETE));
    }
}

static void end_sealing(struct route_call *call, const struct status *status,
                        const ProtobufCMessage *response)
{
    (void)response;
    const struct seal_order *order = &CONTAINER_OF(call, struct sealing, call)->order;
    const Flotilla__Disk__V1__CatalogSource *source =
        source_find(route_get_directory(call), order->source);
    struct status told = *status;
    if (source != NULL && source->seal == SEAL(COMPLETE)) {
        told = (struct status){0};
    } else if (source != NULL && source->seal == SEAL(BEGUN) &&
               status->reason != REASON_PRECONDITION_FAILED) {
        status_fail(&told, REASON_OUTCOME_UNKNOWN,
                    "the seal has begun, and ends once each group has a quorum and no split or "
                    "merge is left; repeat the call to wait for that");
    }
    order->on_end(order->context, &told);
}

void source_seal(struct router *router, const struct seal_order *order)
{
    struct sealing *sealing = ARENA_NEW(order->arena, struct sealing);
    sealing->order = *order;
    sealing->call = (struct route_call){.router = router,
                                        .handler = route_seal,
                                        .arena = order->arena,
                                        .deadline_ms = order->deadline_ms,
                                        .finish = end_sealing};
    route_seal(&sealing->call);
}
