/* `label` and `seal`, of groups and of keyspaces. */
#include "groups/common/limits.h"
#include "server/cli/admin.h"
#include "server/cli/commands.h"
#include "server/cli/input.h"
#include "server/cli/output.h"
#include "server/cli/source_view.h"

struct label_options {
    const char *remove;
    const char *metadata;
    struct preconditions expected;
};

struct seal_options {
    bool yes;
    struct preconditions expected;
};

/* ---- Labels ---- */

static bool parse_labels(struct cli *cli, Flotilla__V1__LabelSourceRequest *request)
{
    request->n_labels = cli->word_count - 1;
    request->labels = ARENA_ARRAY(&cli->arena, Flotilla__V1__Label *, request->n_labels);
    for (size_t i = 0; i < request->n_labels; i++) {
        char *name = arena_string(&cli->arena, cli->words[1 + i]);
        char *equals = strchr(name, '=');
        if (equals == NULL) {
            return CLI_FAIL_USAGE(cli, "a label is NAME=VALUE, not '%s'", name);
        }
        *equals = '\0';
        request->labels[i] = message_create(&flotilla__v1__label__descriptor, &cli->arena);
        request->labels[i]->name = name;
        request->labels[i]->value = equals + 1;
    }
    return true;
}

static bool read_metadata(struct cli *cli, const char *path,
                          Flotilla__V1__LabelSourceRequest *request)
{
    struct slice metadata;
    if (!input_read_file(cli, path, LIMIT_METADATA_BYTES, &metadata)) {
        return false;
    }
    request->metadata_change_case = FLOTILLA__V1__LABEL_SOURCE_REQUEST__METADATA_CHANGE_METADATA;
    request->metadata = slice_to_field(metadata);
    return true;
}

static bool label(struct cli *cli, const struct label_options *options,
                  Flotilla__V1__LabelSourceRequest *request)
{
    static const struct method method = {"/flotilla.v1.Admin/LabelSource",
                                         &flotilla__v1__label_source_response__descriptor,
                                         .effect = CALL_WRITES_REPEATABLY};
    if (cli->word_count == 1 && options->remove == NULL && options->metadata == NULL) {
        return CLI_FAIL_USAGE(cli, "say what to change with LABEL=VALUE, --remove or --metadata");
    }
    request->n_remove_labels = cli_split_list(cli, options->remove, &request->remove_labels);
    request->expected_id = options->expected.id;
    if (!parse_labels(cli, request) ||
        !preconditions_parse_cluster(cli, &options->expected, &request->expected_cluster_id) ||
        (options->metadata != NULL && !read_metadata(cli, options->metadata, request))) {
        return false;
    }
    const Flotilla__V1__LabelSourceResponse *reply = cli_call(cli, &method, &request->base);
    if (reply != NULL && !output_as_json(cli, &reply->base)) {
        struct table table = {0};
        source_view_add(&table, reply->source);
        table_finish(&table, stdout);
    }
    return reply != NULL;
}

static bool run_group_label(struct cli *cli, const void *options)
{
    Flotilla__V1__LabelSourceRequest request = FLOTILLA__V1__LABEL_SOURCE_REQUEST__INIT;
    request.target_case = FLOTILLA__V1__LABEL_SOURCE_REQUEST__TARGET_GROUP;
    request.group = (char *)cli->words[0];
    return label(cli, options, &request);
}

static bool run_keyspace_label(struct cli *cli, const void *options)
{
    Flotilla__V1__LabelSourceRequest request = FLOTILLA__V1__LABEL_SOURCE_REQUEST__INIT;
    request.target_case = FLOTILLA__V1__LABEL_SOURCE_REQUEST__TARGET_KEYSPACE;
    request.keyspace = (char *)cli->words[0];
    return label(cli, options, &request);
}

static const struct flag label_flags[] = {
    {"remove", FLAG_TEXT, offsetof(struct label_options, remove), "LABEL,...",
     .help = "Take these labels away"},
    {"metadata", FLAG_TEXT, offsetof(struct label_options, metadata), "FILE",
     .help = "Replace its metadata with this file, or with standard input for `-`"},
    EXPECT_ID_FLAG(struct label_options, "group or keyspace"),
    EXPECT_CLUSTER_FLAG(struct label_options),
    {0},
};

const struct command group_label_command = {
    .name = "group label",
    .arguments = "NAME [LABEL=VALUE...]",
    .summary = "Change what a log's subscribers are told about it",
    .details = "Labels that are not named stay as they are.",
    .examples = "flotilla group label events team=payments --remove draft",
    .flags = label_flags,
    .options_size = sizeof(struct label_options),
    .run = run_group_label,
};

const struct command keyspace_label_command = {
    .name = "keyspace label",
    .arguments = "NAME [LABEL=VALUE...]",
    .summary = "Change what a keyspace's subscribers are told about it",
    .details = "Labels that are not named stay as they are.",
    .examples = "flotilla keyspace label users team=accounts --metadata schema.json",
    .flags = label_flags,
    .options_size = sizeof(struct label_options),
    .run = run_keyspace_label,
};

/* ---- Seals ---- */

/* Names the id that it looked at, so that a namesake made during the prompt is spared. */
static bool seal(struct cli *cli, const struct seal_options *options, const char *noun, uint64_t id,
                 Flotilla__V1__SealSourceRequest *request)
{
    static const struct method method = {
        "/flotilla.v1.Admin/SealSource", &flotilla__v1__seal_source_response__descriptor,
        .effect = CALL_WRITES_REPEATABLY, .needs_whole_timeout = true};
    request->expected_id = options->expected.id != 0 ? options->expected.id : id;
    if (!preconditions_parse_cluster(cli, &options->expected, &request->expected_cluster_id) ||
        !(options->yes ||
          input_confirm(cli, "this ends all writes to %s %s", noun, cli->words[0]))) {
        return false;
    }
    const Flotilla__V1__SealSourceResponse *reply = cli_call(cli, &method, &request->base);
    if (reply != NULL && !output_as_json(cli, &reply->base)) {
        printf("sealed %s %s\n", noun, cli->words[0]);
    }
    return reply != NULL;
}

static bool run_group_seal(struct cli *cli, const void *options)
{
    Flotilla__V1__SealSourceRequest request = FLOTILLA__V1__SEAL_SOURCE_REQUEST__INIT;
    request.target_case = FLOTILLA__V1__SEAL_SOURCE_REQUEST__TARGET_GROUP;
    request.group = (char *)cli->words[0];
    const Flotilla__V1__GetGroupResponse *found = admin_get_group(cli);
    return found != NULL && seal(cli, options, "group", found->group->id, &request);
}

static bool run_keyspace_seal(struct cli *cli, const void *options)
{
    Flotilla__V1__SealSourceRequest request = FLOTILLA__V1__SEAL_SOURCE_REQUEST__INIT;
    request.target_case = FLOTILLA__V1__SEAL_SOURCE_REQUEST__TARGET_KEYSPACE;
    request.keyspace = (char *)cli->words[0];
    const Flotilla__V1__Keyspace *found = admin_get_keyspace(cli);
    return found != NULL && seal(cli, options, "keyspace", found->id, &request);
}

static const struct flag seal_flags[] = {
    {"yes", FLAG_SWITCH, offsetof(struct seal_options, yes), NULL, "Do not ask", .letter = 'y'},
    EXPECT_ID_FLAG(struct seal_options, "group or keyspace"),
    EXPECT_CLUSTER_FLAG(struct seal_options),
    {0},
};

const struct command group_seal_command = {
    .name = "group seal",
    .arguments = "NAME",
    .summary = "End the writes to a log for good",
    .details = "It can still be read, trimmed and deleted, and its subscribers end once they have\n"
               "all of it. This asks on a terminal, and elsewhere needs --yes.",
    .examples = "flotilla group seal events",
    .flags = seal_flags,
    .options_size = sizeof(struct seal_options),
    .run = run_group_seal,
};

const struct command keyspace_seal_command = {
    .name = "keyspace seal",
    .arguments = "NAME",
    .summary = "End the writes to a keyspace for good",
    .details = "It can still be read and deleted, no key of it expires, and its subscribers end\n"
               "once they have all of it. This asks on a terminal, and elsewhere needs --yes.",
    .examples = "flotilla keyspace seal users",
    .flags = seal_flags,
    .options_size = sizeof(struct seal_options),
    .run = run_keyspace_seal,
};
