/* `put`, `get`, `del` and `compact`. */
#include <inttypes.h>

#include "flotilla/v1/kv.pb-c.h"
#include "server/cli/commands.h"
#include "server/cli/input.h"
#include "server/cli/output.h"
#include "server/json/message_json.h"

struct put_options {
    const char *keyspace;
    uint64_t ttl_ms;
    uint64_t lease;
    bool previous;
};

struct get_options {
    const char *keyspace;
    uint64_t revision;
    bool raw;
    struct freshness_options freshness;
};

struct del_options {
    const char *keyspace;
    const char *prefix;
    const char *from;
    const char *until;
    bool yes;
};

struct compact_options {
    const char *keyspace;
    const char *key;
};

static bool run_put(struct cli *cli, const void *untyped)
{
    static const struct method method = {"/flotilla.v1.KV/Put",
                                         &flotilla__v1__put_response__descriptor,
                                         .effect = CALL_WRITES_REPEATABLY};
    const struct put_options *options = untyped;
    struct slice value;
    if (!input_read_value(cli, 1, &value)) {
        return false;
    }
    Flotilla__V1__PutRequest request = FLOTILLA__V1__PUT_REQUEST__INIT;
    request.keyspace = (char *)options->keyspace;
    request.key = field_from_text(cli->words[0]);
    request.value = slice_to_field(value);
    request.ttl_ms = options->ttl_ms;
    request.lease = options->lease;
    request.return_previous = options->previous;
    request.request_id = client_draw_request_id(&cli->arena);
    const Flotilla__V1__PutResponse *reply = cli_call(cli, &method, &request.base);
    if (reply == NULL || output_as_json(cli, &reply->base)) {
        return reply != NULL;
    }
    output_line(cli, reply->token, "stored at revision %" PRIu64, reply->revision);
    if (reply->previous != NULL) {
        printf("previous value: ");
        output_escaped(slice_from_field(reply->previous->value));
        putchar('\n');
    }
    return true;
}

static const struct flag put_flags[] = {
    KEYSPACE_FLAG(struct put_options),
    {"ttl", FLAG_DURATION, offsetof(struct put_options, ttl_ms), "DURATION",
     "Delete the key after this time", .min = 1},
    {"lease", FLAG_NUMBER, offsetof(struct put_options, lease), "ID",
     "Delete the key when this lease ends", .min = 1},
    {"previous", FLAG_SWITCH, offsetof(struct put_options, previous),
     .help = "Also show the value that is replaced"},
    {0},
};

const struct command put_command = {
    .name = "put",
    .arguments = "KEY [VALUE]",
    .summary = "Set a key",
    .details = "If VALUE is absent or -, it is standard input, byte for byte.",
    .examples = "flotilla put greeting hello\n"
                "flotilla put logo --keyspace assets < logo.png\n"
                "flotilla put --ttl 30s -- temperature -4",
    .flags = put_flags,
    .options_size = sizeof(struct put_options),
    .run = run_put,
};

static bool run_get(struct cli *cli, const void *untyped)
{
    static const struct method method = {
        "/flotilla.v1.KV/Get", &flotilla__v1__get_response__descriptor, .effect = CALL_READS};
    const struct get_options *options = untyped;
    Flotilla__V1__GetRequest request = FLOTILLA__V1__GET_REQUEST__INIT;
    request.keyspace = (char *)options->keyspace;
    request.key = field_from_text(cli->words[0]);
    request.revision = options->revision;
    if (!cli_parse_freshness(cli, &options->freshness, &request.consistency, &request.tokens,
                             &request.n_tokens)) {
        return false;
    }
    const Flotilla__V1__GetResponse *reply = cli_call(cli, &method, &request.base);
    if (reply == NULL) {
        return false;
    }
    if (!output_as_json(cli, &reply->base) && reply->item != NULL) {
        output_raw(slice_from_field(reply->item->value));
        printf("%s", options->raw ? "" : "\n");
    }
    return reply->found || failure_set(&cli->failure, "KEY_MISSING", "no such key in keyspace %s",
                                       options->keyspace);
}

static const struct flag get_flags[] = {
    KEYSPACE_FLAG(struct get_options),
    {"revision", FLAG_NUMBER, offsetof(struct get_options, revision), "N",
     "Read the key as it was at this revision of its shard", .min = 1},
    {"raw", FLAG_SWITCH, offsetof(struct get_options, raw), .help = "Add no newline"},
    FRESHNESS_FLAGS(struct get_options),
    {0},
};

const struct command get_command = {
    .name = "get",
    .arguments = "KEY",
    .summary = "Print a key's value",
    .details = "Exits 1 if the key is missing. `-o json` also shows its revisions and lease.",
    .examples = "flotilla get greeting\n"
                "flotilla get logo --keyspace assets --raw > logo.png",
    .flags = get_flags,
    .options_size = sizeof(struct get_options),
    .run = run_get,
};

static bool set_delete_target(struct cli *cli, const struct del_options *options,
                              Flotilla__V1__DeleteRequest *request)
{
    bool is_range = options->from != NULL || options->until != NULL;
    if (cli->word_count + (options->prefix != NULL) + is_range != 1) {
        return CLI_FAIL_USAGE(cli, "give one of KEY, --prefix, or a range with --from and --until");
    }
    if (cli->word_count == 1) {
        request->target_case = FLOTILLA__V1__DELETE_REQUEST__TARGET_KEY;
        request->key = field_from_text(cli->words[0]);
        return true;
    }
    bool is_everything = false;
    if (is_range) {
        request->target_case = FLOTILLA__V1__DELETE_REQUEST__TARGET_RANGE;
        request->range = message_create(&flotilla__v1__key_range__descriptor, &cli->arena);
        request->range->start = field_from_text(options->from);
        request->range->end = field_from_text(options->until);
        is_everything = request->range->start.len == 0 && request->range->end.len == 0;
    } else {
        request->target_case = FLOTILLA__V1__DELETE_REQUEST__TARGET_PREFIX;
        request->prefix = field_from_text(options->prefix);
        is_everything = request->prefix.len == 0;
    }
    /* An unset shell variable is all that it takes to get here. */
    return !is_everything || options->yes ||
           input_confirm(cli, "this deletes every key of keyspace %s", options->keyspace);
}

static bool run_del(struct cli *cli, const void *untyped)
{
    static const struct method method = {"/flotilla.v1.KV/Delete",
                                         &flotilla__v1__delete_response__descriptor,
                                         .effect = CALL_WRITES_REPEATABLY};
    const struct del_options *options = untyped;
    Flotilla__V1__DeleteRequest request = FLOTILLA__V1__DELETE_REQUEST__INIT;
    request.keyspace = (char *)options->keyspace;
    request.request_id = client_draw_request_id(&cli->arena);
    if (!set_delete_target(cli, options, &request)) {
        return false;
    }
    VECTOR(ProtobufCBinaryData) tokens = {0};
    Flotilla__V1__DeleteResponse total = FLOTILLA__V1__DELETE_RESPONSE__INIT;
    const Flotilla__V1__DeleteResponse *step = NULL;
    do {
        step = cli_call(cli, &method, &request.base);
        if (step == NULL) {
            VECTOR_FREE(&tokens);
            return total.deleted > 0 &&
                   failure_append(&cli->failure, "; %" PRIu64 " keys were deleted before that",
                                  total.deleted);
        }
        total.deleted += step->deleted;
        total.revision = step->revision;
        for (size_t i = 0; i < step->n_tokens; i++) {
            VECTOR_PUSH(&tokens, step->tokens[i]);
        }
        request.page_token = step->next_page_token;
    } while (request.page_token.len > 0);
    total.tokens = tokens.items;
    total.n_tokens = tokens.count;
    if (output_is_json(cli)) {
        json_t *json = message_json_build(&total.base);
        json_object_del(json, "previous");
        json_object_del(json, "next_page_token");
        output_json(json);
    } else {
        output_line(cli, tokens.count == 1 ? tokens.items[0] : field_from_text(NULL),
                    "deleted %" PRIu64 " key%s", total.deleted, output_plural(total.deleted));
    }
    VECTOR_FREE(&tokens);
    return true;
}

static const struct flag del_flags[] = {
    KEYSPACE_FLAG(struct del_options),
    {"prefix", FLAG_TEXT, offsetof(struct del_options, prefix), "PREFIX",
     .help = "Delete every key that starts with this"},
    {"from", FLAG_TEXT, offsetof(struct del_options, from), "KEY",
     .help = "Delete a range that starts at this key"},
    {"until", FLAG_TEXT, offsetof(struct del_options, until), "KEY",
     .help = "Delete a range that ends just before this key"},
    {"yes", FLAG_SWITCH, offsetof(struct del_options, yes), NULL,
     "Do not ask before deleting all keys", .letter = 'y'},
    {0},
};

const struct command del_command = {
    .name = "del",
    .arguments = "[KEY]",
    .summary = "Delete a key, a prefix or a range",
    .details = "A missing key is no error. Many keys go in steps, not all at one moment.",
    .examples = "flotilla del greeting\n"
                "flotilla del --prefix sessions/\n"
                "flotilla del --from 2023/ --until 2025/",
    .flags = del_flags,
    .options_size = sizeof(struct del_options),
    .run = run_del,
};

static bool run_compact(struct cli *cli, const void *untyped)
{
    static const struct method method = {"/flotilla.v1.KV/Compact",
                                         &flotilla__v1__compact_response__descriptor,
                                         .effect = CALL_WRITES_REPEATABLY};
    const struct compact_options *options = untyped;
    Flotilla__V1__CompactRequest request = FLOTILLA__V1__COMPACT_REQUEST__INIT;
    request.keyspace = (char *)options->keyspace;
    request.key = field_from_text(options->key);
    if (!cli_parse_number(cli, "REVISION", cli->words[0], &request.revision)) {
        return false;
    }
    const Flotilla__V1__CompactResponse *reply = cli_call(cli, &method, &request.base);
    if (reply != NULL && !output_as_json(cli, &reply->base)) {
        output_line(cli, reply->token, "revisions %" PRIu64 " to %" PRIu64 " remain",
                    reply->oldest_revision, reply->revision);
    }
    return reply != NULL;
}

static const struct flag compact_flags[] = {
    KEYSPACE_FLAG(struct compact_options),
    {"key", FLAG_TEXT, offsetof(struct compact_options, key), "KEY",
     .help = "Any key of the shard, if the keyspace has several"},
    {0},
};

const struct command compact_command = {
    .name = "compact",
    .arguments = "REVISION",
    .summary = "Give up a shard's history below a revision",
    .details = "The latest value of every key stays.",
    .examples = "flotilla compact 5000\n"
                "flotilla compact 5000 --keyspace users --key alice",
    .flags = compact_flags,
    .options_size = sizeof(struct compact_options),
    .run = run_compact,
};
