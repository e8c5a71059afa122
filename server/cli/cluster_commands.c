/* `status`, `cluster raise-version` and `version`. */
#include <inttypes.h>

#include "server/cli/admin.h"
#include "server/cli/commands.h"
#include "server/cli/output.h"
#include "server/text/text.h"

enum { MAX_SHOWN_ALARMS = 5 };

struct raise_options {
    uint64_t expected_version;
    struct preconditions expected;
};

static void add_cluster_version(struct table *table, const Flotilla__V1__GetStatusResponse *status)
{
    if (status->available_cluster_version > status->cluster_version) {
        table_add_format(table, "%" PRIu32 " (every node can follow %" PRIu32 ")",
                         status->cluster_version, status->available_cluster_version);
    } else {
        table_add_number(table, status->cluster_version);
    }
}

static void add_alarms(struct table *table, const Flotilla__V1__GetStatusResponse *status)
{
    size_t shown_count = MIN(status->n_alarms, (size_t)MAX_SHOWN_ALARMS);
    for (size_t i = 0; i < shown_count; i++) {
        admin_add_alarm(table_start_field(table, "alarm"), status->alarms[i]);
    }
    if (status->alarm_count == 0) {
        table_add_text(table_start_field(table, "alarms"), "none");
    } else if (status->alarm_count > shown_count) {
        table_add_format(table_start_field(table, "alarms"),
                         "%" PRIu32 " in all; see `flotilla alarm list`", status->alarm_count);
    }
}

static void add_work(struct table *table, const Flotilla__V1__GetStatusResponse *status)
{
    table_add_text(table_start_field(table, "balancing"),
                   status->balancing_paused ? "paused" : "not paused");
    table_add_format(table_start_field(table, "under way"),
                     "%" PRIu32 " split%s, %" PRIu32 " merge%s, %" PRIu32 " move%s",
                     status->split_count, output_plural(status->split_count), status->merge_count,
                     output_plural(status->merge_count), status->move_count,
                     output_plural(status->move_count));
}

static bool run_status(struct cli *cli, const void *options)
{
    (void)options;
    static const struct method method = {"/flotilla.v1.Admin/GetStatus",
                                         &flotilla__v1__get_status_response__descriptor,
                                         .effect = CALL_READS};
    Flotilla__V1__GetStatusRequest request = FLOTILLA__V1__GET_STATUS_REQUEST__INIT;
    const Flotilla__V1__GetStatusResponse *status = cli_call(cli, &method, &request.base);
    if (status == NULL || output_as_json(cli, &status->base)) {
        return status != NULL;
    }
    struct table table = {0};
    table_add_format(table_start_field(&table, "cluster"), "%016" PRIx64, status->cluster_id);
    table_add_format(table_start_field(&table, "answered by"), "%s at %s, version %s",
                     status->node != NULL ? status->node->name : "a node",
                     cli->client.endpoints.items[cli->client.current].address, status->version);
    table_add_format(table_start_field(&table, "nodes"), "%" PRIu32 " of %" PRIu32 " live",
                     status->live_node_count, status->node_count);
    table_add_text(table_start_field(&table, "catalog leader"), status->catalog_leader);
    table_add_number(table_start_field(&table, "keyspaces"), status->keyspace_count);
    table_add_number(table_start_field(&table, "groups"), status->group_count);
    add_cluster_version(table_start_field(&table, "cluster version"), status);
    admin_add_timing(table_start_field(&table, "timing"), status->timing);
    add_work(&table, status);
    table_add_text(table_start_field(&table, "last backup"),
                   status->last_backup_time_ms != 0
                       ? text_format_time(status->last_backup_time_ms).text
                       : "none of the whole cluster");
    add_alarms(&table, status);
    table_finish(&table, stdout);
    admin_note_stale(status->stale);
    return true;
}

const struct command status_command = {
    .name = "status",
    .arguments = "",
    .summary = "Describe the cluster as one node sees it",
    .examples = "flotilla status\n"
                "flotilla status --endpoints 127.0.0.1:7410 -o json",
    .run = run_status,
};

static bool run_raise(struct cli *cli, const void *untyped)
{
    const struct raise_options *options = untyped;
    struct method method = {"/flotilla.v1.Admin/RaiseVersion",
                            &flotilla__v1__raise_version_response__descriptor,
                            .effect = preconditions_choose_effect(options->expected_version)};
    uint64_t version = 0;
    if (!cli_parse_number(cli, "VERSION", cli->words[0], &version)) {
        return false;
    }
    if (version == 0 || version > UINT32_MAX) {
        return CLI_FAIL_USAGE(cli, "there is no version %s; see `flotilla status`", cli->words[0]);
    }
    Flotilla__V1__RaiseVersionRequest request = FLOTILLA__V1__RAISE_VERSION_REQUEST__INIT;
    request.cluster_version = (uint32_t)version;
    request.expected_cluster_version = (uint32_t)options->expected_version;
    if (!preconditions_parse_cluster(cli, &options->expected, &request.expected_cluster_id)) {
        return false;
    }
    const Flotilla__V1__RaiseVersionResponse *reply = cli_call(cli, &method, &request.base);
    if (reply != NULL && !output_as_json(cli, &reply->base)) {
        printf("the cluster version is %s %" PRIu32 "\n",
               reply->cluster_version == reply->previous_cluster_version ? "already" : "now",
               reply->cluster_version);
    }
    return reply != NULL;
}

static const struct flag raise_flags[] = {
    {"expect-version", FLAG_NUMBER, offsetof(struct raise_options, expected_version), "N",
     "Only if the cluster has this version now", .min = 1, .max = UINT32_MAX},
    EXPECT_CLUSTER_FLAG(struct raise_options),
    {0},
};

const struct command cluster_raise_version_command = {
    .name = "cluster raise-version",
    .arguments = "VERSION",
    .summary = "Finish an upgrade; there is no way back",
    .details = "Every node must be live and able to follow VERSION: see `flotilla status`.\n"
               "Afterwards no node can run a build that lacks it.",
    .examples = "flotilla cluster raise-version 2",
    .flags = raise_flags,
    .options_size = sizeof(struct raise_options),
    .run = run_raise,
};

static bool run_version(struct cli *cli, const void *options)
{
    (void)options;
    if (output_is_json(cli)) {
        output_json(json_pack("{ss}", "version", FLOTILLA_VERSION));
    } else {
        puts("flotilla " FLOTILLA_VERSION);
    }
    return true;
}

const struct command version_command = {
    .name = "version",
    .ignores_endpoints = true,
    .arguments = "",
    .summary = "Print this program's version",
    .details = "`flotilla status` shows a server's.",
    .examples = "flotilla version",
    .run = run_version,
};
