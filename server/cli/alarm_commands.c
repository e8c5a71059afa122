/* The `alarm` commands. */
#include <inttypes.h>

#include "server/cli/admin.h"
#include "server/cli/commands.h"
#include "server/cli/output.h"
#include "server/cli/preconditions.h"

struct clear_options {
    const char *node;
    const char *group;
    struct preconditions expected;
};

static void add_alarm_row(struct table *table, const void *item)
{
    const Flotilla__V1__Alarm *alarm = item;
    if (alarm->id != 0) {
        table_add_number(table, alarm->id);
    } else {
        table_add_text(table, "");
    }
    admin_add_enum(table, &flotilla__v1__alarm_kind__descriptor, (int)alarm->kind);
    if (alarm->subject_case == FLOTILLA__V1__ALARM__SUBJECT_NODE) {
        table_add_text(table, alarm->node);
    } else {
        table_add_list(table, alarm->damaged_nodes, alarm->n_damaged_nodes);
    }
    table_add_text(table,
                   alarm->subject_case == FLOTILLA__V1__ALARM__SUBJECT_GROUP ? alarm->group : "");
    if (alarm->repair != FLOTILLA__V1__REPAIR__REPAIR_UNSPECIFIED) {
        admin_add_enum(table, &flotilla__v1__repair__descriptor, (int)alarm->repair);
    } else {
        table_add_text(table, "");
    }
}

static bool run_list(struct cli *cli, const void *options)
{
    (void)options;
    static const struct listing listing = {
        {"/flotilla.v1.Admin/ListAlarms", &flotilla__v1__list_alarms_response__descriptor,
         .effect = CALL_READS},
        "alarms",
        "ID KIND NODE GROUP REPAIR",
        add_alarm_row,
    };
    Flotilla__V1__ListAlarmsRequest request = FLOTILLA__V1__LIST_ALARMS_REQUEST__INIT;
    return admin_list(cli, &listing, &request.base);
}

const struct command alarm_list_command = {
    .name = "alarm list",
    .arguments = "",
    .summary = "List low disks, damage, exceeded quotas and oversized shards",
    .examples = "flotilla alarm list",
    .run = run_list,
};

static bool make_request(struct cli *cli, const struct clear_options *options,
                         Flotilla__V1__ClearAlarmRequest *request)
{
    if ((options->node != NULL) == (options->group != NULL)) {
        return CLI_FAIL_USAGE(cli, "say whose alarm it is, with --node NAME or --group NAME; see "
                                   "`flotilla alarm list`");
    }
    if (options->node != NULL) {
        request->subject_case = FLOTILLA__V1__CLEAR_ALARM_REQUEST__SUBJECT_NODE;
        request->node = (char *)options->node;
    } else {
        request->subject_case = FLOTILLA__V1__CLEAR_ALARM_REQUEST__SUBJECT_GROUP;
        request->group = (char *)options->group;
    }
    return cli_parse_number(cli, "ID", cli->words[0], &request->id) &&
           preconditions_parse_lineage(cli, &options->expected, &request->expected_lineage) &&
           preconditions_parse_cluster(cli, &options->expected, &request->expected_cluster_id);
}

static bool run_clear(struct cli *cli, const void *options)
{
    /* A second attempt would find the id gone, and be refused. */
    static const struct method method = {"/flotilla.v1.Admin/ClearAlarm",
                                         &flotilla__v1__clear_alarm_response__descriptor,
                                         .effect = CALL_WRITES_ONCE};
    Flotilla__V1__ClearAlarmRequest request = FLOTILLA__V1__CLEAR_ALARM_REQUEST__INIT;
    if (!make_request(cli, options, &request)) {
        return false;
    }
    const Flotilla__V1__ClearAlarmResponse *reply = cli_call(cli, &method, &request.base);
    if (reply == NULL) {
        return false;
    }
    if (!output_as_json(cli, &reply->base) && reply->cleared) {
        printf("cleared alarm %" PRIu64 "\n", request.id);
    }
    return reply->cleared ||
           failure_set(&cli->failure, "IN_PROGRESS",
                       "the alarm goes once its node or its group's leader hears of this; see "
                       "`flotilla alarm list`");
}

static const struct flag clear_flags[] = {
    {"node", FLAG_TEXT, offsetof(struct clear_options, node), "NAME",
     .help = "The node whose disk it is about"},
    {"group", FLAG_TEXT, offsetof(struct clear_options, group), "NAME",
     .help = "The group whose quota or damage it is about"},
    EXPECT_LINEAGE_FLAG(struct clear_options),
    EXPECT_CLUSTER_FLAG(struct clear_options),
    {0},
};

const struct command alarm_clear_command = {
    .name = "alarm clear",
    .arguments = "ID",
    .summary = "Clear one alarm",
    .details = "Alarms clear by themselves once there is room, but one of damage stays until you\n"
               "clear it. If the cause remains, another is raised with a new id. An id that is\n"
               "not a present alarm's changes nothing.",
    .examples = "flotilla alarm clear 12 --group events",
    .flags = clear_flags,
    .options_size = sizeof(struct clear_options),
    .run = run_clear,
};
