/* The `group` commands that change members. Each plans its change, and then watches the group. */
#include "server/cli/admin.h"
#include "server/cli/commands.h"
#include "server/cli/output.h"
#include "server/cli/preconditions.h"
#include "server/cli/waiting.h"

#define CHANGE(kind) FLOTILLA__V1__CHANGE_MEMBERS_REQUEST__CHANGE_##kind

struct member_options {
    const char *node;
    const char *from_node;
    uint64_t wait_ms;
    struct preconditions expected;
};

static bool has_name(char *const *names, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++) {
        if (strcmp(names[i], name) == 0) {
            return true;
        }
    }
    return false;
}

static bool is_voter(const Flotilla__V1__Group *group, const char *node)
{
    return has_name(group->voters, group->n_voters, node);
}

static bool is_member(const Flotilla__V1__Group *group, const char *node)
{
    return is_voter(group, node) || has_name(group->learners, group->n_learners, node);
}

static bool shows_change(const Flotilla__V1__Group *group,
                         const Flotilla__V1__ChangeMembersRequest *request)
{
    switch (request->change_case) {
    case CHANGE(ADD_LEARNER):
        return is_member(group, request->add_learner);
    case CHANGE(PROMOTE):
        return is_voter(group, request->promote);
    case CHANGE(DEMOTE):
        return !is_voter(group, request->demote);
    case CHANGE(REMOVE):
        return !is_member(group, request->remove);
    default:
        return is_member(group, request->move->to_node) &&
               !is_member(group, request->move->from_node);
    }
}

static bool describe_progress(struct waiting *waiting, const Flotilla__V1__GetGroupResponse *status)
{
    if (status->stale) {
        return waiting_describe(waiting, "the catalog has no quorum");
    }
    if (status->group->leader[0] == '\0') {
        return waiting_describe(waiting, "the group has no leader");
    }
    for (size_t i = 0; i < status->n_replicas; i++) {
        const Flotilla__V1__Replica *replica = status->replicas[i];
        if (replica->snapshot != NULL) {
            return waiting_describe(waiting, "%s has %u%% of a snapshot", replica->node,
                                    admin_get_percent(replica->snapshot));
        }
    }
    for (size_t i = 0; i < status->n_replicas; i++) {
        if (!status->replicas[i]->reachable) {
            return waiting_describe(waiting, "%s does not answer", status->replicas[i]->node);
        }
    }
    return waiting_describe(waiting, "replicas are catching up");
}

/* The context is the group as it was once the change was planned. */
static bool has_reached_plan(struct waiting *waiting)
{
    const Flotilla__V1__Group *planned = waiting->context;
    const Flotilla__V1__GetGroupResponse *status = waiting->reply;
    if (status->group == NULL) {
        return waiting_describe(waiting, "the server's reply is incomplete");
    }
    return status->group->id != planned->id ||
           (status->group->generation >= planned->generation && status->group->plan == NULL) ||
           describe_progress(waiting, status);
}

static void print_outcome(const struct cli *cli, const Flotilla__V1__ChangeMembersResponse *reply)
{
    if (output_as_json(cli, &reply->base)) {
        return;
    }
    struct table table = {0};
    table_add_text(table_start_field(&table, "group"), reply->group->name);
    admin_add_members(&table, reply->group);
    table_finish(&table, stdout);
}

static bool await_change(struct cli *cli, const Flotilla__V1__ChangeMembersRequest *request,
                         Flotilla__V1__ChangeMembersResponse *reply, uint64_t wait_ms)
{
    Flotilla__V1__GetGroupRequest lookup = FLOTILLA__V1__GET_GROUP_REQUEST__INIT;
    lookup.name = request->group;
    struct waiting waiting = {&admin_get_group_method, &lookup.base, has_reached_plan,
                              .context = reply->group};
    if (waiting_run(cli, &waiting, wait_ms)) {
        Flotilla__V1__Group *group = ((const Flotilla__V1__GetGroupResponse *)waiting.reply)->group;
        reply->reached = group->id == reply->group->id && shows_change(group, request);
        reply->group = group;
        print_outcome(cli, reply);
        if (!reply->reached) {
            failure_set(&cli->failure, "PRECONDITION_FAILED", "a later change has undone this one");
        }
    } else {
        waiting_give_up(cli, &waiting, wait_ms);
        failure_append(&cli->failure, "; see `flotilla group status %s`", request->group);
    }
    arena_free(&waiting.arena);
    return reply->reached;
}

static bool change_members(struct cli *cli, const struct member_options *options,
                           Flotilla__V1__ChangeMembersRequest *request)
{
    struct method method = {"/flotilla.v1.Admin/ChangeMembers",
                            &flotilla__v1__change_members_response__descriptor,
                            .effect = preconditions_choose_effect(options->expected.generation)};
    if (options->node == NULL) {
        return CLI_FAIL_USAGE(cli, "name the replica's node with --node NODE");
    }
    request->group = (char *)cli->words[0];
    request->no_wait = true;
    request->expected_generation = options->expected.generation;
    if (!preconditions_parse_lineage(cli, &options->expected, &request->expected_lineage)) {
        return false;
    }
    Flotilla__V1__ChangeMembersResponse *reply = cli_call(cli, &method, &request->base);
    if (reply == NULL || !cli_require(cli, reply->group)) {
        return false;
    }
    if (!reply->reached && options->wait_ms > 0) {
        return await_change(cli, request, reply, options->wait_ms);
    }
    print_outcome(cli, reply);
    return true;
}

/* All these changes are one node's name, in one union. */
static bool change_one(struct cli *cli, const struct member_options *options,
                       Flotilla__V1__ChangeMembersRequest__ChangeCase change)
{
    Flotilla__V1__ChangeMembersRequest request = FLOTILLA__V1__CHANGE_MEMBERS_REQUEST__INIT;
    request.change_case = change;
    request.add_learner = (char *)options->node;
    return change_members(cli, options, &request);
}

static bool run_add_learner(struct cli *cli, const void *options)
{
    return change_one(cli, options, CHANGE(ADD_LEARNER));
}

static bool run_promote(struct cli *cli, const void *options)
{
    return change_one(cli, options, CHANGE(PROMOTE));
}

static bool run_demote(struct cli *cli, const void *options)
{
    return change_one(cli, options, CHANGE(DEMOTE));
}

static bool run_remove(struct cli *cli, const void *options)
{
    return change_one(cli, options, CHANGE(REMOVE));
}

static bool run_move(struct cli *cli, const void *untyped)
{
    const struct member_options *options = untyped;
    if (options->from_node == NULL || options->node == NULL) {
        return CLI_FAIL_USAGE(cli, "name both nodes, with --from NODE --to NODE");
    }
    Flotilla__V1__ReplicaMove move = FLOTILLA__V1__REPLICA_MOVE__INIT;
    move.from_node = (char *)options->from_node;
    move.to_node = (char *)options->node;
    Flotilla__V1__ChangeMembersRequest request = FLOTILLA__V1__CHANGE_MEMBERS_REQUEST__INIT;
    request.change_case = CHANGE(MOVE);
    request.move = &move;
    return change_members(cli, options, &request);
}

static const struct flag member_flags[] = {
    {"node", FLAG_TEXT, offsetof(struct member_options, node), "NODE",
     .help = "The replica's node"},
    WAIT_FLAG(struct member_options, "10m", WAITING_MAX_MS),
    EXPECT_GROUP_FLAGS(struct member_options),
    {0},
};

static const struct flag move_flags[] = {
    {"from", FLAG_TEXT, offsetof(struct member_options, from_node), "NODE",
     .help = "The node that has the replica"},
    {"to", FLAG_TEXT, offsetof(struct member_options, node), "NODE",
     .help = "A node that has none"},
    WAIT_FLAG(struct member_options, "10m", WAITING_MAX_MS),
    EXPECT_GROUP_FLAGS(struct member_options),
    {0},
};

const struct command group_add_learner_command = {
    .name = "group add-learner",
    .arguments = "NAME",
    .summary = "Give a node a copy of a group, but no vote",
    .details = "It returns once the learner is a member, which may be before it has caught up.",
    .examples = "flotilla group add-learner events --node n4",
    .flags = member_flags,
    .options_size = sizeof(struct member_options),
    .run = run_add_learner,
};

const struct command group_promote_command = {
    .name = "group promote",
    .arguments = "NAME",
    .summary = "Give a learner a vote, once it has caught up",
    .examples = "flotilla group promote events --node n4",
    .flags = member_flags,
    .options_size = sizeof(struct member_options),
    .run = run_promote,
};

const struct command group_demote_command = {
    .name = "group demote",
    .arguments = "NAME",
    .summary = "Make a voter a learner",
    .details = "A leader hands over first. Refused if the other voters have no live quorum.",
    .examples = "flotilla group demote events --node n1",
    .flags = member_flags,
    .options_size = sizeof(struct member_options),
    .run = run_demote,
};

const struct command group_remove_replica_command = {
    .name = "group remove-replica",
    .arguments = "NAME",
    .summary = "Take a node's copy of a group away",
    .details = "A leader hands over first. Refused if the other voters have no live quorum.\n"
               "A node that is down deletes its copy when it returns.",
    .examples = "flotilla group remove-replica events --node n1",
    .flags = member_flags,
    .options_size = sizeof(struct member_options),
    .run = run_remove,
};

const struct command group_move_command = {
    .name = "group move",
    .arguments = "NAME",
    .summary = "Move a replica to another node",
    .details = "A voter is removed only once its successor has caught up and votes.",
    .examples = "flotilla group move events --from n1 --to n4\n"
                "flotilla group move users:3 --from n1 --to n4 --wait 0",
    .flags = move_flags,
    .options_size = sizeof(struct member_options),
    .run = run_move,
};
