/* `batch`: any number of independent operations, sent in parts.
 *
 * Each leader that the shard map names gets its own operations, and an endpoint gets the rest.
 * An operation that fails for the moment is sent again with its request id. A part names no key
 * twice and is settled before the next, so a retry never overtakes a later write of its key. */
#include "groups/common/limits.h"
#include "server/cli/commands.h"
#include "server/cli/direct.h"
#include "server/cli/operations.h"
#include "server/cli/output.h"
#include "server/json/message_json.h"
#include "server/runtime/system.h"

enum { PART_BYTES = 1 * MIB, RETRY_PAUSE_MS = 100 };

struct slot {
    struct statement statement;
    Flotilla__V1__OperationResult *result; /* The latest, or NULL before the first. */
    struct rpc_channel *leader;            /* NULL if it is not known. */
    bool is_settled;
    bool is_in_doubt;
};

struct part {
    const char *keyspace;
    struct slot slots[LIMIT_OPERATIONS];
    size_t count;
    size_t settled_count;
    bool has_news; /* It has a result, or a call to a leader may have taken effect unseen. */
    struct arena arena;
};

/* The slots of one call. */
struct bundle {
    Flotilla__V1__BatchRequest request;
    struct slot *slots[LIMIT_OPERATIONS];
    Flotilla__V1__Operation *operations[LIMIT_OPERATIONS];
};

struct tally {
    size_t failed_count;
    struct failure worst;
};

static bool names_key(const struct part *part, struct slice key)
{
    for (size_t i = 0; i < part->count; i++) {
        if (slice_equal(statement_get_key(part->slots[i].statement.operation), key)) {
            return true;
        }
    }
    return false;
}

static void fill_part(struct part *part, const struct statement *statements, size_t count)
{
    size_t size = 0;
    part->settled_count = 0;
    part->has_news = false;
    for (part->count = 0; part->count < MIN(count, (size_t)LIMIT_OPERATIONS); part->count++) {
        Flotilla__V1__Operation *operation = statements[part->count].operation;
        if (size >= PART_BYTES || names_key(part, statement_get_key(operation))) {
            break;
        }
        size += protobuf_c_message_get_packed_size(&operation->base);
        if (operation->kind_case == FLOTILLA__V1__OPERATION__KIND_PUT) {
            operation->put->request_id = client_draw_request_id(&part->arena);
        } else if (operation->kind_case == FLOTILLA__V1__OPERATION__KIND_DELETE) {
            operation->delete_->request_id = client_draw_request_id(&part->arena);
        }
        part->slots[part->count] = (struct slot){.statement = statements[part->count]};
    }
}

static enum cli_exit classify(const Flotilla__V1__OperationResult *result)
{
    return result->kind_case == FLOTILLA__V1__OPERATION_RESULT__KIND_ERROR
               ? failure_get_exit_code(result->error->reason)
               : CLI_OK;
}

static bool is_get(const struct slot *slot)
{
    return slot->statement.operation->kind_case == FLOTILLA__V1__OPERATION__KIND_GET;
}

static void take_result(struct slot *slot, Flotilla__V1__OperationResult *result, bool is_alone)
{
    enum cli_exit outcome = classify(result);
    bool was_crowded_out = is_get(slot) && !is_alone && outcome == CLI_REFUSED &&
                           strcmp(result->error->reason, "TOO_LARGE") == 0;
    slot->result = result;
    slot->is_settled =
        outcome != CLI_UNAVAILABLE && outcome != CLI_OUTCOME_UNKNOWN && !was_crowded_out;
    slot->is_in_doubt |= outcome == CLI_OUTCOME_UNKNOWN && !is_get(slot);
}

static const struct method batch_method = {"/flotilla.v1.KV/Batch",
                                           &flotilla__v1__batch_response__descriptor,
                                           .effect = CALL_WRITES_REPEATABLY};

/* Of the slots that are not settled: those whose leader is on this channel, or with NULL, all. */
static struct bundle *make_bundle(struct part *part, const struct rpc_channel *leader)
{
    struct bundle *bundle = ARENA_NEW(&part->arena, struct bundle);
    Flotilla__V1__BatchRequest *request = &bundle->request;
    flotilla__v1__batch_request__init(request);
    request->keyspace = (char *)part->keyspace;
    request->operations = bundle->operations;
    for (struct slot *slot = part->slots; slot < part->slots + part->count; slot++) {
        if (!slot->is_settled && (leader == NULL || slot->leader == leader)) {
            bundle->slots[request->n_operations] = slot;
            bundle->operations[request->n_operations++] = slot->statement.operation;
        }
    }
    return bundle;
}

/* Returns whether there is a reply, and it fits. */
static bool take_reply(struct part *part, const struct bundle *bundle,
                       const Flotilla__V1__BatchResponse *reply, bool is_in_doubt)
{
    size_t count = bundle->request.n_operations;
    bool fits = reply != NULL && reply->n_results == count;
    part->has_news |= fits;
    for (size_t i = 0; i < count; i++) {
        struct slot *slot = bundle->slots[i];
        slot->is_in_doubt |= is_in_doubt && !is_get(slot);
        if (fits) {
            take_result(slot, reply->results[i], count == 1);
            part->settled_count += slot->is_settled;
        }
    }
    return fits;
}

/* Sends each known leader its own operations. Returns what is left of the timeout. */
static uint64_t send_to_leaders(struct cli *cli, struct guide *guide, struct part *part)
{
    struct direct_call calls[ENDPOINTS_MAX];
    struct bundle *bundles[ENDPOINTS_MAX];
    size_t count = 0;
    for (struct slot *slot = part->slots; slot < part->slots + part->count; slot++) {
        struct slice key = statement_get_key(slot->statement.operation);
        slot->leader = direct_choose(guide, key);
        size_t i = 0;
        while (i < count && calls[i].channel != slot->leader) {
            i++;
        }
        if (i == count && slot->leader != NULL) {
            calls[count++] = (struct direct_call){.channel = slot->leader, .key = key};
        }
    }
    for (size_t i = 0; i < count; i++) {
        bundles[i] = make_bundle(part, calls[i].channel);
        calls[i].request = &bundles[i]->request.base;
    }
    uint64_t left_ms =
        direct_call_all(&cli->client, guide, &batch_method, calls, count, &part->arena);
    for (size_t i = 0; i < count; i++) {
        take_reply(part, bundles[i], calls[i].reply, calls[i].is_in_doubt);
        part->has_news |= calls[i].is_in_doubt;
    }
    return left_ms;
}

static bool send_unsettled(struct cli *cli, struct part *part)
{
    const struct bundle *bundle = make_bundle(part, NULL);
    const Flotilla__V1__BatchResponse *reply = client_call(
        &cli->client, &batch_method, &bundle->request.base, &part->arena, &cli->failure);
    return take_reply(part, bundle, reply, cli->client.was_in_doubt) ||
           (reply != NULL && cli_require(cli, NULL));
}

static Flotilla__V1__OperationResult *make_error(const struct failure *failure, struct arena *arena)
{
    Flotilla__V1__OperationResult *result =
        message_create(&flotilla__v1__operation_result__descriptor, arena);
    result->kind_case = FLOTILLA__V1__OPERATION_RESULT__KIND_ERROR;
    result->error = message_create(&flotilla__v1__error__descriptor, arena);
    result->error->code = failure->exit_code == CLI_UNAVAILABLE ? RPC_UNAVAILABLE : RPC_UNKNOWN;
    result->error->reason = arena_string(arena, failure->reason);
    result->error->message = arena_string(arena, failure->message);
    return result;
}

/* Fails only if the last call's failure says all that there is to say about the part. */
static bool send_part(struct cli *cli, struct guide *guide, struct part *part)
{
    uint64_t left_ms = send_to_leaders(cli, guide, part);
    uint64_t deadline_ms = system_now_ms() + left_ms;
    while (part->settled_count < part->count && left_ms > 0) {
        size_t before = part->settled_count;
        cli->client.timeout_ms = left_ms;
        if (!send_unsettled(cli, part)) {
            break;
        }
        if (part->settled_count == before) {
            endpoints_wait(&cli->client.endpoints, RETRY_PAUSE_MS, NULL);
            client_move_on(&cli->client);
        }
        left_ms = deadline_ms - MIN(deadline_ms, system_now_ms());
    }
    cli->client.timeout_ms = cli->common.timeout_ms;
    if (!part->has_news) {
        return false;
    }
    for (size_t i = 0; i < part->count; i++) {
        if (part->slots[i].result == NULL) {
            part->slots[i].result = make_error(&cli->failure, &part->arena);
        }
    }
    cli->failure = (struct failure){0};
    return true;
}

static void report_slot(struct cli *cli, struct slot *slot, struct tally *tally)
{
    if (slot->is_in_doubt && classify(slot->result) != CLI_OK &&
        !failure_is_verdict(slot->result->error->reason)) {
        slot->result->error->code = RPC_UNKNOWN;
        slot->result->error->reason = "OUTCOME_UNKNOWN";
        slot->result->error->message = "the write may still take effect";
    }
    size_t line_number = slot->statement.line_number;
    if (output_is_json(cli)) {
        json_t *json = json_pack("{so}", "line", message_json_build_unsigned(line_number));
        json_object_update_new(json, message_json_build(&slot->result->base));
        output_list_item(cli, json);
    } else {
        operations_print_result(slot->statement.operation, slot->result);
    }
    enum cli_exit outcome = classify(slot->result);
    tally->failed_count += outcome != CLI_OK;
    if (outcome > tally->worst.exit_code) {
        failure_set(&tally->worst, slot->result->error->reason, "line %zu: %s", line_number,
                    slot->result->error->message);
    }
}

static bool send_all(struct cli *cli, const char *keyspace, const statement_list *statements)
{
    struct part *part = ARENA_NEW(&cli->arena, struct part);
    part->keyspace = keyspace;
    struct guide *guide = direct_create_guide(&cli->client, keyspace);
    struct tally tally = {0};
    size_t done = 0;
    while (done < statements->count && tally.worst.exit_code < CLI_UNAVAILABLE) {
        fill_part(part, statements->items + done, statements->count - done);
        /* One part is over before a map could be of use. */
        if (!send_part(cli, part->count < statements->count ? guide : NULL, part)) {
            break;
        }
        for (size_t i = 0; i < part->count; i++) {
            report_slot(cli, &part->slots[i], &tally);
        }
        done += part->count;
        arena_reset(&part->arena);
    }
    arena_free(&part->arena);
    guide_destroy(guide);
    if (done > 0) {
        output_end_list(cli);
    }
    if (cli->failure.exit_code == CLI_OK && tally.failed_count > 0) {
        cli->failure = tally.worst;
        failure_append(&cli->failure, " (%zu of %zu operations failed)", tally.failed_count, done);
    }
    if (done > 0 && done < statements->count) {
        failure_append(&cli->failure, "; stopped at line %zu", statements->items[done].line_number);
    }
    return cli->failure.exit_code == CLI_OK;
}

static bool run_batch(struct cli *cli, const void *untyped)
{
    const struct script_options *options = untyped;
    struct slice text;
    if (!operations_read_script(cli, options, &text)) {
        return false;
    }
    statement_list statements = {0};
    struct status status = {0};
    bool ok = statement_parse_batch(text, &cli->arena, &statements, &status)
                  ? send_all(cli, options->keyspace, &statements)
                  : operations_refuse_script(cli, &status);
    VECTOR_FREE(&statements);
    return ok;
}

const struct command batch_command = {
    .name = "batch",
    .arguments = "[STATEMENT...]",
    .summary = "Run many independent operations",
    .details = "Each argument is a statement; without any, each line of standard input is.\n"
               "Nothing is sent unless all can be parsed. Each then succeeds or fails alone,\n"
               "and those on one key run in order.\n"
               "\n"
               "  put KEY VALUE [--ttl DURATION | --lease ID]\n"
               "  get KEY\n"
               "  del KEY\n"
               "\n"
               "Quote words with spaces. In double quotes, \\n, \\t and \\xNN are escapes.",
    .examples = "flotilla batch 'put a 1' 'put b \"two words\"' 'get c'\n"
                "flotilla batch --keyspace users --file users.txt",
    .flags = script_flags,
    .options_size = sizeof(struct script_options),
    .run = run_batch,
};
