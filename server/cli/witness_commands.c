/* `witness keygen`, `witness add`, `witness list` and `witness remove`. */
#include "flotilla/v1/witness.pb-c.h"
#include "server/cli/admin.h"
#include "server/cli/commands.h"
#include "server/cli/output.h"
#include "server/cli/witness_key.h"
#include "server/json/message_json.h"
#include "server/text/text.h"

struct change_options {
    struct preconditions expected;
};

static const struct flag change_flags[] = {EXPECT_CLUSTER_FLAG(struct change_options), {0}};

static bool run_keygen(struct cli *cli, const void *options)
{
    (void)options;
    const char *path = cli->words[0];
    size_t size = strlen(path) + sizeof ".pub";
    char *public_path = arena_bytes(&cli->arena, size);
    (void)snprintf(public_path, size, "%s.pub", path);
    struct slice key;
    if (!witness_key_make(cli, path, public_path, &key)) {
        return false;
    }
    if (output_is_json(cli)) {
        output_json(json_pack("{sososs}", "file", message_json_build_bytes(slice_from_text(path)),
                              "public_file", message_json_build_bytes(slice_from_text(public_path)),
                              "public_key", text_encode_hex(key, &cli->arena)));
    } else {
        printf("wrote the private key to %s, and the public key %s to %s\n", path,
               text_encode_hex(key, &cli->arena), public_path);
    }
    return true;
}

const struct command witness_keygen_command = {
    .name = "witness keygen",
    .arguments = "FILE",
    .summary = "Make a witness's pair of keys",
    .details = "FILE gets the private key, which the witness keeps away from the cluster, and\n"
               "FILE.pub the public one. Both must be new. No cluster is called.",
    .examples = "flotilla witness keygen ada.key",
    .run = run_keygen,
};

static bool run_add(struct cli *cli, const void *untyped)
{
    const struct change_options *options = untyped;
    static const struct method method = {"/flotilla.v1.Witnesses/AddWitness",
                                         &flotilla__v1__add_witness_response__descriptor,
                                         .effect = CALL_WRITES_REPEATABLY};
    Flotilla__V1__AddWitnessRequest request = FLOTILLA__V1__ADD_WITNESS_REQUEST__INIT;
    struct slice key;
    if (!preconditions_parse_cluster(cli, &options->expected, &request.expected_cluster_id) ||
        !witness_key_read_public(cli, cli->words[1], &key)) {
        return false;
    }
    Flotilla__V1__Witness witness = FLOTILLA__V1__WITNESS__INIT;
    witness.name = (char *)cli->words[0];
    witness.public_key = slice_to_field(key);
    request.witness = &witness;
    const Flotilla__V1__AddWitnessResponse *reply = cli_call(cli, &method, &request.base);
    if (reply != NULL && !output_as_json(cli, &reply->base)) {
        printf("%s is %s a witness, with the key %s\n", witness.name,
               reply->already_existed ? "already" : "now", text_encode_hex(key, &cli->arena));
    }
    return reply != NULL;
}

const struct command witness_add_command = {
    .name = "witness add",
    .arguments = "NAME PUBLIC-KEY-FILE",
    .summary = "Make every recovery need this witness's receipts",
    .details = "A cluster may have 8 witnesses, and a recovery needs all of them. None can be\n"
               "removed while a group has no quorum, so keep a copy of each private key.",
    .examples = "flotilla witness add ada ada.key.pub",
    .flags = change_flags,
    .options_size = sizeof(struct change_options),
    .run = run_add,
};

static void add_witness_row(struct table *table, const void *item)
{
    const Flotilla__V1__Witness *witness = item;
    table_add_text(table, witness->name);
    table_add_text(table, text_encode_hex(slice_from_field(witness->public_key), &table->arena));
}

static bool run_list(struct cli *cli, const void *options)
{
    (void)options;
    static const struct listing listing = {
        {"/flotilla.v1.Witnesses/ListWitnesses", &flotilla__v1__list_witnesses_response__descriptor,
         .effect = CALL_READS},
        "witnesses",
        "NAME PUBLIC-KEY",
        add_witness_row,
    };
    Flotilla__V1__ListWitnessesRequest request = FLOTILLA__V1__LIST_WITNESSES_REQUEST__INIT;
    return admin_list(cli, &listing, &request.base);
}

const struct command witness_list_command = {
    .name = "witness list",
    .arguments = "",
    .summary = "List those whose receipts a recovery needs",
    .examples = "flotilla witness list",
    .run = run_list,
};

static bool run_remove(struct cli *cli, const void *untyped)
{
    const struct change_options *options = untyped;
    static const struct method method = {"/flotilla.v1.Witnesses/RemoveWitness",
                                         &flotilla__v1__remove_witness_response__descriptor,
                                         .effect = CALL_WRITES_REPEATABLY};
    Flotilla__V1__RemoveWitnessRequest request = FLOTILLA__V1__REMOVE_WITNESS_REQUEST__INIT;
    request.name = (char *)cli->words[0];
    if (!preconditions_parse_cluster(cli, &options->expected, &request.expected_cluster_id)) {
        return false;
    }
    const Flotilla__V1__RemoveWitnessResponse *reply = cli_call(cli, &method, &request.base);
    if (reply == NULL) {
        return false;
    }
    if (!reply->removed && !cli->client.was_in_doubt) {
        return failure_set(&cli->failure, "NOT_FOUND",
                           "there is no witness '%s'; see `flotilla witness list`", request.name);
    }
    if (!output_as_json(cli, &reply->base)) {
        printf("%s is no longer a witness\n", request.name);
    }
    return true;
}

const struct command witness_remove_command = {
    .name = "witness remove",
    .arguments = "NAME",
    .summary = "Remove a witness, while every group has a quorum",
    .examples = "flotilla witness remove ada",
    .flags = change_flags,
    .options_size = sizeof(struct change_options),
    .run = run_remove,
};
