/* Each batch gets one attempt, all at the same time. What is left goes through client_call(), a
 * batch at a time, which also eases off a cluster that is overloaded. */
#include "server/cli/importer.h"

#include <inttypes.h>

#include "base/containers.h"
#include "flotilla/v1/kv.pb-c.h"
#include "groups/common/limits.h"
#include "server/cli/direct.h"
#include "server/runtime/system.h"

enum { BATCH_BYTES = 1 * MIB, RETRY_PAUSE_MS = 100 };

struct put {
    Flotilla__V1__Operation operation;
    Flotilla__V1__PutRequest request;
    uint64_t number;
    uint64_t line;
    uint32_t crowded_out_count;
    bool is_done;
    UT_hash_handle hh;
};

struct batch {
    struct rpc_channel *channel;
    Flotilla__V1__BatchRequest request;
    Flotilla__V1__Operation *operations[LIMIT_OPERATIONS];
    size_t bytes;
};

struct importer {
    struct cli *cli;
    const char *keyspace;
    uint64_t id;
    struct guide *guide;

    /* The round. */
    struct arena arena;
    struct put *puts; /* By key, in the order of the input. */
    size_t added_count;
    size_t added_bytes;
    bool is_in_doubt;
    uint64_t advanced_ms;
    struct failure setback; /* The latest of those that may pass. */
};

static const struct method batch_method = {"/flotilla.v1.KV/Batch",
                                           &flotilla__v1__batch_response__descriptor,
                                           .effect = CALL_WRITES_REPEATABLY};

struct importer *importer_create(struct cli *cli, const char *keyspace, uint64_t import_id)
{
    struct importer *importer = ALLOC(struct importer);
    *importer = (struct importer){.cli = cli, .keyspace = keyspace, .id = import_id};
    importer->guide = direct_create_guide(&cli->client, keyspace);
    return importer;
}

static void clear_round(struct importer *importer)
{
    HASH_CLEAR(hh, importer->puts);
    arena_reset(&importer->arena);
    importer->added_count = importer->added_bytes = 0;
    importer->is_in_doubt = false;
    importer->setback = (struct failure){0};
}

void importer_destroy(struct importer *importer)
{
    clear_round(importer);
    arena_free(&importer->arena);
    guide_destroy(importer->guide);
    free(importer);
}

static void name_request(struct importer *importer, struct put *put)
{
    struct buffer id = {0};
    buffer_append_u64(&id, importer->id);
    buffer_append_u64(&id, put->number);
    buffer_append_varint(&id, put->crowded_out_count);
    put->request.request_id = slice_to_field(arena_copy(&importer->arena, buffer_slice(&id)));
    buffer_free(&id);
}

void importer_add(struct importer *importer, const struct pair *pair, uint64_t number,
                  uint64_t line)
{
    struct put *put;
    HASH_FIND(hh, importer->puts, pair->key.data, pair->key.size, put);
    if (put == NULL) {
        put = ARENA_NEW(&importer->arena, struct put);
        flotilla__v1__operation__init(&put->operation);
        flotilla__v1__put_request__init(&put->request);
        put->operation.kind_case = FLOTILLA__V1__OPERATION__KIND_PUT;
        put->operation.put = &put->request;
        put->request.key = slice_to_field(arena_copy(&importer->arena, pair->key));
        HASH_ADD_KEYPTR(hh, importer->puts, put->request.key.data, pair->key.size, put);
    }
    put->request.value = slice_to_field(arena_copy(&importer->arena, pair->value));
    put->request.ttl_ms = pair->ttl_ms;
    put->number = number;
    put->line = line;
    name_request(importer, put);
    importer->added_count++;
    importer->added_bytes += pair->key.size + pair->value.size;
}

bool importer_is_full(const struct importer *importer, size_t batch_count)
{
    return importer->added_count >= batch_count * LIMIT_OPERATIONS ||
           importer->added_bytes >= batch_count * BATCH_BYTES;
}

static struct batch *start_batch(const struct importer *importer, struct rpc_channel *channel,
                                 struct arena *arena)
{
    struct batch *batch = ARENA_NEW(arena, struct batch);
    flotilla__v1__batch_request__init(&batch->request);
    batch->channel = channel;
    batch->request.keyspace = (char *)importer->keyspace;
    batch->request.operations = batch->operations;
    return batch;
}

static bool has_room(const struct batch *batch)
{
    return batch->request.n_operations < LIMIT_OPERATIONS && batch->bytes < BATCH_BYTES;
}

static void add_to_batch(struct batch *batch, struct put *put)
{
    batch->operations[batch->request.n_operations++] = &put->operation;
    batch->bytes += put->request.key.len + put->request.value.len;
}

/* Fails for an error that will not pass. */
static bool take_result(struct importer *importer, struct put *put,
                        const Flotilla__V1__OperationResult *result)
{
    if (result->kind_case != FLOTILLA__V1__OPERATION_RESULT__KIND_ERROR) {
        put->is_done = result->kind_case == FLOTILLA__V1__OPERATION_RESULT__KIND_PUT;
        return cli_require(importer->cli, put->is_done ? result : NULL);
    }
    const Flotilla__V1__Error *error = result->error;
    /* The puts before it replaced too much data. The refusal is remembered under its id. */
    if (strcmp(error->reason, "TOO_LARGE") == 0 && put->crowded_out_count < LIMIT_OPERATIONS) {
        put->crowded_out_count++;
        name_request(importer, put);
        return true;
    }
    enum cli_exit outcome = failure_get_exit_code(error->reason);
    bool may_pass = outcome == CLI_UNAVAILABLE || outcome == CLI_OUTCOME_UNKNOWN;
    struct failure *failure = may_pass ? &importer->setback : &importer->cli->failure;
    failure_set(failure, error->reason, "%s", error->message);
    if (put->line > 0) {
        failure_append(failure, " (line %" PRIu64 ")", put->line);
    }
    importer->is_in_doubt |= outcome == CLI_OUTCOME_UNKNOWN;
    return may_pass;
}

static bool take_reply(struct importer *importer, const struct batch *batch,
                       const Flotilla__V1__BatchResponse *reply)
{
    if (reply->n_results != batch->request.n_operations) {
        return cli_require(importer->cli, NULL);
    }
    uint64_t now_ms = system_now_ms();
    for (size_t i = 0; i < reply->n_results; i++) {
        struct put *put = CONTAINER_OF(batch->operations[i], struct put, operation);
        uint32_t crowded_out_count = put->crowded_out_count;
        if (!take_result(importer, put, reply->results[i])) {
            return false;
        }
        if (put->is_done || put->crowded_out_count > crowded_out_count) {
            importer->advanced_ms = now_ms;
        }
    }
    return true;
}

static bool send_all_at_once(struct importer *importer)
{
    struct client *client = &importer->cli->client;
    struct arena *arena = &importer->arena;
    VECTOR(struct batch *) batches = {0};
    for (struct put *put = importer->puts; put != NULL; put = put->hh.next) {
        struct rpc_channel *channel =
            direct_choose(importer->guide, slice_from_field(put->request.key));
        channel = channel != NULL ? channel : client->endpoints.items[client->current].channel;
        size_t i = 0;
        while (i < batches.count &&
               (batches.items[i]->channel != channel || !has_room(batches.items[i]))) {
            i++;
        }
        if (i == batches.count) {
            VECTOR_PUSH(&batches, start_batch(importer, channel, arena));
        }
        add_to_batch(batches.items[i], put);
    }
    struct direct_call *calls = ARENA_ARRAY(arena, struct direct_call, batches.count);
    for (size_t i = 0; i < batches.count; i++) {
        struct batch *batch = batches.items[i];
        calls[i] = (struct direct_call){.channel = batch->channel,
                                        .key = slice_from_field(batch->operations[0]->put->key),
                                        .request = &batch->request.base};
    }
    direct_call_all(client, importer->guide, &batch_method, calls, batches.count, arena);
    bool ok = true;
    for (size_t i = 0; ok && i < batches.count; i++) {
        importer->is_in_doubt |= calls[i].is_in_doubt;
        ok = calls[i].reply == NULL || take_reply(importer, batches.items[i], calls[i].reply);
    }
    VECTOR_FREE(&batches);
    return ok;
}

/* Sends `first` and the next that are not done. */
static bool send_one_batch(struct importer *importer, struct put *first)
{
    struct cli *cli = importer->cli;
    struct arena arena = {0};
    struct batch *batch = start_batch(importer, NULL, &arena);
    for (struct put *put = first; put != NULL && has_room(batch); put = put->hh.next) {
        if (!put->is_done) {
            add_to_batch(batch, put);
        }
    }
    const Flotilla__V1__BatchResponse *reply =
        client_call(&cli->client, &batch_method, &batch->request.base, &arena, &cli->failure);
    importer->is_in_doubt |= cli->client.was_in_doubt;
    bool ok = reply != NULL && take_reply(importer, batch, reply);
    arena_free(&arena);
    return ok;
}

static bool send_the_rest(struct importer *importer)
{
    struct cli *cli = importer->cli;
    importer->advanced_ms = system_now_ms();
    for (struct put *put = importer->puts; put != NULL; put = put->hh.next) {
        while (!put->is_done) {
            importer->setback = (struct failure){0};
            if (!send_one_batch(importer, put)) {
                return false;
            }
            if (importer->setback.exit_code == CLI_OK) {
                continue;
            }
            if (system_now_ms() - importer->advanced_ms >= cli->common.timeout_ms) {
                cli->failure = importer->setback;
                return false;
            }
            endpoints_wait(&cli->client.endpoints, RETRY_PAUSE_MS, NULL);
            client_move_on(&cli->client);
        }
    }
    return true;
}

bool importer_send(struct importer *importer)
{
    struct failure *failure = &importer->cli->failure;
    bool ok = send_all_at_once(importer) && send_the_rest(importer);
    if (!ok && importer->is_in_doubt && failure->exit_code == CLI_UNAVAILABLE) {
        failure_set(failure, "OUTCOME_UNKNOWN", "%s", failure->message);
    }
    clear_round(importer);
    return ok;
}
