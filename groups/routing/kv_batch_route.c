/* Batch: sorts the operations by shard, and sends each shard its part as one command.
 *
 * The reply's room is shared. A get whose value no longer fits can be refused afterwards, so parts
 * normally run side by side. A write that returns a value must be refused before it takes effect,
 * so if there is one, the parts run in turn and each is told how much room is left.
 *
 * An alarm refuses a whole command, so a part is then sent again without its puts. */
#include <stdlib.h>

#include "groups/routing/kv_exchange.h"
#include "groups/routing/kv_responses.h"
#include "groups/routing/kv_routes.h"

enum { MAX_OPEN_PARTS = 32 };

struct slot {
    size_t number;                       /* Of the operation in the batch. */
    const struct directory_shard *shard; /* Only until the handler returns. */
    KvRequest *request;
};

struct part {
    struct batch *batch;
    struct kv_target target;
    struct slot *slots;
    size_t slot_count;
};

struct batch {
    struct route_call *call;
    Flotilla__V1__BatchResponse *response;
    struct part *parts;
    size_t part_count;
    size_t started_count;
    size_t open_count;
    size_t max_open_count;
    size_t reply_bytes;
    size_t sent_count;  /* Of operations. */
    size_t stale_count; /* Of those, the ones that were refused for a stale route. */
};

static void fail_operation(struct batch *batch, size_t number, const struct status *status)
{
    Flotilla__V1__OperationResult *result =
        message_create(&flotilla__v1__operation_result__descriptor, batch->call->arena);
    result->kind_case = FLOTILLA__V1__OPERATION_RESULT__KIND_ERROR;
    result->error = route_make_error(batch->call, status);
    batch->response->results[number] = result;
    batch->stale_count += status->reason == REASON_STALE_ROUTE;
}

static void fail_part(const struct part *part, const struct status *status)
{
    for (size_t i = 0; i < part->slot_count; i++) {
        fail_operation(part->batch, part->slots[i].number, status);
    }
}

static bool take_room(struct batch *batch, const KvRequest *request, const KvOutcome *outcome,
                      struct status *status)
{
    size_t bytes = kv_measure_outcome(outcome);
    if (batch->reply_bytes + bytes > KV_REPLY_ROOM_BYTES) {
        return status_fail(
            status, kv_request_writes(request) ? REASON_OUTCOME_UNKNOWN : REASON_TOO_LARGE,
            "the reply would hold more than %d bytes of keys and values; ask for fewer in one call",
            KV_REPLY_ROOM_BYTES);
    }
    batch->reply_bytes += bytes;
    return true;
}

/* Only what fits is copied into the call's arena. */
static void keep_result(struct batch *batch, const struct slot *slot, KvResult *result)
{
    struct arena *arena = batch->call->arena;
    for (size_t i = 0; i < result->n_items; i++) {
        KvItem *item = result->items[i];
        item->key = slice_to_field(arena_copy(arena, slice_from_field(item->key)));
        item->value = slice_to_field(arena_copy(arena, slice_from_field(item->value)));
    }
    batch->response->results[slot->number] =
        kv_make_operation_result(slot->request->operation, result, arena);
}

static void take_outcomes(const struct part *part, const struct host_reply *reply,
                          KvOutcome *const *outcomes)
{
    struct batch *batch = part->batch;
    /* Names this entry even if its requests took effect in earlier ones. */
    KvOutcome written = FLOTILLA__DISK__V1__KV_OUTCOME__INIT;
    for (size_t i = 0; i < part->slot_count; i++) {
        const struct slot *slot = &part->slots[i];
        struct status status;
        if (!kv_check_outcome(reply, slot->request, outcomes[i], &status) ||
            !take_room(batch, slot->request, outcomes[i], &status)) {
            fail_operation(batch, slot->number, &status);
            continue;
        }
        keep_result(batch, slot, outcomes[i]->results[0]);
        if (kv_request_writes(slot->request)) {
            written.revision = MAX(written.revision, outcomes[i]->revision);
        }
    }
    if (written.revision != 0) {
        batch->response->tokens[batch->response->n_tokens++] =
            kv_make_token(&part->target, reply, &written, batch->call->arena);
    }
}

/* Returns whether the part had puts and has other operations left. */
static bool fail_puts(struct part *part, const struct status *status)
{
    size_t asked_count = part->slot_count;
    part->slot_count = 0;
    for (size_t i = 0; i < asked_count; i++) {
        if (kv_request_adds_data(part->slots[i].request)) {
            fail_operation(part->batch, part->slots[i].number, status);
        } else {
            part->slots[part->slot_count++] = part->slots[i];
        }
    }
    return part->slot_count > 0 && part->slot_count < asked_count;
}

static void start_part(struct part *part);
static void advance(struct batch *batch);

static void take_reply(void *context, const struct host_reply *reply)
{
    struct part *part = context;
    struct arena arena = {0};
    struct status status;
    const KvReply *decoded = kv_read_reply(reply, part->slot_count, &arena, &status);
    if (decoded != NULL) {
        take_outcomes(part, reply, decoded->outcomes);
    } else if (status.reason == REASON_NO_SPACE && fail_puts(part, &status)) {
        start_part(part);
    } else {
        fail_part(part, &status);
    }
    arena_free(&arena);
    part->batch->open_count--;
    advance(part->batch);
}

static void start_part(struct part *part)
{
    struct batch *batch = part->batch;
    KvCommand command = FLOTILLA__DISK__V1__KV_COMMAND__INIT;
    command.reserved_reply_bytes = (uint32_t)batch->reply_bytes;
    command.n_requests = part->slot_count;
    command.requests = ARENA_ARRAY(batch->call->arena, KvRequest *, part->slot_count);
    for (size_t i = 0; i < part->slot_count; i++) {
        command.requests[i] = part->slots[i].request;
    }
    struct host_request request = {
        .group_id = part->target.group_id, .on_reply = take_reply, .context = part};
    kv_submit(batch->call, &command, request);
    batch->open_count++;
}

static void advance(struct batch *batch)
{
    while (batch->started_count < batch->part_count && batch->open_count < batch->max_open_count) {
        start_part(&batch->parts[batch->started_count++]);
    }
    if (batch->open_count > 0) {
        return;
    }
    if (batch->sent_count > 0 && batch->stale_count == batch->sent_count) {
        struct status status;
        status_fail(&status, REASON_STALE_ROUTE, "the keyspace's shards have changed; try again");
        route_fail_or_restart(batch->call, &status);
    } else {
        route_succeed(batch->call, &batch->response->base);
    }
}

static KvRequest *translate(struct kv_translator *translator, const Flotilla__V1__Operation *asked)
{
    struct kv_walk walk;
    ProtobufCBinaryData request_id;
    KvOperation *operation = kv_translate_operation(translator, asked, &walk, &request_id);
    if (operation == NULL) {
        return NULL;
    }
    if (kv_get_operation_key(operation).size == 0) {
        status_fail(&translator->status, REASON_INVALID_ARGUMENT,
                    "an operation in a batch has one key; use Scan, Delete or Txn for more");
        return NULL;
    }
    return kv_make_request(translator, operation, request_id);
}

static bool returns_previous(const KvOperation *operation)
{
    return (operation->kind_case == KV_KIND(PUT) && operation->put->return_previous) ||
           (operation->kind_case == KV_KIND(DELETE_KEY) && operation->delete_key->return_previous);
}

static int compare_slots(const void *left, const void *right)
{
    const struct slot *a = left;
    const struct slot *b = right;
    uint64_t a_id = a->shard->group->id;
    uint64_t b_id = b->shard->group->id;
    return a_id != b_id ? (a_id > b_id) - (a_id < b_id)
                        : (a->number > b->number) - (a->number < b->number);
}

static void plan_parts(struct batch *batch, struct kv_translator *translator,
                       const Flotilla__V1__BatchRequest *asked)
{
    struct arena *arena = batch->call->arena;
    struct slot *slots = ARENA_ARRAY(arena, struct slot, asked->n_operations);
    for (size_t i = 0; i < asked->n_operations; i++) {
        KvRequest *request = translate(translator, asked->operations[i]);
        if (request == NULL) {
            fail_operation(batch, i, &translator->status);
            continue;
        }
        struct slice key = kv_get_operation_key(request->operation);
        slots[batch->sent_count++] =
            (struct slot){i, kv_find_shard(translator->keyspace, key), request};
        if (returns_previous(request->operation)) {
            batch->max_open_count = 1;
        }
    }
    qsort(slots, batch->sent_count, sizeof *slots, compare_slots);

    size_t max_parts = MIN(batch->sent_count, translator->keyspace->shard_count);
    batch->parts = ARENA_ARRAY(arena, struct part, max_parts);
    batch->response->tokens = ARENA_ARRAY(arena, ProtobufCBinaryData, max_parts);
    for (size_t i = 0; i < batch->sent_count; i++) {
        if (i == 0 || slots[i].shard != slots[i - 1].shard) {
            struct part *part = &batch->parts[batch->part_count++];
            *part = (struct part){batch, kv_make_target(slots[i].shard, arena), &slots[i], 0};
            batch->reply_bytes += kv_measure_token(&part->target);
        }
        batch->parts[batch->part_count - 1].slot_count++;
    }
}

void route_kv_batch(struct route_call *call)
{
    const Flotilla__V1__BatchRequest *asked = (const Flotilla__V1__BatchRequest *)call->request;
    struct kv_translator translator;
    if (!kv_start_translator(&translator, call, asked->keyspace)) {
        return;
    }
    if (asked->n_operations == 0 || asked->n_operations > LIMIT_OPERATIONS) {
        route_refuse(call, asked->n_operations == 0 ? REASON_INVALID_ARGUMENT : REASON_TOO_LARGE,
                     "the batch has %zu operations, and must have 1 to %d", asked->n_operations,
                     LIMIT_OPERATIONS);
        return;
    }
    struct batch *batch = ARENA_NEW(call->arena, struct batch);
    batch->call = call;
    batch->max_open_count = MAX_OPEN_PARTS;
    batch->response = KV_NEW_RESPONSE(call->arena, batch);
    batch->response->n_results = asked->n_operations;
    batch->response->results =
        ARENA_ARRAY(call->arena, Flotilla__V1__OperationResult *, asked->n_operations);
    plan_parts(batch, &translator, asked);
    if (batch->reply_bytes > KV_REPLY_ROOM_BYTES) {
        route_refuse(call, REASON_TOO_LARGE,
                     "the tokens of the batch's %zu shards would not fit a reply; split it",
                     batch->part_count);
        return;
    }
    advance(batch);
}
