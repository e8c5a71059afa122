/* `group transfer` and `group elect`. */
#include <inttypes.h>

#include "server/cli/admin.h"
#include "server/cli/commands.h"
#include "server/cli/output.h"

struct leader_options {
    const char *node;
    uint64_t term;
    struct preconditions expected;
};

static bool run_transfer(struct cli *cli, const void *untyped)
{
    const struct leader_options *options = untyped;
    struct method method = {"/flotilla.v1.Admin/TransferLeadership",
                            &flotilla__v1__transfer_leadership_response__descriptor,
                            .effect = preconditions_choose_effect(options->term)};
    if (options->node == NULL) {
        return CLI_FAIL_USAGE(cli, "name the new leader with --to NODE");
    }
    Flotilla__V1__TransferLeadershipRequest request =
        FLOTILLA__V1__TRANSFER_LEADERSHIP_REQUEST__INIT;
    request.group = (char *)cli->words[0];
    request.node = (char *)options->node;
    request.expected_term = options->term;
    request.expected_generation = options->expected.generation;
    if (!preconditions_parse_lineage(cli, &options->expected, &request.expected_lineage)) {
        return false;
    }
    const Flotilla__V1__TransferLeadershipResponse *reply = cli_call(cli, &method, &request.base);
    if (reply != NULL && !output_as_json(cli, &reply->base)) {
        printf("%s leads %s in term %" PRIu64 "\n", request.node, request.group, reply->term);
    }
    return reply != NULL;
}

static const struct flag transfer_flags[] = {
    {"to", FLAG_TEXT, offsetof(struct leader_options, node), "NODE",
     .help = "The voter that is to lead"},
    {"expect-term", FLAG_NUMBER, offsetof(struct leader_options, term), "N",
     "Only if the leader is in this term", .min = 1},
    EXPECT_GROUP_FLAGS(struct leader_options),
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
    request.expected_generation = options->expected.generation;
    if (!preconditions_parse_lineage(cli, &options->expected, &request.expected_lineage)) {
        return false;
    }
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
    {"expect-term", FLAG_NUMBER, offsetof(struct leader_options, term), "N",
     "Only if that voter is in this term", .min = 1},
    EXPECT_GROUP_FLAGS(struct leader_options),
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
