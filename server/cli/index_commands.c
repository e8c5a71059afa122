/* `index set` and `index get`. */
#include <inttypes.h>

#include "base/sha256.h"
#include "flotilla/v1/log.pb-c.h"
#include "groups/machines/log/log_command.h"
#include "server/cli/commands.h"
#include "server/cli/input.h"
#include "server/cli/output.h"
#include "server/json/message_json.h"
#include "server/text/text.h"

struct set_options {
    const char *hash;
    const char *base;
    uint64_t epoch;
};

struct get_options {
    uint64_t at;
    bool raw;
};

static ProtobufCBinaryData derive_hash(const Flotilla__V1__SetIndexRequest *request,
                                       struct arena *arena)
{
    struct sha256 *hashing = sha256_create();
    sha256_add(hashing, slice_from_field(request->base_hash));
    sha256_add(hashing, slice_from_field(request->blob));
    struct slice whole = sha256_finish(hashing, arena);
    sha256_destroy(hashing);
    return slice_to_field(slice_make(whole.data, LOG_INDEX_HASH_BYTES));
}

static bool run_set(struct cli *cli, const void *untyped)
{
    static const struct method method = {"/flotilla.v1.Log/SetIndex",
                                         &flotilla__v1__set_index_response__descriptor,
                                         .effect = CALL_WRITES_REPEATABLY};
    const struct set_options *options = untyped;
    Flotilla__V1__SetIndexRequest request = FLOTILLA__V1__SET_INDEX_REQUEST__INIT;
    struct slice blob;
    if (!cli_parse_hex(cli, "--hash", options->hash, LOG_INDEX_HASH_BYTES, &request.hash) ||
        !cli_parse_hex(cli, "--base", options->base, LOG_INDEX_HASH_BYTES, &request.base_hash) ||
        !input_read_value(cli, 1, &blob)) {
        return false;
    }
    request.group = (char *)cli->words[0];
    request.blob = slice_to_field(blob);
    request.writer_epoch = options->epoch;
    request.request_id = client_draw_request_id(&cli->arena);
    if (options->hash == NULL) {
        request.hash = derive_hash(&request, &cli->arena);
    }
    const Flotilla__V1__SetIndexResponse *reply = cli_call(cli, &method, &request.base);
    if (reply == NULL) {
        return false;
    }
    const char *hash = text_encode_hex(slice_from_field(request.hash), &cli->arena);
    if (output_is_json(cli)) {
        json_t *json = message_json_build(&reply->base);
        json_object_set_new(json, "hash", json_string(hash));
        output_json(json);
    } else {
        output_line(cli, reply->token, "index %s holds from offset %" PRIu64, hash,
                    reply->next_offset);
    }
    return true;
}

static const struct flag set_flags[] = {
    {"base", FLAG_TEXT, offsetof(struct set_options, base), "HEX",
     .help = "It is a delta to the index with this hash, which the log must have now"},
    {"hash", FLAG_TEXT, offsetof(struct set_options, hash), "HEX",
     .help = "Of the whole index afterwards; by default the first 16 bytes of the SHA-256 of the "
             "base's hash and BLOB"},
    {"epoch", FLAG_NUMBER, offsetof(struct set_options, epoch), "N",
     .help = "The writer epoch from `log claim`"},
    {0},
};

const struct command index_set_command = {
    .name = "index set",
    .arguments = "GROUP [BLOB]",
    .summary = "Set what readers need for a log's next records",
    .details = "An index is opaque, such as a schema. It is kept as long as any record that was\n"
               "appended under it. Without BLOB, it is standard input.",
    .examples = "flotilla index set events < schema.json\n"
                "flotilla index set events 'add column age' --base \"$hash\"",
    .flags = set_flags,
    .options_size = sizeof(struct set_options),
    .run = run_set,
};

static bool run_get(struct cli *cli, const void *untyped)
{
    static const struct method method = {"/flotilla.v1.Log/GetIndex",
                                         &flotilla__v1__get_index_response__descriptor,
                                         .effect = CALL_READS};
    const struct get_options *options = untyped;
    Flotilla__V1__GetIndexRequest request = FLOTILLA__V1__GET_INDEX_REQUEST__INIT;
    request.group = (char *)cli->words[0];
    if (cli_was_given(cli, "at")) {
        request.place_case = FLOTILLA__V1__GET_INDEX_REQUEST__PLACE_OFFSET;
        request.offset = options->at;
    }
    const Flotilla__V1__GetIndexResponse *reply = cli_call(cli, &method, &request.base);
    if (reply == NULL || output_as_json(cli, &reply->base)) {
        return reply != NULL;
    }
    for (size_t i = 0; i < reply->n_changes; i++) {
        const Flotilla__V1__IndexChange *change = reply->changes[i];
        if (options->raw) {
            output_raw(slice_from_field(change->blob));
        } else {
            printf("%s\t", text_encode_hex(slice_from_field(change->hash), &cli->arena));
            output_escaped(slice_from_field(change->blob));
            putchar('\n');
        }
    }
    if (reply->n_changes == 0) {
        output_note("there is no index");
    }
    return true;
}

static const struct flag get_flags[] = {
    {"at", FLAG_NUMBER, offsetof(struct get_options, at), "OFFSET",
     .help = "That of this record, not the latest"},
    {"raw", FLAG_SWITCH, offsetof(struct get_options, raw),
     .help = "Print only the blobs, unescaped and end to end"},
    {0},
};

const struct command index_get_command = {
    .name = "index get",
    .arguments = "GROUP",
    .summary = "Print a log's index",
    .details = "The full index comes first, and then its deltas. Each line is the hash after that\n"
               "change, a tab and the blob, with control characters escaped.",
    .examples = "flotilla index get events\n"
                "flotilla index get events --at 100 --raw > schema.json",
    .flags = get_flags,
    .options_size = sizeof(struct get_options),
    .run = run_get,
};
