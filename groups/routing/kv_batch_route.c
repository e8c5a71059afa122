/* Batch: sorts the operations by shard, and sends each shard its part as one command.
 *
 * The reply's room is shared. A get whose value no longer fits can be refused afterwards, so parts
 * normally run side by side. A write that returns a value must be refused before it takes effect,
 * so if there is one, the parts run in turn and each is told how much room is left.
 *
 * Operations that met no owner of their keys are sorted anew, and sent in a later round.
 *
 * An alarm refuses a whole command, so a part is then sent again without its puts. */
#include <stdlib.h>

#include "groups/routing/kv_exchange.h"
#include "groups/routing/kv_responses.h"
#include "groups/routing/kv_routes.h"

enum { MAX_OPEN_PARTS = 32 };

struct slot {
    size_t number;                       /* Of the operation in the batch. */
    const struct directory_shard *shard; /* Only while the round is planned. */
    KvRequest *request;
    bool after_lost_attempt;
};

struct part {
    struct batch *batch;
    struct slot *slots;
    size_t slot_count;
    uint64_t group_id;
    size_t token_bytes; /* Set aside from the reply's room. */
};

struct batch {
    struct route_call *call;
    uint64_t keyspace_id;
    Flotilla__V1__BatchResponse *response;
    size_t reply_bytes;
    size_t max_open_count;
    unsigned miss_count;

    /* The round. Each array has room for all operations. An operation that has no result when its
     * round ends is in the next. */
    struct slot *slots;
    size_t slot_count;
    KvRequest **requests;
    struct part *parts;
    size_t part_count;
    size_t started_count;
    size_t open_count;
};

static void fail_operation(struct batch *batch, size_t number, const struct status *status)
{
    Flotilla__V1__OperationResult *result =
        message_create(&flotilla__v1__operation_result__descriptor, batch->call->arena);
    result->kind_case = FLOTILLA__V1__OPERATION_RESULT__KIND_ERROR;
    result->error = route_make_error(batch->call, status);
    batch->response->results[number] = result;
}

/* For operations that are not sent again. */
static void fail_slots(struct batch *batch, const struct slot *slots, size_t count,
                       const struct status *status)
{
    struct status unconfirmed;
    status_fail_unconfirmed(&unconfirmed);
    for (size_t i = 0; i < count; i++) {
        fail_operation(batch, slots[i].number, slots[i].after_lost_attempt ? &unconfirmed : status);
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

static void take_outcomes(const struct part *part, struct kv_receipt receipt)
{
    struct batch *batch = part->batch;
    bool lost_now = receipt.reply.after_lost_attempt;
    /* Names this entry even if its requests took effect in earlier ones. */
    KvOutcome written = FLOTILLA__DISK__V1__KV_OUTCOME__INIT;
    for (size_t i = 0; i < part->slot_count; i++) {
        struct slot *slot = &part->slots[i];
        slot->after_lost_attempt |= lost_now && kv_request_writes(slot->request);
        if (kv_receipt_is_misrouted(&receipt, i)) {
            continue;
        }
        struct status status;
        receipt.reply.after_lost_attempt = slot->after_lost_attempt;
        const KvOutcome *outcome = kv_read_outcome(&receipt, i, slot->request, &status);
        if (outcome == NULL || !take_room(batch, slot->request, outcome, &status)) {
            fail_operation(batch, slot->number, &status);
            continue;
        }
        keep_result(batch, slot, outcome->results[0]);
        if (kv_request_writes(slot->request)) {
            written.revision = MAX(written.revision, outcome->revision);
        }
    }
    if (written.revision != 0) {
        batch->response->tokens[batch->response->n_tokens++] =
            kv_make_token(&receipt, &written, batch->call->arena);
    } else {
        batch->reply_bytes -= part->token_bytes;
    }
}

/* Returns whether the part had any. Its other operations are left for the next round. */
static bool fail_puts(const struct part *part, const struct status *status)
{
    bool any = false;
    for (size_t i = 0; i < part->slot_count; i++) {
        if (kv_request_adds_data(part->slots[i].request)) {
            fail_slots(part->batch, &part->slots[i], 1, status);
            any = true;
        }
    }
    return any;
}

static void advance(struct batch *batch);

static void take_receipt(void *context, const struct kv_receipt *receipt)
{
    struct part *part = context;
    const struct host_reply *reply = &receipt->reply;
    if (reply->status->reason == REASON_NO_SPACE && !reply->after_lost_attempt &&
        fail_puts(part, reply->status)) {
        part->batch->reply_bytes -= part->token_bytes;
    } else {
        take_outcomes(part, *receipt);
    }
    part->batch->open_count--;
    advance(part->batch);
}

/* NULL if the shard has changed since the round was planned, so that its token may not do. */
static const struct directory_shard *find_shard_of_part(const struct part *part)
{
    const struct directory *directory = route_get_directory(part->batch->call);
    const struct directory_shard *shard = directory_get_shard(directory, part->group_id);
    if (shard == NULL || kv_measure_token(kv_get_shard_range(shard)) > part->token_bytes) {
        return NULL;
    }
    const struct directory_keyspace *keyspace =
        directory_get_keyspace(directory, part->batch->keyspace_id);
    for (size_t i = 0; i < part->slot_count; i++) {
        struct slice key = kv_get_operation_key(part->slots[i].request->operation);
        if (!key_layout_is_within(&keyspace->layout, kv_get_shard_range(shard), key)) {
            return NULL;
        }
    }
    return shard;
}

static void start_part(struct part *part)
{
    struct batch *batch = part->batch;
    const struct directory_shard *shard = find_shard_of_part(part);
    if (shard == NULL) {
        batch->reply_bytes -= part->token_bytes;
        return;
    }
    for (size_t i = 0; i < part->slot_count; i++) {
        batch->requests[i] = part->slots[i].request;
    }
    kv_courier_send(batch->call, &(struct kv_dispatch){.shard = shard,
                                                       .requests = batch->requests,
                                                       .request_count = part->slot_count,
                                                       .reserved_reply_bytes = batch->reply_bytes,
                                                       .receive = take_receipt,
                                                       .context = part});
    batch->open_count++;
}

static void start_round(void *context, bool closed);

static void end_round(struct batch *batch)
{
    size_t sent_count = batch->slot_count;
    batch->slot_count = 0;
    for (size_t i = 0; i < sent_count; i++) {
        if (batch->response->results[batch->slots[i].number] == NULL) {
            batch->slots[batch->slot_count++] = batch->slots[i];
        }
    }
    if (batch->slot_count > 0 && route_pause(batch->call, &batch->miss_count, start_round, batch)) {
        return;
    }
    struct status status;
    status_fail(&status, REASON_STALE_ROUTE, "no shard took the operation in time; try again");
    fail_slots(batch, batch->slots, batch->slot_count, &status);
    route_succeed(batch->call, &batch->response->base);
}

static void advance(struct batch *batch)
{
    while (batch->started_count < batch->part_count && batch->open_count < batch->max_open_count) {
        start_part(&batch->parts[batch->started_count++]);
    }
    if (batch->open_count == 0) {
        end_round(batch);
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

static void plan_parts(struct batch *batch, const struct directory_keyspace *keyspace)
{
    struct slot *slots = batch->slots;
    for (size_t i = 0; i < batch->slot_count; i++) {
        slots[i].shard = kv_find_shard(keyspace, kv_get_operation_key(slots[i].request->operation));
    }
    qsort(slots, batch->slot_count, sizeof *slots, compare_slots);

    batch->part_count = batch->started_count = 0;
    for (size_t i = 0; i < batch->slot_count; i++) {
        const struct directory_shard *shard = slots[i].shard;
        if (i == 0 || shard != slots[i - 1].shard) {
            struct part *part = &batch->parts[batch->part_count++];
            *part = (struct part){.batch = batch,
                                  .slots = &slots[i],
                                  .group_id = shard->group->id,
                                  .token_bytes = kv_measure_token(kv_get_shard_range(shard))};
            batch->reply_bytes += part->token_bytes;
        }
        batch->parts[batch->part_count - 1].slot_count++;
    }
}

/* Whether no operation has a result, or can have taken effect. */
static bool is_untouched(const struct batch *batch)
{
    for (size_t i = 0; i < batch->slot_count; i++) {
        if (batch->slots[i].after_lost_attempt) {
            return false;
        }
    }
    return batch->slot_count == batch->response->n_results;
}

static void start_round(void *context, bool closed)
{
    (void)closed;
    struct batch *batch = context;
    struct status status;
    const struct directory_keyspace *keyspace =
        kv_find_keyspace_again(batch->call, batch->keyspace_id, &status);
    if (keyspace == NULL && is_untouched(batch)) {
        route_fail_or_restart(batch->call, &status);
        return;
    }
    if (keyspace == NULL) {
        status_fail(&status, REASON_NOT_FOUND, "the keyspace has been deleted");
    } else {
        plan_parts(batch, keyspace);
        if (batch->reply_bytes <= KV_REPLY_ROOM_BYTES) {
            advance(batch);
            return;
        }
        status_fail(&status, REASON_TOO_LARGE,
                    "the tokens of the batch's shards would not fit a reply; split it");
    }
    fail_slots(batch, batch->slots, batch->slot_count, &status);
    route_succeed(batch->call, &batch->response->base);
}

static struct batch *make_batch(struct route_call *call, uint64_t keyspace_id, size_t count)
{
    struct arena *arena = call->arena;
    struct batch *batch = ARENA_NEW(arena, struct batch);
    batch->call = call;
    batch->keyspace_id = keyspace_id;
    batch->max_open_count = MAX_OPEN_PARTS;
    batch->slots = ARENA_ARRAY(arena, struct slot, count);
    batch->requests = ARENA_ARRAY(arena, KvRequest *, count);
    batch->parts = ARENA_ARRAY(arena, struct part, count);
    batch->response = KV_NEW_RESPONSE(arena, batch);
    batch->response->n_results = count;
    batch->response->results = ARENA_ARRAY(arena, Flotilla__V1__OperationResult *, count);
    batch->response->tokens = ARENA_ARRAY(arena, ProtobufCBinaryData, count);
    return batch;
}

void route_kv_batch(struct route_call *call)
{
    const Flotilla__V1__BatchRequest *asked = (const Flotilla__V1__BatchRequest *)call->request;
    struct kv_translator translator;
    call->operation_count = MIN(asked->n_operations, LIMIT_OPERATIONS);
    if (!kv_start_translator(&translator, call, asked->keyspace)) {
        return;
    }
    if (asked->n_operations == 0 || asked->n_operations > LIMIT_OPERATIONS) {
        route_refuse(call, asked->n_operations == 0 ? REASON_INVALID_ARGUMENT : REASON_TOO_LARGE,
                     "the batch has %zu operations, and must have 1 to %d", asked->n_operations,
                     LIMIT_OPERATIONS);
        return;
    }
    struct batch *batch = make_batch(call, translator.keyspace->id, asked->n_operations);
    for (size_t i = 0; i < asked->n_operations; i++) {
        KvRequest *request = translate(&translator, asked->operations[i]);
        if (request == NULL) {
            fail_operation(batch, i, &translator.status);
            continue;
        }
        batch->slots[batch->slot_count++] = (struct slot){.number = i, .request = request};
        if (returns_previous(request->operation)) {
            batch->max_open_count = 1;
        }
    }
    start_round(batch, false);
}
