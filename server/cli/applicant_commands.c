/* `node applicants`, `node approve` and `node reject`. */
#include "server/cli/admin.h"
#include "server/cli/commands.h"
#include "server/cli/output.h"
#include "server/cli/preconditions.h"

struct decision_options {
    const char *pin;
    struct preconditions expected;
};

static void add_applicant_row(struct table *table, const void *item)
{
    const Flotilla__V1__Applicant *applicant = item;
    table_add_text(table, applicant->name);
    admin_add_enum(table, &flotilla__v1__applicant_state__descriptor, (int)applicant->state);
    table_add_text(table, applicant->peer_address);
    table_add_text(table, applicant->pin);
}

static bool run_list(struct cli *cli, const void *options)
{
    (void)options;
    static const struct listing listing = {
        {"/flotilla.v1.Admin/ListApplicants", &flotilla__v1__list_applicants_response__descriptor,
         .effect = CALL_READS},
        "applicants",
        "NAME STATE PEER-ADDRESS PIN",
        add_applicant_row,
    };
    Flotilla__V1__ListApplicantsRequest request = FLOTILLA__V1__LIST_APPLICANTS_REQUEST__INIT;
    return admin_list(cli, &listing, &request.base);
}

const struct command node_applicants_command = {
    .name = "node applicants",
    .arguments = "",
    .summary = "List the nodes that need approval to join",
    .details = "There are any only with `serve --join-policy approval`.",
    .examples = "flotilla node applicants",
    .run = run_list,
};

static bool parse_preconditions(struct cli *cli, const struct decision_options *options, char **pin,
                                uint64_t *cluster_id)
{
    if (options->pin != NULL) {
        *pin = (char *)options->pin;
        if (options->pin[0] == '\0') {
            return CLI_FAIL_USAGE(cli, "--expect-pin is empty; see `flotilla node applicants`");
        }
    }
    return preconditions_parse_cluster(cli, &options->expected, cluster_id);
}

static bool print_decision(struct cli *cli, const char *verb, const ProtobufCMessage *reply,
                           const Flotilla__V1__Applicant *applicant)
{
    if (!cli_require(cli, applicant)) {
        return false;
    }
    if (!output_as_json(cli, reply)) {
        printf("%s %s, with the pin ", verb, cli->words[0]);
        output_escaped(slice_from_text(applicant->pin));
        putchar('\n');
    }
    return true;
}

static bool run_approve(struct cli *cli, const void *options)
{
    static const struct method method = {"/flotilla.v1.Admin/ApproveApplicant",
                                         &flotilla__v1__approve_applicant_response__descriptor,
                                         .effect = CALL_WRITES_REPEATABLY};
    Flotilla__V1__ApproveApplicantRequest request = FLOTILLA__V1__APPROVE_APPLICANT_REQUEST__INIT;
    request.name = (char *)cli->words[0];
    if (!parse_preconditions(cli, options, &request.expected_pin, &request.expected_cluster_id)) {
        return false;
    }
    const Flotilla__V1__ApproveApplicantResponse *reply = cli_call(cli, &method, &request.base);
    return reply != NULL && print_decision(cli, "approved", &reply->base, reply->applicant);
}

static bool run_reject(struct cli *cli, const void *options)
{
    static const struct method method = {"/flotilla.v1.Admin/RejectApplicant",
                                         &flotilla__v1__reject_applicant_response__descriptor,
                                         .effect = CALL_WRITES_REPEATABLY};
    Flotilla__V1__RejectApplicantRequest request = FLOTILLA__V1__REJECT_APPLICANT_REQUEST__INIT;
    request.name = (char *)cli->words[0];
    if (!parse_preconditions(cli, options, &request.expected_pin, &request.expected_cluster_id)) {
        return false;
    }
    const Flotilla__V1__RejectApplicantResponse *reply = cli_call(cli, &method, &request.base);
    return reply != NULL && print_decision(cli, "rejected", &reply->base, reply->applicant);
}

static const struct flag decision_flags[] = {
    {"expect-pin", FLAG_TEXT, offsetof(struct decision_options, pin), "PIN",
     .help = "Only if the applicant has this pin, which its own log shows"},
    EXPECT_CLUSTER_FLAG(struct decision_options),
    {0},
};

const struct command node_approve_command = {
    .name = "node approve",
    .arguments = "NAME",
    .summary = "Let an applicant join",
    .details = "It is admitted when it next asks, which a waiting node does by itself.",
    .examples = "flotilla node approve n4 --expect-pin \"$pin\"",
    .flags = decision_flags,
    .options_size = sizeof(struct decision_options),
    .run = run_approve,
};

const struct command node_reject_command = {
    .name = "node reject",
    .arguments = "NAME",
    .summary = "Turn an applicant away",
    .details = "Its key is never admitted.",
    .examples = "flotilla node reject n4",
    .flags = decision_flags,
    .options_size = sizeof(struct decision_options),
    .run = run_reject,
};
