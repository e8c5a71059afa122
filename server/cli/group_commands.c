/* `group create`, `group list` and `group delete`. */
#include "server/cli/admin.h"
#include "server/cli/commands.h"
#include "server/cli/output.h"

struct create_options {
    uint64_t replicas;
    const char *voters;
    const char *learners;
    uint64_t policy;
    uint64_t retain_ms;
    uint64_t retain_bytes;
    uint64_t quota_bytes;
    struct preconditions expected;
};

struct list_options {
    uint64_t kind;
    uint64_t filter;
    const char *prefix;
};

static bool run_create(struct cli *cli, const void *untyped)
{
    static const struct method method = {
        "/flotilla.v1.Admin/CreateGroup", &flotilla__v1__create_group_response__descriptor,
        .effect = CALL_WRITES_REPEATABLY, .needs_whole_timeout = true};
    const struct create_options *options = untyped;
    Flotilla__V1__Retention retention = FLOTILLA__V1__RETENTION__INIT;
    retention.max_age_ms = options->retain_ms;
    retention.max_bytes = options->retain_bytes;
    Flotilla__V1__CreateGroupRequest request = FLOTILLA__V1__CREATE_GROUP_REQUEST__INIT;
    request.name = (char *)cli->words[0];
    request.replicas = (uint32_t)options->replicas;
    request.n_voters = cli_split_list(cli, options->voters, &request.voters);
    request.n_learners = cli_split_list(cli, options->learners, &request.learners);
    request.policy = (Flotilla__V1__Policy)(FLOTILLA__V1__POLICY__POLICY_DURABLE + options->policy);
    request.retention = &retention;
    request.quota_bytes = options->quota_bytes;
    if (!preconditions_parse_cluster(cli, &options->expected, &request.expected_cluster_id)) {
        return false;
    }
    const Flotilla__V1__CreateGroupResponse *reply = cli_call(cli, &method, &request.base);
    if (reply == NULL) {
        return false;
    }
    if (!output_as_json(cli, &reply->base)) {
        printf(reply->already_existed ? "group %s already exists\n" : "created group %s\n",
               request.name);
    }
    admin_note_ready(reply->ready);
    return true;
}

static const struct flag create_flags[] = {
    {"replicas", FLAG_NUMBER, offsetof(struct create_options, replicas), "N",
     "How many voters; without it 3, or every node of a smaller cluster", .min = 1,
     .max = UINT32_MAX},
    {"voters", FLAG_TEXT, offsetof(struct create_options, voters), "NODE,...",
     .help = "Choose the voters' nodes; the first leads at the start"},
    {"learners", FLAG_TEXT, offsetof(struct create_options, learners), "NODE,...",
     .help = "With --voters: nodes that get a copy but no vote"},
    {"policy", FLAG_CHOICE, offsetof(struct create_options, policy), "durable|replicated",
     "Answer a write once a majority has synced it, or holds it in memory", .fallback = "durable"},
    {"retain-for", FLAG_DURATION, offsetof(struct create_options, retain_ms), "DURATION",
     .help = "Remove records older than this"},
    {"retain-size", FLAG_SIZE, offsetof(struct create_options, retain_bytes), "SIZE",
     .help = "Remove the oldest records beyond this size"},
    {"quota", FLAG_SIZE, offsetof(struct create_options, quota_bytes), "SIZE",
     .help = "Refuse further records beyond this size"},
    EXPECT_CLUSTER_FLAG(struct create_options),
    {0},
};

const struct command group_create_command = {
    .name = "group create",
    .arguments = "NAME",
    .summary = "Make a log group",
    .details = "Safe to repeat with the same flags. Records stay until they are trimmed, unless\n"
               "a --retain flag says otherwise.",
    .examples = "flotilla group create events\n"
                "flotilla group create audit --voters n2,n1,n3 --retain-for 30d",
    .flags = create_flags,
    .options_size = sizeof(struct create_options),
    .run = run_create,
};

static void add_group_row(struct table *table, const void *item)
{
    const Flotilla__V1__Group *group = item;
    table_add_text(table, group->name);
    admin_add_enum(table, &flotilla__v1__group_kind__descriptor, (int)group->kind);
    table_add_text(table, group->leader);
    table_add_number(table, group->term);
    table_add_list(table, group->voters, group->n_voters);
    table_add_number(table, group->item_count);
    table_add_size(table, group->item_bytes);
    table_add_number(table, group->request_rate);
    admin_add_enum(table, &flotilla__v1__health__descriptor, (int)group->health);
    admin_add_notes(table, group, NULL);
}

static bool run_list(struct cli *cli, const void *untyped)
{
    static const struct listing listing = {
        {"/flotilla.v1.Admin/ListGroups", &flotilla__v1__list_groups_response__descriptor,
         .effect = CALL_READS},
        "groups",
        "NAME KIND LEADER TERM VOTERS ITEMS SIZE RATE HEALTH NOTES",
        add_group_row,
    };
    const struct list_options *options = untyped;
    Flotilla__V1__ListGroupsRequest request = FLOTILLA__V1__LIST_GROUPS_REQUEST__INIT;
    request.kind = (Flotilla__V1__GroupKind)options->kind;
    request.filter = (Flotilla__V1__GroupFilter)options->filter;
    request.prefix = options->prefix != NULL ? (char *)options->prefix : "";
    return admin_list(cli, &listing, &request.base);
}

static const struct flag list_flags[] = {
    /* In the order of GroupKind. */
    {"kind", FLAG_CHOICE, offsetof(struct list_options, kind), "all|catalog|kv|log",
     "Which groups to list", .fallback = "all"},
    /* In the order of GroupFilter. */
    {"only", FLAG_CHOICE, offsetof(struct list_options, filter),
     "any|no-leader|lagging|under-replicated|unhealthy|hottest",
     "Only such groups; the hottest come in order of load", .fallback = "any"},
    {"prefix", FLAG_TEXT, offsetof(struct list_options, prefix), "TEXT",
     .help = "Only those whose names start with this"},
    {0},
};

const struct command group_list_command = {
    .name = "group list",
    .arguments = "",
    .summary = "List the groups: logs, shards and the catalog",
    .examples = "flotilla group list\n"
                "flotilla group list --only unhealthy\n"
                "flotilla group list --kind log -o json",
    .flags = list_flags,
    .options_size = sizeof(struct list_options),
    .run = run_list,
};

static bool run_delete(struct cli *cli, const void *untyped)
{
    static const struct method method = {"/flotilla.v1.Admin/DeleteGroup",
                                         &flotilla__v1__delete_group_response__descriptor,
                                         .effect = CALL_WRITES_REPEATABLY};
    const struct delete_options *options = untyped;
    const Flotilla__V1__GetGroupResponse *status = admin_get_group(cli);
    if (status == NULL) {
        return false;
    }
    Flotilla__V1__DeleteGroupRequest request = FLOTILLA__V1__DELETE_GROUP_REQUEST__INIT;
    request.name = (char *)cli->words[0];
    request.confirm = options->yes;
    request.expected_id = status->group->id;
    request.expected_generation = options->expected.generation;
    return preconditions_parse_lineage(cli, &options->expected, &request.expected_lineage) &&
           admin_delete(cli, "group", &method, &request.base);
}

static const struct flag delete_flags[] = {
    YES_FLAG, EXPECT_GROUP_FLAGS(struct delete_options), {0}};

const struct command group_delete_command = {
    .name = "group delete",
    .arguments = "NAME",
    .summary = "Remove a log group and its records for good",
    .details = "If it holds records, this asks on a terminal, and elsewhere needs --yes.",
    .examples = "flotilla group delete events",
    .flags = delete_flags,
    .options_size = sizeof(struct delete_options),
    .run = run_delete,
};
