/* `timing set`, `quota set` and `placement set`. The node that is called waits for the groups. */
#include <inttypes.h>

#include "base/quantity.h"
#include "groups/common/limits.h"
#include "server/cli/admin.h"
#include "server/cli/commands.h"
#include "server/cli/output.h"
#include "server/cli/preconditions.h"
#include "server/cli/waiting.h"

struct setting_options {
    const char *group;
    const char *keyspace;
    bool is_for_cluster;
    uint64_t heartbeat_ms;
    uint64_t election_min_ms;
    uint64_t election_max_ms;
    uint64_t max_drift_ppm;
    uint64_t replicas;
    const char *leader_zone;
    bool is_manual;
    bool is_automatic;
    uint64_t wait_ms;
    struct preconditions expected;
};

static bool check_target(struct cli *cli, const struct setting_options *options,
                         const char *choices)
{
    int count = (options->group != NULL) + (options->keyspace != NULL) + options->is_for_cluster;
    return count == 1 || CLI_FAIL_USAGE(cli, "say what to change, with one of %s", choices);
}

static void *call_and_wait(struct cli *cli, const struct setting_options *options,
                           struct method method, const ProtobufCMessage *request)
{
    method.effect = preconditions_choose_effect(options->expected.generation);
    if (options->wait_ms > 0) {
        method.needs_whole_timeout = true;
        cli->client.timeout_ms = options->wait_ms;
    }
    return cli_call(cli, &method, request);
}

static bool conclude(struct cli *cli, const struct setting_options *options, uint32_t pending_count,
                     uint32_t group_count)
{
    return pending_count == 0 || options->wait_ms == 0 ||
           failure_set(&cli->failure, "IN_PROGRESS",
                       "%" PRIu32 " of %" PRIu32 " groups lack the change after %s, but it goes "
                       "on; see `flotilla group list`",
                       pending_count, group_count, quantity_format_duration(options->wait_ms).text);
}

static void add_group_counts(struct table *table, uint32_t pending_count, uint32_t group_count)
{
    table_add_format(table_start_field(table, "in force"), "in %" PRIu32 " of %" PRIu32 " group%s",
                     group_count - pending_count, group_count, output_plural(group_count));
}

static bool make_timing_request(struct cli *cli, const struct setting_options *options,
                                Flotilla__V1__SetTimingRequest *request)
{
    if (options->group != NULL) {
        request->target_case = FLOTILLA__V1__SET_TIMING_REQUEST__TARGET_GROUP;
        request->group = (char *)options->group;
    } else if (options->keyspace != NULL) {
        request->target_case = FLOTILLA__V1__SET_TIMING_REQUEST__TARGET_KEYSPACE;
        request->keyspace = (char *)options->keyspace;
    } else {
        request->target_case = FLOTILLA__V1__SET_TIMING_REQUEST__TARGET_CLUSTER;
        request->cluster = true;
    }
    request->heartbeat_ms = options->heartbeat_ms;
    request->election_min_ms = options->election_min_ms;
    request->election_max_ms = options->election_max_ms;
    if (cli_was_given(cli, "max-drift")) {
        request->drift_case = FLOTILLA__V1__SET_TIMING_REQUEST__DRIFT_MAX_DRIFT_PPM;
        request->max_drift_ppm = (uint32_t)options->max_drift_ppm;
    } else if (options->heartbeat_ms + options->election_min_ms + options->election_max_ms == 0) {
        return CLI_FAIL_USAGE(cli, "give --heartbeat, --election-min, --election-max or "
                                   "--max-drift; `flotilla status` shows the present timing");
    }
    request->no_wait = options->wait_ms == 0;
    request->expected_generation = options->expected.generation;
    request->expected_keyspace_id = options->expected.id;
    return preconditions_parse_lineage(cli, &options->expected, &request->expected_lineage) &&
           preconditions_parse_cluster(cli, &options->expected, &request->expected_cluster_id);
}

static bool run_timing(struct cli *cli, const void *options)
{
    static const struct method method = {.path = "/flotilla.v1.Admin/SetTiming",
                                         .reply_type =
                                             &flotilla__v1__set_timing_response__descriptor};
    Flotilla__V1__SetTimingRequest request = FLOTILLA__V1__SET_TIMING_REQUEST__INIT;
    if (!check_target(cli, options, "--group NAME, --keyspace NAME and --cluster") ||
        !make_timing_request(cli, options, &request)) {
        return false;
    }
    const Flotilla__V1__SetTimingResponse *reply =
        call_and_wait(cli, options, method, &request.base);
    if (reply == NULL) {
        return false;
    }
    if (!output_as_json(cli, &reply->base)) {
        struct table table = {0};
        admin_add_timing(table_start_field(&table, "timing"), reply->timing);
        add_group_counts(&table, reply->pending_group_count, reply->group_count);
        table_finish(&table, stdout);
    }
    return conclude(cli, options, reply->pending_group_count, reply->group_count);
}

/* clang-format off */
#define TARGET_FLAGS                                                                    \
    {"group", FLAG_TEXT, offsetof(struct setting_options, group), "NAME",               \
     .help = "Change this group"},                                                      \
    {"keyspace", FLAG_TEXT, offsetof(struct setting_options, keyspace), "NAME",         \
     "Change each shard of this keyspace", .letter = 'k'}

#define CHANGE_FLAGS                                                                    \
    WAIT_FLAG(struct setting_options, "15s", LIMIT_MAX_TIMEOUT_MS),                     \
    EXPECT_GROUP_FLAGS(struct setting_options),                                         \
    EXPECT_ID_FLAG(struct setting_options, "keyspace"),                                 \
    EXPECT_CLUSTER_FLAG(struct setting_options)
/* clang-format on */

static const struct flag timing_flags[] = {
    TARGET_FLAGS,
    {"cluster", FLAG_SWITCH, offsetof(struct setting_options, is_for_cluster),
     .help = "Change every group, and those that are made later"},
    {"heartbeat", FLAG_DURATION, offsetof(struct setting_options, heartbeat_ms), "DURATION",
     "Between a busy leader's heartbeats", .min = 1},
    {"election-min", FLAG_DURATION, offsetof(struct setting_options, election_min_ms), "DURATION",
     "The shortest election timeout: four heartbeats or more", .min = 1},
    {"election-max", FLAG_DURATION, offsetof(struct setting_options, election_max_ms), "DURATION",
     "The longest election timeout", .min = 1},
    {"max-drift", FLAG_NUMBER, offsetof(struct setting_options, max_drift_ppm), "PPM",
     "How fast or slow any clock may run, in parts per million; above 0 it allows lease reads",
     .max = UINT32_MAX},
    CHANGE_FLAGS,
    {0},
};

const struct command timing_set_command = {
    .name = "timing set",
    .arguments = "",
    .summary = "Change heartbeats, election timeouts or the clock drift",
    .details = "What is not given keeps its value. With --cluster, --expect-generation is that\n"
               "of the timing in `flotilla status`.",
    .examples = "flotilla timing set --cluster --election-min 3s --election-max 6s\n"
                "flotilla timing set --keyspace users --max-drift 1000",
    .flags = timing_flags,
    .options_size = sizeof(struct setting_options),
    .run = run_timing,
};

static bool make_quota_request(struct cli *cli, const struct setting_options *options,
                               Flotilla__V1__SetQuotaRequest *request)
{
    if (!quantity_parse_size(cli->words[0], &request->quota_bytes)) {
        return CLI_FAIL_USAGE(cli, "SIZE is a size such as 64MiB or 10GiB, or 0, not '%s'",
                              cli->words[0]);
    }
    if (options->group != NULL) {
        request->target_case = FLOTILLA__V1__SET_QUOTA_REQUEST__TARGET_GROUP;
        request->group = (char *)options->group;
    } else {
        request->target_case = FLOTILLA__V1__SET_QUOTA_REQUEST__TARGET_KEYSPACE;
        request->keyspace = (char *)options->keyspace;
    }
    request->no_wait = options->wait_ms == 0;
    request->expected_generation = options->expected.generation;
    request->expected_keyspace_id = options->expected.id;
    return preconditions_parse_lineage(cli, &options->expected, &request->expected_lineage) &&
           preconditions_parse_cluster(cli, &options->expected, &request->expected_cluster_id);
}

static bool run_quota(struct cli *cli, const void *options)
{
    static const struct method method = {.path = "/flotilla.v1.Admin/SetQuota",
                                         .reply_type =
                                             &flotilla__v1__set_quota_response__descriptor};
    Flotilla__V1__SetQuotaRequest request = FLOTILLA__V1__SET_QUOTA_REQUEST__INIT;
    if (!check_target(cli, options, "--group NAME and --keyspace NAME") ||
        !make_quota_request(cli, options, &request)) {
        return false;
    }
    const Flotilla__V1__SetQuotaResponse *reply =
        call_and_wait(cli, options, method, &request.base);
    if (reply == NULL) {
        return false;
    }
    if (!output_as_json(cli, &reply->base)) {
        struct table table = {0};
        table_add_text(table_start_field(&table, "quota"),
                       request.quota_bytes != 0 ? quantity_format_size(request.quota_bytes).text
                                                : "none");
        add_group_counts(&table, reply->pending_group_count, reply->group_count);
        table_finish(&table, stdout);
    }
    return conclude(cli, options, reply->pending_group_count, reply->group_count);
}

static const struct flag quota_flags[] = {TARGET_FLAGS, CHANGE_FLAGS, {0}};

const struct command quota_set_command = {
    .name = "quota set",
    .arguments = "SIZE",
    .summary = "Bound the size of a group or of a keyspace's shards",
    .details = "It counts keys and values, or records; 0 is no bound. A group that is over its\n"
               "quota raises an alarm, and refuses writes that add data.",
    .examples = "flotilla quota set 10GiB --group events\n"
                "flotilla quota set 0 --keyspace users",
    .flags = quota_flags,
    .options_size = sizeof(struct setting_options),
    .run = run_quota,
};

static bool make_placement_request(struct cli *cli, const struct setting_options *options,
                                   Flotilla__V1__SetPlacementRequest *request)
{
    if (options->is_manual && options->is_automatic) {
        return CLI_FAIL_USAGE(cli, "give either --manual or --auto");
    }
    bool sets_manual = options->is_manual || options->is_automatic;
    if (options->replicas == 0 && options->leader_zone == NULL && !sets_manual) {
        return CLI_FAIL_USAGE(cli, "give --replicas, --leader-zone, --manual or --auto; `flotilla "
                                   "group status` shows the present placement");
    }
    if (options->group != NULL) {
        request->target_case = FLOTILLA__V1__SET_PLACEMENT_REQUEST__TARGET_GROUP;
        request->group = (char *)options->group;
    } else {
        request->target_case = FLOTILLA__V1__SET_PLACEMENT_REQUEST__TARGET_KEYSPACE;
        request->keyspace = (char *)options->keyspace;
    }
    request->replicas = (uint32_t)options->replicas;
    if (options->leader_zone != NULL) {
        request->zone_case = FLOTILLA__V1__SET_PLACEMENT_REQUEST__ZONE_LEADER_ZONE;
        request->leader_zone = (char *)options->leader_zone;
    }
    if (sets_manual) {
        request->control_case = FLOTILLA__V1__SET_PLACEMENT_REQUEST__CONTROL_MANUAL;
        request->manual = options->is_manual;
    }
    request->no_wait = options->wait_ms == 0;
    request->expected_generation = options->expected.generation;
    request->expected_keyspace_id = options->expected.id;
    return preconditions_parse_lineage(cli, &options->expected, &request->expected_lineage) &&
           preconditions_parse_cluster(cli, &options->expected, &request->expected_cluster_id);
}

static bool run_placement(struct cli *cli, const void *options)
{
    static const struct method method = {.path = "/flotilla.v1.Admin/SetPlacement",
                                         .reply_type =
                                             &flotilla__v1__set_placement_response__descriptor};
    Flotilla__V1__SetPlacementRequest request = FLOTILLA__V1__SET_PLACEMENT_REQUEST__INIT;
    if (!check_target(cli, options, "--group NAME and --keyspace NAME") ||
        !make_placement_request(cli, options, &request)) {
        return false;
    }
    const Flotilla__V1__SetPlacementResponse *reply =
        call_and_wait(cli, options, method, &request.base);
    if (reply == NULL) {
        return false;
    }
    if (!output_as_json(cli, &reply->base)) {
        struct table table = {0};
        add_group_counts(&table, reply->pending_group_count, reply->group_count);
        table_finish(&table, stdout);
    }
    return conclude(cli, options, reply->pending_group_count, reply->group_count);
}

static const struct flag placement_flags[] = {
    TARGET_FLAGS,
    {"replicas", FLAG_NUMBER, offsetof(struct setting_options, replicas), "N",
     "How many voters to keep", .min = 1, .max = UINT32_MAX},
    {"leader-zone", FLAG_TEXT, offsetof(struct setting_options, leader_zone), "ZONE",
     .help = "Prefer leaders in this zone; '' is no preference"},
    {"manual", FLAG_SWITCH, offsetof(struct setting_options, is_manual),
     .help = "Move no replica just to even the nodes out"},
    {"auto", FLAG_SWITCH, offsetof(struct setting_options, is_automatic),
     .help = "Give the replicas back to the balancer"},
    CHANGE_FLAGS,
    {0},
};

const struct command placement_set_command = {
    .name = "placement set",
    .arguments = "",
    .summary = "Change the replica count or the leader's zone",
    .details = "What is not given keeps its value, and shards that split off inherit it. A group\n"
               "is manual once you name or change its members; a replica on a dead or draining\n"
               "node is replaced even then.",
    .examples = "flotilla placement set --keyspace users --replicas 5\n"
                "flotilla placement set --group events --leader-zone east --auto",
    .flags = placement_flags,
    .options_size = sizeof(struct setting_options),
    .run = run_placement,
};
