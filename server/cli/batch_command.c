/* `batch`: any number of independent operations, sent in parts.
 *
 * An operation that fails for the moment is sent again with its request id. A part names no key
 * twice and is settled before the next, so a retry never overtakes a later write of its key. */
#include "groups/common/limits.h"
#include "server/cli/commands.h"
#include "server/cli/message_json.h"
#include "server/cli/operations.h"
#include "server/cli/output.h"
#include "server/runtime/system.h"

enum { PART_BYTES = 1 * MIB, RETRY_PAUSE_MS = 100 };

struct slot {
    struct statement statement;
    Flotilla__V1__OperationResult *result; /* The latest, or NULL before the first. */
    bool is_settled;
    bool is_in_doubt;
};

struct part {
    struct slot slots[LIMIT_OPERATIONS];
    size_t count;
    struct arena arena;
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

static void take_result(struct slot *slot, Flotilla__V1__OperationResult *result, bool is_alone)
{
    enum cli_exit outcome = classify(result);
    bool is_get = slot->statement.operation->kind_case == FLOTILLA__V1__OPERATION__KIND_GET;
    bool was_crowded_out = is_get && !is_alone && outcome == CLI_REFUSED &&
                           strcmp(result->error->reason, "TOO_LARGE") == 0;
    slot->result = result;
    slot->is_settled =
        outcome != CLI_UNAVAILABLE && outcome != CLI_OUTCOME_UNKNOWN && !was_crowded_out;
    slot->is_in_doubt = !is_get && (slot->is_in_doubt || outcome == CLI_OUTCOME_UNKNOWN);
}

/* Sends what is not settled, and counts what settles. */
static bool send_round(struct cli *cli, const char *keyspace, struct part *part,
                       size_t *settled_count)
{
    static const struct method method = {"/flotilla.v1.KV/Batch",
                                         &flotilla__v1__batch_response__descriptor,
                                         .effect = CALL_WRITES_REPEATABLY};
    struct slot *sent[LIMIT_OPERATIONS];
    Flotilla__V1__Operation *operations[LIMIT_OPERATIONS];
    size_t count = 0;
    for (size_t i = 0; i < part->count; i++) {
        if (!part->slots[i].is_settled) {
            sent[count] = &part->slots[i];
            operations[count++] = part->slots[i].statement.operation;
        }
    }
    Flotilla__V1__BatchRequest request = FLOTILLA__V1__BATCH_REQUEST__INIT;
    request.keyspace = (char *)keyspace;
    request.operations = operations;
    request.n_operations = count;
    const Flotilla__V1__BatchResponse *reply =
        client_call(&cli->client, &method, &request.base, &part->arena, &cli->failure);
    bool ok = reply != NULL && cli_require(cli, reply->n_results == count ? reply : NULL);
    for (size_t i = 0; i < count; i++) {
        sent[i]->is_in_doubt |= cli->client.was_in_doubt;
        if (ok) {
            take_result(sent[i], reply->results[i], count == 1);
            *settled_count += sent[i]->is_settled;
        }
    }
    return ok;
}

/* Fails only if the part got no results at all. */
static bool send_part(struct cli *cli, const char *keyspace, struct part *part)
{
    uint64_t deadline_ms = system_now_ms() + cli->common.timeout_ms;
    size_t settled_count = 0;
    if (!send_round(cli, keyspace, part, &settled_count)) {
        return false;
    }
    for (size_t before = 0; settled_count < part->count;) {
        if (settled_count == before) {
            endpoints_wait(&cli->client.endpoints, RETRY_PAUSE_MS, NULL);
            client_move_on(&cli->client);
        }
        before = settled_count;
        uint64_t now_ms = system_now_ms();
        if (now_ms >= deadline_ms) {
            break;
        }
        cli->client.timeout_ms = deadline_ms - now_ms;
        if (!send_round(cli, keyspace, part, &settled_count)) {
            break;
        }
    }
    cli->client.timeout_ms = cli->common.timeout_ms;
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
    struct tally tally = {0};
    size_t done = 0;
    while (done < statements->count && tally.worst.exit_code < CLI_UNAVAILABLE) {
        fill_part(part, statements->items + done, statements->count - done);
        if (!send_part(cli, keyspace, part)) {
            break;
        }
        for (size_t i = 0; i < part->count; i++) {
            report_slot(cli, &part->slots[i], &tally);
        }
        done += part->count;
        arena_reset(&part->arena);
    }
    arena_free(&part->arena);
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
