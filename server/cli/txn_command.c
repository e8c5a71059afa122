/* `txn`: one atomic request from a few statements. */
#include <inttypes.h>

#include "server/cli/commands.h"
#include "server/cli/operations.h"
#include "server/cli/output.h"

static void print_outcome(struct cli *cli, const Flotilla__V1__TxnRequest *request,
                          const Flotilla__V1__TxnResponse *reply)
{
    Flotilla__V1__Operation **ran =
        reply->succeeded ? request->then_operations : request->else_operations;
    size_t count = reply->succeeded ? request->n_then_operations : request->n_else_operations;
    for (size_t i = 0; i < count && i < reply->n_results; i++) {
        operations_print_result(ran[i], reply->results[i]);
    }
    output_line(cli, reply->token, "%s at revision %" PRIu64,
                reply->succeeded ? "succeeded" : "took the else branch", reply->revision);
}

static bool run_txn(struct cli *cli, const void *untyped)
{
    static const struct method method = {"/flotilla.v1.KV/Txn",
                                         &flotilla__v1__txn_response__descriptor,
                                         .effect = CALL_WRITES_REPEATABLY};
    const struct script_options *options = untyped;
    struct slice text;
    if (!operations_read_script(cli, options, &text)) {
        return false;
    }
    Flotilla__V1__TxnRequest request = FLOTILLA__V1__TXN_REQUEST__INIT;
    struct status status = {0};
    if (!statement_parse_txn(text, &cli->arena, &request, &status)) {
        return operations_refuse_script(cli, &status);
    }
    request.keyspace = (char *)options->keyspace;
    request.request_id = client_draw_request_id(&cli->arena);
    const Flotilla__V1__TxnResponse *reply = cli_call(cli, &method, &request.base);
    if (reply == NULL) {
        return false;
    }
    if (!output_as_json(cli, &reply->base)) {
        print_outcome(cli, &request, reply);
    }
    return reply->succeeded ||
           failure_set(&cli->failure, "COMPARISON_FAILED", "a condition did not hold");
}

const struct command txn_command = {
    .name = "txn",
    .arguments = "[STATEMENT...]",
    .summary = "Test keys and change them, atomically",
    .details = "Each argument is a statement; without any, each line of standard input is.\n"
               "Conditions come first. If all hold, the operations run; otherwise those after\n"
               "`else` do, and the exit code is 1.\n"
               "\n"
               "  if exists KEY | if missing KEY\n"
               "  if value|version|create_revision|mod_revision|lease KEY =|!=|<|> OPERAND\n"
               "  put KEY VALUE [--ttl DURATION | --lease ID]\n"
               "  get KEY | scan --prefix PREFIX\n"
               "  del KEY | del --prefix PREFIX\n"
               "  else [OPERATION]\n"
               "\n"
               "Quote words with spaces. In double quotes, \\n, \\t and \\xNN are escapes.",
    .examples = "flotilla txn 'if missing lock' 'put lock me --ttl 30s' 'else get lock'\n"
                "flotilla txn 'if value stock = 7' 'put stock 6' 'put order \"1 lamp\"'\n"
                "flotilla txn --file transfer.txt",
    .flags = script_flags,
    .options_size = sizeof(struct script_options),
    .run = run_txn,
};
