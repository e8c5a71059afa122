/* `rebalance`. */
#include <inttypes.h>

#include "server/cli/admin.h"
#include "server/cli/commands.h"
#include "server/cli/output.h"

struct rebalance_options {
    bool is_dry_run;
    bool pauses;
    bool resumes;
    struct preconditions expected;
};

static void print_steps(const Flotilla__V1__PreviewBalanceResponse *preview)
{
    struct table table = table_with_titles("GROUP ACTION FROM TO REASON");
    for (size_t i = 0; i < preview->n_steps; i++) {
        const Flotilla__V1__BalanceStep *step = preview->steps[i];
        table_add_text(&table, step->group);
        admin_add_enum(&table, &flotilla__v1__balance_action__descriptor, (int)step->action);
        table_add_text(&table, step->from_node);
        table_add_text(&table, step->to_node);
        table_add_format(&table, "%s%s", step->reason,
                         step->pausable && preview->paused ? " (paused)" : "");
    }
    table_finish(&table, stdout);
    putchar('\n');
}

static bool preview_balance(struct cli *cli)
{
    static const struct method method = {"/flotilla.v1.Admin/PreviewBalance",
                                         &flotilla__v1__preview_balance_response__descriptor,
                                         .effect = CALL_READS};
    Flotilla__V1__PreviewBalanceRequest request = FLOTILLA__V1__PREVIEW_BALANCE_REQUEST__INIT;
    const Flotilla__V1__PreviewBalanceResponse *preview = cli_call(cli, &method, &request.base);
    if (preview == NULL || output_as_json(cli, &preview->base)) {
        return preview != NULL;
    }
    if (preview->n_steps > 0) {
        print_steps(preview);
    }
    printf("%s%zu step%s to take, and %" PRIu32 " move%s under way\n",
           preview->more ? "more than " : "", preview->n_steps, output_plural(preview->n_steps),
           preview->move_count, output_plural(preview->move_count));
    for (size_t i = 0; i < preview->n_remarks; i++) {
        output_escaped(slice_from_text(preview->remarks[i]));
        putchar('\n');
    }
    return true;
}

static bool set_balancing(struct cli *cli, const struct rebalance_options *options)
{
    static const struct method method = {"/flotilla.v1.Admin/SetBalancing",
                                         &flotilla__v1__set_balancing_response__descriptor,
                                         .effect = CALL_WRITES_REPEATABLY};
    Flotilla__V1__SetBalancingRequest request = FLOTILLA__V1__SET_BALANCING_REQUEST__INIT;
    request.paused = options->pauses;
    if (!preconditions_parse_cluster(cli, &options->expected, &request.expected_cluster_id)) {
        return false;
    }
    const Flotilla__V1__SetBalancingResponse *reply = cli_call(cli, &method, &request.base);
    if (reply != NULL && !output_as_json(cli, &reply->base)) {
        puts(reply->paused ? "balancing is paused; repairs and drains go on"
                           : "balancing is not paused");
    }
    return reply != NULL;
}

static bool run_rebalance(struct cli *cli, const void *untyped)
{
    const struct rebalance_options *options = untyped;
    if (options->is_dry_run + options->pauses + options->resumes != 1) {
        return CLI_FAIL_USAGE(cli, "the cluster balances itself; give one of --dry-run, --pause "
                                   "and --resume");
    }
    if (options->is_dry_run && options->expected.cluster != NULL) {
        return CLI_FAIL_USAGE(cli, "--expect-cluster is for --pause and --resume");
    }
    return options->is_dry_run ? preview_balance(cli) : set_balancing(cli, options);
}

static const struct flag rebalance_flags[] = {
    {"dry-run", FLAG_SWITCH, offsetof(struct rebalance_options, is_dry_run),
     .help = "Show what the balancer would do next, and why"},
    {"pause", FLAG_SWITCH, offsetof(struct rebalance_options, pauses),
     .help = "Stop evening out replicas and leaders"},
    {"resume", FLAG_SWITCH, offsetof(struct rebalance_options, resumes),
     .help = "Even them out again"},
    EXPECT_CLUSTER_FLAG(struct rebalance_options),
    {0},
};

const struct command rebalance_command = {
    .name = "rebalance",
    .arguments = "",
    .summary = "Show the balancer's plan, or pause it",
    .details = "The cluster moves replicas and leaders by itself. A pause lasts through restarts.\n"
               "It holds back no repair, drain or change of a replica count.",
    .examples = "flotilla rebalance --dry-run\n"
                "flotilla rebalance --pause",
    .flags = rebalance_flags,
    .options_size = sizeof(struct rebalance_options),
    .run = run_rebalance,
};
