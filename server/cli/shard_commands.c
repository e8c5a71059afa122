/* `keyspace split` and `keyspace unsplit`. */
#include "groups/common/limits.h"
#include "server/cli/admin.h"
#include "server/cli/commands.h"
#include "server/cli/output.h"
#include "server/cli/waiting.h"

struct shard_options {
    const char *at;
    const char *shard;
    uint64_t wait_ms;
    struct preconditions expected;
};

static bool check_place(struct cli *cli, const struct shard_options *options)
{
    return (options->at != NULL) != (options->shard != NULL) ||
           CLI_FAIL_USAGE(cli, "say where, with either --at KEY or --shard NAME; see `flotilla "
                               "keyspace show`");
}

static bool make_split_request(struct cli *cli, const struct shard_options *options,
                               Flotilla__V1__SplitShardRequest *request)
{
    request->keyspace = (char *)cli->words[0];
    if (options->shard != NULL) {
        request->place_case = FLOTILLA__V1__SPLIT_SHARD_REQUEST__PLACE_GROUP;
        request->group = (char *)options->shard;
    } else {
        request->place_case = FLOTILLA__V1__SPLIT_SHARD_REQUEST__PLACE_KEY;
        request->key = field_from_text(options->at);
    }
    request->no_wait = options->wait_ms == 0;
    request->expected_generation = options->expected.generation;
    request->expected_keyspace_id = options->expected.id;
    return preconditions_parse_lineage(cli, &options->expected, &request->expected_lineage) &&
           preconditions_parse_cluster(cli, &options->expected, &request->expected_cluster_id);
}

static bool require_shard(struct cli *cli, const Flotilla__V1__Shard *shard)
{
    return cli_require(cli, shard) && cli_require(cli, shard->group);
}

static bool run_split(struct cli *cli, const void *untyped)
{
    const struct shard_options *options = untyped;
    /* A shard has a new middle after each split. */
    struct method method = {
        "/flotilla.v1.Admin/SplitShard", &flotilla__v1__split_shard_response__descriptor,
        .effect = options->shard != NULL ? CALL_WRITES_ONCE : CALL_WRITES_REPEATABLY,
        .needs_whole_timeout = true};
    Flotilla__V1__SplitShardRequest request = FLOTILLA__V1__SPLIT_SHARD_REQUEST__INIT;
    if (!check_place(cli, options) || !make_split_request(cli, options, &request)) {
        return false;
    }
    if (options->wait_ms > 0) {
        cli->client.timeout_ms = options->wait_ms;
    }
    const Flotilla__V1__SplitShardResponse *reply = cli_call(cli, &method, &request.base);
    if (reply == NULL || !require_shard(cli, reply->lower) || !require_shard(cli, reply->upper)) {
        return false;
    }
    const char *lower = reply->lower->group->name;
    const char *upper = reply->upper->group->name;
    if (!output_as_json(cli, &reply->base)) {
        if (reply->changed) {
            printf("%s %s off %s\n", reply->reached ? "split" : "splitting", upper, lower);
        } else {
            printf("%s already starts there, and the boundary stays\n", upper);
        }
    }
    return reply->reached || options->wait_ms == 0 ||
           failure_set(&cli->failure, "IN_PROGRESS",
                       "the split is not over, but it goes on; see `flotilla group status %s`",
                       lower);
}

/* clang-format off */
#define SHARD_PRECONDITION_FLAGS                                                   \
    EXPECT_GROUP_FLAGS(struct shard_options),                                      \
    EXPECT_ID_FLAG(struct shard_options, "keyspace"),                              \
    EXPECT_CLUSTER_FLAG(struct shard_options)
/* clang-format on */

static const struct flag split_flags[] = {
    {"at", FLAG_TEXT, offsetof(struct shard_options, at), "KEY",
     .help = "Start a new shard at this key, or if hashed at its hash"},
    {"shard", FLAG_TEXT, offsetof(struct shard_options, shard), "NAME",
     .help = "Split this shard where that halves its size"},
    WAIT_FLAG(struct shard_options, "1m", LIMIT_MAX_TIMEOUT_MS),
    SHARD_PRECONDITION_FLAGS,
    {0},
};

const struct command keyspace_split_command = {
    .name = "keyspace split",
    .arguments = "NAME",
    .summary = "Split a shard now, at a boundary that stays",
    .details = "Shards also split by themselves, by size and by load. With --at this is safe to\n"
               "repeat.",
    .examples = "flotilla keyspace split tenants --at m\n"
                "flotilla keyspace split users --shard users:3",
    .flags = split_flags,
    .options_size = sizeof(struct shard_options),
    .run = run_split,
};

static bool run_unsplit(struct cli *cli, const void *untyped)
{
    static const struct method method = {"/flotilla.v1.Admin/UnsplitShard",
                                         &flotilla__v1__unsplit_shard_response__descriptor,
                                         .effect = CALL_WRITES_REPEATABLY};
    const struct shard_options *options = untyped;
    Flotilla__V1__UnsplitShardRequest request = FLOTILLA__V1__UNSPLIT_SHARD_REQUEST__INIT;
    request.keyspace = (char *)cli->words[0];
    if (options->shard != NULL) {
        request.place_case = FLOTILLA__V1__UNSPLIT_SHARD_REQUEST__PLACE_GROUP;
        request.group = (char *)options->shard;
    } else {
        request.place_case = FLOTILLA__V1__UNSPLIT_SHARD_REQUEST__PLACE_KEY;
        request.key = field_from_text(options->at);
    }
    request.expected_generation = options->expected.generation;
    request.expected_keyspace_id = options->expected.id;
    if (!check_place(cli, options) ||
        !preconditions_parse_lineage(cli, &options->expected, &request.expected_lineage) ||
        !preconditions_parse_cluster(cli, &options->expected, &request.expected_cluster_id)) {
        return false;
    }
    const Flotilla__V1__UnsplitShardResponse *reply = cli_call(cli, &method, &request.base);
    if (reply != NULL && !output_as_json(cli, &reply->base)) {
        printf("the boundary is %s fixed; its shards merge once they are small and cold\n",
               reply->changed ? "no longer" : "not");
    }
    return reply != NULL;
}

static const struct flag unsplit_flags[] = {
    {"at", FLAG_TEXT, offsetof(struct shard_options, at), "KEY",
     .help = "The boundary at this key, or if hashed at its hash"},
    {"shard", FLAG_TEXT, offsetof(struct shard_options, shard), "NAME",
     .help = "The boundary where this shard starts"},
    SHARD_PRECONDITION_FLAGS,
    {0},
};

const struct command keyspace_unsplit_command = {
    .name = "keyspace unsplit",
    .arguments = "NAME",
    .summary = "Let shards merge across a boundary that you asked for",
    .details = "Boundaries from `keyspace create` and `keyspace split` stay until then.",
    .examples = "flotilla keyspace unsplit tenants --at m\n"
                "flotilla keyspace unsplit users --shard users:3",
    .flags = unsplit_flags,
    .options_size = sizeof(struct shard_options),
    .run = run_unsplit,
};
