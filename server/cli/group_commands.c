/* The `group` commands. */
#include <inttypes.h>

#include "base/macros.h"
#include "server/cli/admin.h"
#include "server/cli/commands.h"
#include "server/cli/message_json.h"
#include "server/cli/output.h"

struct create_options {
    uint64_t replicas;
    const char *voters;
    const char *learners;
    uint64_t policy;
    uint64_t retain_ms;
    uint64_t retain_bytes;
};

struct list_options {
    uint64_t kind;
};

struct leader_options {
    const char *node;
    uint64_t term;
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
    {"policy", FLAG_CHOICE, offsetof(struct create_options, policy), "durable",
     .help = "Answer a write once a majority has synced it"},
    {"retain-for", FLAG_DURATION, offsetof(struct create_options, retain_ms), "DURATION",
     .help = "Remove records older than this"},
    {"retain-size", FLAG_SIZE, offsetof(struct create_options, retain_bytes), "SIZE",
     .help = "Remove the oldest records beyond this size"},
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
}

static bool run_list(struct cli *cli, const void *untyped)
{
    static const struct listing listing = {
        {"/flotilla.v1.Admin/ListGroups", &flotilla__v1__list_groups_response__descriptor,
         .effect = CALL_READS},
        "groups",
        "NAME KIND LEADER TERM VOTERS ITEMS SIZE",
        add_group_row,
    };
    const struct list_options *options = untyped;
    Flotilla__V1__ListGroupsRequest request = FLOTILLA__V1__LIST_GROUPS_REQUEST__INIT;
    request.kind = (Flotilla__V1__GroupKind)options->kind;
    return admin_list(cli, &listing, &request.base);
}

static const struct flag list_flags[] = {
    /* In the order of GroupKind. */
    {"kind", FLAG_CHOICE, offsetof(struct list_options, kind), "all|catalog|kv|log",
     "Which groups to list", .fallback = "all"},
    {0},
};

const struct command group_list_command = {
    .name = "group list",
    .arguments = "",
    .summary = "List the groups: logs, shards and the catalog",
    .examples = "flotilla group list\n"
                "flotilla group list --kind log -o json",
    .flags = list_flags,
    .options_size = sizeof(struct list_options),
    .run = run_list,
};

static const Flotilla__V1__GetGroupResponse *get_group(struct cli *cli)
{
    static const struct method method = {"/flotilla.v1.Admin/GetGroup",
                                         &flotilla__v1__get_group_response__descriptor,
                                         .effect = CALL_READS};
    Flotilla__V1__GetGroupRequest request = FLOTILLA__V1__GET_GROUP_REQUEST__INIT;
    request.name = (char *)cli->words[0];
    const Flotilla__V1__GetGroupResponse *reply = cli_call(cli, &method, &request.base);
    return reply != NULL && cli_require(cli, reply->group) ? reply : NULL;
}

static void print_group(const Flotilla__V1__Group *group)
{
    struct table table = {0};
    table_add_format(table_start_field(&table, "group"), "%s (id %" PRIu64 ")", group->name,
                     group->id);
    admin_add_enum(table_start_field(&table, "kind"), &flotilla__v1__group_kind__descriptor,
                   (int)group->kind);
    admin_add_enum(table_start_field(&table, "policy"), &flotilla__v1__policy__descriptor,
                   (int)group->policy);
    if (group->kind == FLOTILLA__V1__GROUP_KIND__GROUP_KIND_LOG) {
        admin_add_retention(table_start_field(&table, "retains"), group->retention);
    }
    if (group->lineage != NULL) {
        table_add_format(table_start_field(&table, "lineage"), "%016" PRIx64 "/%016" PRIx64,
                         group->lineage->cluster_id, group->lineage->epoch);
    }
    table_add_text(table_start_field(&table, "leader"), group->leader);
    table_add_number(table_start_field(&table, "items"), group->item_count);
    table_add_size(table_start_field(&table, "size"), group->item_bytes);
    table_finish(&table, stdout);
}

/* How far the leader has brought the replica on `node`. */
static void add_progress(struct table *table, const Flotilla__V1__GetGroupResponse *status,
                         const char *node)
{
    for (size_t i = 0; i < status->n_replicas; i++) {
        const Flotilla__V1__Replica *leader = status->replicas[i];
        for (size_t j = 0; j < leader->n_followers; j++) {
            const Flotilla__V1__FollowerProgress *progress = leader->followers[j];
            if (strcmp(leader->node, status->group->leader) == 0 &&
                strcmp(progress->node, node) == 0) {
                table_add_format(table, "%" PRIu64 "%s", progress->match_index,
                                 progress->probing ? " (probing)" : "");
                return;
            }
        }
    }
    table_add_text(table, "");
}

static void add_replica_row(struct table *table, const Flotilla__V1__GetGroupResponse *status,
                            const Flotilla__V1__Replica *replica)
{
    const char *role =
        message_json_name_enum(&flotilla__v1__role__descriptor, (int)replica->role, &table->arena);
    table_add_text(table, replica->node);
    table_add_text(table, replica->voter ? "yes" : "no");
    table_add_format(table, "%s%s", replica->reachable ? role : "unreachable",
                     replica->quiet ? " (quiet)" : "");
    const uint64_t numbers[] = {replica->term, replica->last_index, replica->commit_index,
                                replica->applied_index};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        if (replica->reachable) {
            table_add_number(table, numbers[i]);
        } else {
            table_add_text(table, "");
        }
    }
    add_progress(table, status, replica->node);
}

static bool run_status(struct cli *cli, const void *options)
{
    (void)options;
    const Flotilla__V1__GetGroupResponse *status = get_group(cli);
    if (status == NULL || output_as_json(cli, &status->base)) {
        return status != NULL;
    }
    print_group(status->group);
    putchar('\n');
    struct table table = table_with_titles("NODE VOTER ROLE TERM LAST COMMIT APPLIED MATCHED");
    for (size_t i = 0; i < status->n_replicas; i++) {
        add_replica_row(&table, status, status->replicas[i]);
    }
    table_finish(&table, stdout);
    admin_note_stale(status->stale);
    return true;
}

const struct command group_status_command = {
    .name = "group status",
    .arguments = "NAME",
    .summary = "Show each replica of a group",
    .details = "LAST, COMMIT and APPLIED are Raft indexes as each replica reports them. MATCHED\n"
               "is the last entry that the leader knows that replica to store.",
    .examples = "flotilla group status events\n"
                "flotilla group status catalog -o json",
    .run = run_status,
};

static bool run_transfer(struct cli *cli, const void *untyped)
{
    static const struct method method = {"/flotilla.v1.Admin/TransferLeadership",
                                         &flotilla__v1__transfer_leadership_response__descriptor,
                                         .effect = CALL_WRITES_REPEATABLY};
    const struct leader_options *options = untyped;
    if (options->node == NULL) {
        return CLI_FAIL_USAGE(cli, "name the new leader with --to NODE");
    }
    Flotilla__V1__TransferLeadershipRequest request =
        FLOTILLA__V1__TRANSFER_LEADERSHIP_REQUEST__INIT;
    request.group = (char *)cli->words[0];
    request.node = (char *)options->node;
    const Flotilla__V1__TransferLeadershipResponse *reply = cli_call(cli, &method, &request.base);
    if (reply != NULL && !output_as_json(cli, &reply->base)) {
        printf("%s leads %s in term %" PRIu64 "\n", request.node, request.group, reply->term);
    }
    return reply != NULL;
}

static const struct flag transfer_flags[] = {
    {"to", FLAG_TEXT, offsetof(struct leader_options, node), "NODE",
     .help = "The voter that is to lead"},
    {0},
};

const struct command group_transfer_command = {
    .name = "group transfer",
    .arguments = "NAME",
    .summary = "Hand a group's leadership to another node",
    .examples = "flotilla group transfer events --to n2",
    .flags = transfer_flags,
    .options_size = sizeof(struct leader_options),
    .run = run_transfer,
};

static bool run_elect(struct cli *cli, const void *untyped)
{
    static const struct method method = {"/flotilla.v1.Admin/StartElection",
                                         &flotilla__v1__start_election_response__descriptor,
                                         .effect = CALL_WRITES_ONCE};
    const struct leader_options *options = untyped;
    if (options->node == NULL) {
        return CLI_FAIL_USAGE(cli, "name the candidate with --node NODE");
    }
    Flotilla__V1__StartElectionRequest request = FLOTILLA__V1__START_ELECTION_REQUEST__INIT;
    request.group = (char *)cli->words[0];
    request.node = (char *)options->node;
    request.expected_term = options->term;
    const Flotilla__V1__StartElectionResponse *reply = cli_call(cli, &method, &request.base);
    if (reply == NULL || !cli_require(cli, reply->replica)) {
        return false;
    }
    const Flotilla__V1__Replica *replica = reply->replica;
    bool has_won = replica->role == FLOTILLA__V1__ROLE__ROLE_LEADER;
    if (!output_as_json(cli, &reply->base) && has_won) {
        printf("%s leads %s in term %" PRIu64 "\n", request.node, request.group, replica->term);
    }
    return has_won ||
           failure_set(&cli->failure, "ELECTION_LOST",
                       "%s did not win, and is in term %" PRIu64 "; see `flotilla group status %s`",
                       request.node, replica->term, request.group);
}

static const struct flag elect_flags[] = {
    {"node", FLAG_TEXT, offsetof(struct leader_options, node), "NODE",
     .help = "The voter that is to stand"},
    {"term", FLAG_NUMBER, offsetof(struct leader_options, term), "N",
     "Only if that voter is in this term", .min = 1},
    {0},
};

const struct command group_elect_command = {
    .name = "group elect",
    .arguments = "NAME",
    .summary = "Start an election on one replica",
    .details = "Exits 1 if it does not win. While the group has a leader, `group transfer` is\n"
               "gentler.",
    .examples = "flotilla group elect events --node n3",
    .flags = elect_flags,
    .options_size = sizeof(struct leader_options),
    .run = run_elect,
};

static bool run_delete(struct cli *cli, const void *untyped)
{
    static const struct method method = {"/flotilla.v1.Admin/DeleteGroup",
                                         &flotilla__v1__delete_group_response__descriptor,
                                         .effect = CALL_WRITES_REPEATABLY};
    const struct delete_options *options = untyped;
    const Flotilla__V1__GetGroupResponse *status = get_group(cli);
    if (status == NULL) {
        return false;
    }
    Flotilla__V1__DeleteGroupRequest request = FLOTILLA__V1__DELETE_GROUP_REQUEST__INIT;
    request.name = (char *)cli->words[0];
    request.confirm = options->yes;
    request.expected_id = status->group->id;
    return admin_delete(cli, "group", &method, &request.base);
}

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
