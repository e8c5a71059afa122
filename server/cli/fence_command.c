/* `fence sign`. The witness names the machines, so that a request cannot slip in another. */
#include "server/cli/commands.h"
#include "server/cli/fence_file.h"
#include "server/cli/output.h"
#include "server/cli/witness_key.h"

struct sign_options {
    const char *key_path;
    const char *fenced;
};

static const char *label_line(struct cli *cli, const struct fence_line *line)
{
    return fence_label_node(line->claim.node_name, line->claim.node_id, &cli->arena);
}

static bool asks_about(struct cli *cli, const fence_line_list *request, const char *name)
{
    VECTOR_FOREACH (line, request) {
        if (strcmp(label_line(cli, line), name) == 0) {
            return true;
        }
    }
    return false;
}

static void sign_line(const struct ed25519_signer *signer, struct fence_line line)
{
    struct buffer statement = {0};
    fence_claim_encode(&line.claim, &statement);
    uint8_t signature[ED25519_SIGNATURE_BYTES];
    ed25519_sign(signer, buffer_slice(&statement), signature);
    buffer_free(&statement);
    line.public_key = ed25519_get_public_key(signer);
    line.signature = slice_make(signature, sizeof signature);
    fence_file_print_line(&line, stdout);
    putchar('\n');
}

static bool sign_request(struct cli *cli, const struct sign_options *options,
                         const fence_line_list *request)
{
    char **names = NULL;
    size_t name_count = cli_split_list(cli, options->fenced, &names);
    for (size_t i = 0; i < name_count; i++) {
        if (!asks_about(cli, request, names[i])) {
            return failure_set(&cli->failure, "NOT_FOUND", "%s does not ask about node '%s'",
                               cli->words[0], names[i]);
        }
    }
    struct ed25519_signer *signer = witness_key_read_private(cli, options->key_path);
    if (signer == NULL) {
        return false;
    }
    size_t signed_count = 0;
    const char *unsigned_name = NULL;
    VECTOR_FOREACH (line, request) {
        if (fence_is_label_listed(names, name_count, label_line(cli, line))) {
            sign_line(signer, *line);
            signed_count++;
        } else {
            unsigned_name = label_line(cli, line);
        }
    }
    ed25519_signer_destroy(signer);
    if (unsigned_name != NULL) {
        output_note("signed %zu of %zu lines; the request also asks about %s", signed_count,
                    request->count, unsigned_name);
    }
    return output_flush(cli);
}

static bool run_sign(struct cli *cli, const void *untyped)
{
    const struct sign_options *options = untyped;
    if (options->key_path == NULL || options->fenced == NULL || options->fenced[0] == '\0') {
        return CLI_FAIL_USAGE(cli, "give your --key, and the nodes that you know to be --fenced");
    }
    if (output_is_json(cli)) {
        return CLI_FAIL_USAGE(cli, "receipts are lines of text; leave out -o json");
    }
    fence_line_list request = {0};
    bool ok = fence_file_read(cli, cli->words[0], FENCE_REQUEST, &request) &&
              sign_request(cli, options, &request);
    VECTOR_FREE(&request);
    return ok;
}

static const struct flag sign_flags[] = {
    {"key", FLAG_TEXT, offsetof(struct sign_options, key_path), "FILE",
     .help = "The witness's private key"},
    {"fenced", FLAG_TEXT, offsetof(struct sign_options, fenced), "NODE,...",
     .help = "The nodes that you have seen to be stopped, powered off or cut off"},
    {0},
};

const struct command fence_sign_command = {
    .name = "fence sign",
    .arguments = "REQUEST-FILE",
    .summary = "As a witness, confirm that lost voters are fenced",
    .details = "Prints a receipt for each group in which one of the nodes is a lost voter. It\n"
               "holds for that one recovery. `flotilla recover --request` writes the file, and\n"
               "`flotilla recover --receipts` takes the result. No cluster is called.",
    .examples = "flotilla fence sign request.txt --key ada.key --fenced n2,n3 > ada.receipts",
    .flags = sign_flags,
    .options_size = sizeof(struct sign_options),
    .run = run_sign,
};
