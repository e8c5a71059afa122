/* `recover`. It keeps nothing: what is left after an interruption is in the next plan. */
#include <inttypes.h>

#include "groups/common/limits.h"
#include "server/cli/commands.h"
#include "server/cli/input.h"
#include "server/cli/output.h"
#include "server/cli/preconditions.h"
#include "server/cli/progress.h"
#include "server/cli/recover_fencing.h"
#include "server/cli/salvage.h"
#include "server/json/message_json.h"
#include "server/text/text.h"

enum {
    MAX_CALL_GROUPS = 256,
    MAX_CALL_RECEIPTS = 512, /* The node's loop waits while it checks them. */
};

struct recover_options {
    const char *groups;
    const char *keyspaces;
    const char *fenced;
    const char *request_path;
    const char *receipt_paths;
    const char *data_dir;
    bool fill_gaps;
    bool yes;
    struct preconditions expected;
};

struct recovery {
    struct cli *cli;
    const struct recover_options *options;
    struct fencing fencing;
    RecoverPlan *plan;
    const char *lost_labels; /* `A,B,...`: the voters that are to be retired. */
    VECTOR(Flotilla__V1__Succession *) successions;
    VECTOR(KeyspaceRecovery *) filled;
    struct progress progress;
};

/* ---- Before anything changes ---- */

typedef VECTOR(const Flotilla__V1__LostVoter *) voter_list;

static bool has_voter(const voter_list *voters, uint64_t node_id)
{
    VECTOR_FOREACH (voter, voters) {
        if ((*voter)->node_id == node_id) {
            return true;
        }
    }
    return false;
}

/* A group without a survivor is all on its lost voters, so those go only on the operator's wish. */
static voter_list list_voters_to_retire(const struct recovery *recovery)
{
    voter_list voters = {0};
    for (size_t i = 0; i < recovery->plan->n_groups; i++) {
        const GroupRecovery *group = recovery->plan->groups[i];
        bool retires = group->action == RECOVERY_ACTION(RECOVER) ||
                       (group->action == RECOVERY_ACTION(GIVE_UP) && recovery->options->fill_gaps);
        for (size_t j = 0; retires && j < group->n_lost_voters; j++) {
            if (!has_voter(&voters, group->lost_voters[j]->node_id)) {
                VECTOR_PUSH(&voters, group->lost_voters[j]);
            }
        }
    }
    return voters;
}

static const char *label_voters(struct cli *cli, const voter_list *voters)
{
    struct buffer text = {0};
    VECTOR_FOREACH (voter, voters) {
        buffer_append_format(&text, "%s%s", text.size > 0 ? "," : "",
                             fence_label_node((*voter)->node, (*voter)->node_id, &cli->arena));
    }
    const char *labels = text_escape(buffer_slice(&text), &cli->arena);
    buffer_free(&text);
    return labels;
}

static bool is_due(const GroupRecovery *group, const voter_list *retired)
{
    for (size_t i = 0; group->action == RECOVERY_ACTION(GIVE_UP) && i < group->n_lost_voters; i++) {
        if (!has_voter(retired, group->lost_voters[i]->node_id)) {
            return false;
        }
    }
    return true;
}

static bool gather_successions(struct recovery *recovery, const voter_list *retired)
{
    for (size_t i = 0; i < recovery->plan->n_groups; i++) {
        const GroupRecovery *group = recovery->plan->groups[i];
        if (is_due(group, retired)) {
            Flotilla__V1__Succession *succession =
                fencing_attest(recovery->cli, &recovery->fencing, recovery->plan, group);
            if (succession == NULL) {
                return false;
            }
            VECTOR_PUSH(&recovery->successions, succession);
        }
    }
    return true;
}

static bool confirm(const struct recovery *recovery)
{
    bool retires = recovery->lost_labels[0] != '\0';
    return recovery->options->yes ||
           (output_flush(recovery->cli) &&
            input_confirm(recovery->cli, "writes that no survivor has will be lost%s%s",
                          retires ? ", and these nodes can never come back with their data: " : "",
                          recovery->lost_labels));
}

/* ---- Carrying it out ---- */

static const char *name_group(const RecoverPlan *plan, uint64_t id)
{
    for (size_t i = 0; i < plan->n_groups; i++) {
        if (plan->groups[i]->group_id == id) {
            return plan->groups[i]->group;
        }
    }
    return "";
}

/* The catalog goes alone. */
static size_t count_batch(Flotilla__V1__Succession *const *successions, size_t left_count)
{
    size_t count = 0;
    size_t receipt_count = 0;
    while (count < MIN(left_count, MAX_CALL_GROUPS) && receipt_count < MAX_CALL_RECEIPTS) {
        const Flotilla__V1__Succession *succession = successions[count++];
        if (succession->group_id == CATALOG_GROUP_ID) {
            break;
        }
        for (size_t i = 0; i < succession->n_attestations; i++) {
            receipt_count += succession->attestations[i]->n_receipts;
        }
    }
    return count;
}

static bool recover_groups(struct recovery *recovery)
{
    static const struct method method = {"/flotilla.v1.Admin/RecoverGroups",
                                         &flotilla__v1__recover_groups_response__descriptor,
                                         .effect = CALL_WRITES_REPEATABLY};
    struct cli *cli = recovery->cli;
    size_t total = recovery->successions.count;
    Flotilla__V1__RecoverGroupsRequest request = FLOTILLA__V1__RECOVER_GROUPS_REQUEST__INIT;
    for (size_t done = 0; done < total; done += request.n_successions) {
        progress_show(&recovery->progress, done, total, "%zu of %zu groups", done, total);
        request.successions = recovery->successions.items + done;
        request.n_successions = count_batch(request.successions, total - done);
        const Flotilla__V1__RecoverGroupsResponse *reply = cli_call(cli, &method, &request.base);
        if (reply == NULL) {
            return false;
        }
        for (size_t i = 0; i < reply->n_outcomes; i++) {
            const Flotilla__V1__Error *error = reply->outcomes[i]->error;
            if (error != NULL) {
                return failure_set(&cli->failure, error->reason, "group '%s': %s",
                                   name_group(recovery->plan, reply->outcomes[i]->group_id),
                                   error->message);
            }
        }
    }
    return true;
}

static bool settle_keyspaces(struct recovery *recovery, const RecoverPlan *plan)
{
    static const struct method method = {"/flotilla.v1.Admin/SettleKeyspace",
                                         &flotilla__v1__settle_keyspace_response__descriptor,
                                         .effect = CALL_WRITES_REPEATABLY};
    struct cli *cli = recovery->cli;
    for (size_t i = 0; i < plan->n_keyspaces; i++) {
        Flotilla__V1__SettleKeyspaceRequest request = FLOTILLA__V1__SETTLE_KEYSPACE_REQUEST__INIT;
        request.keyspace = plan->keyspaces[i]->keyspace;
        request.fill_gaps = recovery->options->fill_gaps;
        progress_show(&recovery->progress, i, plan->n_keyspaces, "settling %s", request.keyspace);
        const Flotilla__V1__SettleKeyspaceResponse *reply = cli_call(cli, &method, &request.base);
        if (reply == NULL) {
            return failure_append(&cli->failure, " (keyspace '%s')", request.keyspace);
        }
        if (reply->n_filled_gaps > 0) {
            KeyspaceRecovery *filled =
                message_create(&flotilla__v1__keyspace_recovery__descriptor, &cli->arena);
            filled->keyspace = request.keyspace;
            filled->gaps = reply->filled_gaps;
            filled->n_gaps = reply->n_filled_gaps;
            VECTOR_PUSH(&recovery->filled, filled);
        }
    }
    return true;
}

static size_t count_groups(const RecoverPlan *plan, Flotilla__V1__RecoveryAction action)
{
    size_t count = 0;
    for (size_t i = 0; i < plan->n_groups; i++) {
        count += plan->groups[i]->action == action;
    }
    return count;
}

/* A recovered catalog may know of more than the first plan did. Nobody has agreed to recover that.
 */
static const RecoverPlan *plan_again(const struct recovery *recovery)
{
    struct cli *cli = recovery->cli;
    const RecoverPlan *left =
        recover_plan_fetch(cli, recovery->options->groups, recovery->options->keyspaces);
    size_t count = left != NULL ? left->n_groups - count_groups(left, RECOVERY_ACTION(GIVE_UP)) : 0;
    if (count > 0) {
        failure_set(&cli->failure, "IN_PROGRESS", "a new plan has %zu more group%s", count,
                    output_plural(count));
        return NULL;
    }
    return left;
}

/* Returns what is left: gaps, and groups without a survivor. */
static const RecoverPlan *carry_out(struct recovery *recovery)
{
    const RecoverPlan *left = recover_groups(recovery) ? plan_again(recovery) : NULL;
    left = left != NULL && settle_keyspaces(recovery, left) ? plan_again(recovery) : NULL;
    progress_clear(&recovery->progress);
    if (left == NULL) {
        failure_append(&recovery->cli->failure,
                       "; what is done stays done, so run `flotilla recover` again");
    }
    return left;
}

/* ---- Reporting ---- */

static json_t *build_plan_json(const RecoverPlan *plan)
{
    json_t *json = message_json_build(&plan->base);
    json_object_del(json, "next_page_token");
    return json;
}

/* `left` is NULL unless the plan was carried out. */
static void print_json(const struct recovery *recovery, const RecoverPlan *left)
{
    json_t *filled = json_array();
    VECTOR_FOREACH (keyspace, &recovery->filled) {
        json_array_append_new(filled, message_json_build(&(*keyspace)->base));
    }
    output_json(json_pack("{sosbsoso}", "plan", build_plan_json(recovery->plan), "carried_out",
                          left != NULL, "filled", filled, "left",
                          left != NULL ? build_plan_json(left) : json_null()));
}

static void print_outcome(const struct recovery *recovery, const RecoverPlan *left)
{
    size_t count = count_groups(recovery->plan, RECOVERY_ACTION(RECOVER));
    printf("recovered %zu group%s\n", count, output_plural(count));
    recover_plan_print_gaps(recovery->cli, "these keys are lost, and empty shards serve them",
                            recovery->filled.items, recovery->filled.count, stdout);
    recover_plan_print_gaps(recovery->cli, "calls for these keys fail until you add --fill-gaps",
                            left->keyspaces, left->n_keyspaces, stdout);
    for (size_t i = 0; i < left->n_groups; i++) {
        if (left->groups[i]->keyspace[0] == '\0') {
            printf("log group %s has no survivor; delete it, and restore it from a backup\n",
                   text_escape(slice_from_text(left->groups[i]->group), &recovery->cli->arena));
        }
    }
}

static void advise(const struct recovery *recovery)
{
    const char *path = recovery->options->request_path;
    if (recovery->lost_labels[0] == '\0') {
        output_note("nothing was changed; to carry this out, add --yes, and for gaps --fill-gaps");
    } else if (recovery->fencing.witnesses->n_witnesses == 0) {
        output_note(
            "nothing was changed; once the lost voters are stopped, powered off or cut off, "
            "add --fenced %s",
            recovery->lost_labels);
    } else if (path == NULL) {
        output_note("nothing was changed; write what the witnesses must sign with --request FILE");
    } else {
        output_note("nothing was changed; have each witness run `flotilla fence sign %s --key KEY "
                    "--fenced %s`, and give the --receipts",
                    path, recovery->lost_labels);
    }
}

static bool act_on_plan(struct recovery *recovery, const voter_list *retired)
{
    struct cli *cli = recovery->cli;
    const struct recover_options *options = recovery->options;
    const RecoverPlan *plan = recovery->plan;
    bool is_json = output_is_json(cli);
    bool is_empty = plan->n_groups + plan->n_keyspaces == 0;
    bool goes_on = !is_empty && (options->fenced != NULL || options->receipt_paths != NULL ||
                                 options->yes || options->fill_gaps);
    if (!is_json || (goes_on && !options->yes && progress_has_terminal())) {
        recover_plan_print(cli, plan, is_json ? stderr : stdout);
    }
    const RecoverPlan *left = NULL;
    if (goes_on && !(gather_successions(recovery, retired) && confirm(recovery) &&
                     output_flush(cli) && (left = carry_out(recovery)) != NULL)) {
        return false;
    }
    if (is_json) {
        print_json(recovery, left);
    } else if (is_empty) {
        puts("nothing needs recovering");
    } else if (left != NULL) {
        print_outcome(recovery, left);
    } else if (output_flush(cli)) {
        advise(recovery);
    }
    return true;
}

static bool make_plan(struct recovery *recovery)
{
    struct cli *cli = recovery->cli;
    const struct recover_options *options = recovery->options;
    uint64_t cluster_id = 0;
    if (!preconditions_parse_cluster(cli, &options->expected, &cluster_id)) {
        return false;
    }
    /* The plan comes first, since it leads to the node that knows the most of a lost catalog. */
    recovery->plan = recover_plan_fetch(cli, options->groups, options->keyspaces);
    if (recovery->plan == NULL ||
        !fencing_load(cli, options->fenced, options->receipt_paths, &recovery->fencing)) {
        return false;
    }
    if (cluster_id != 0 && cluster_id != recovery->plan->cluster_id) {
        return failure_set(&cli->failure, "PRECONDITION_FAILED",
                           "this is cluster %016" PRIx64 "; check the endpoints",
                           recovery->plan->cluster_id);
    }
    return options->request_path == NULL ||
           fencing_write_request(cli, recovery->plan, options->request_path);
}

static bool is_empty_list(const char *list)
{
    return list != NULL && list[0] == '\0';
}

static bool run_recover(struct cli *cli, const void *untyped)
{
    const struct recover_options *options = untyped;
    if (options->data_dir != NULL) {
        bool is_alone = options->groups == NULL && options->keyspaces == NULL &&
                        options->fenced == NULL && options->request_path == NULL &&
                        options->receipt_paths == NULL && !options->fill_gaps &&
                        !cli_was_given(cli, "expect-cluster");
        return is_alone ? salvage_run(cli, options->data_dir)
                        : CLI_FAIL_USAGE(cli, "--data-dir calls no cluster; give the other flags "
                                              "to a second run, once the node is up");
    }
    if (is_empty_list(options->groups) || is_empty_list(options->keyspaces)) {
        return CLI_FAIL_USAGE(cli, "a list of names is empty; for the whole cluster, give none");
    }
    if (!cli_was_given(cli, "timeout")) {
        cli->client.timeout_ms = LIMIT_MAX_TIMEOUT_MS;
    }
    struct recovery recovery = {.cli = cli, .options = options};
    bool ok = make_plan(&recovery);
    if (ok) {
        voter_list retired = list_voters_to_retire(&recovery);
        recovery.lost_labels = label_voters(cli, &retired);
        ok = act_on_plan(&recovery, &retired);
        VECTOR_FREE(&retired);
    }
    VECTOR_FREE(&recovery.fencing.receipts);
    VECTOR_FREE(&recovery.successions);
    VECTOR_FREE(&recovery.filled);
    return ok;
}

static const struct flag recover_flags[] = {
    {"group", FLAG_TEXT, offsetof(struct recover_options, groups), "NAME,...",
     .help = "Only these groups; a shard stands for its keyspace"},
    {"keyspace", FLAG_TEXT, offsetof(struct recover_options, keyspaces), "NAME,...",
     .help = "Only these keyspaces", .letter = 'k'},
    {"fenced", FLAG_TEXT, offsetof(struct recover_options, fenced), "NODE,...",
     .help = "Your word that these are stopped, powered off or cut off"},
    {"request", FLAG_TEXT, offsetof(struct recover_options, request_path), "FILE",
     .help = "Write what the cluster's witnesses must sign"},
    {"receipts", FLAG_TEXT, offsetof(struct recover_options, receipt_paths), "FILE,...",
     .help = "What they have signed"},
    {"fill-gaps", FLAG_SWITCH, offsetof(struct recover_options, fill_gaps),
     .help = "Give up what no survivor has, and let empty shards serve those keys"},
    {"data-dir", FLAG_TEXT, offsetof(struct recover_options, data_dir), "DIR",
     .help = "Only salvage what a stopped node has set aside, so that it can start as a survivor"},
    {"yes", FLAG_SWITCH, offsetof(struct recover_options, yes), .help = "Do not ask",
     .letter = 'y'},
    EXPECT_CLUSTER_FLAG(struct recover_options),
    {0},
};

const struct command recover_command = {
    .name = "recover",
    .arguments = "",
    .summary = "Go on from the survivors of groups that lost their quorum",
    .details =
        "Shows a plan, and changes nothing. With --fenced, --receipts or --fill-gaps it then\n"
        "asks, and carries it out. Writes that only the lost voters had are lost, and\n"
        "those nodes are retired. It can be interrupted and run again. --timeout is 1m.",
    .examples = "flotilla recover\n"
                "flotilla recover --fenced n2,n3\n"
                "flotilla recover --data-dir /var/lib/flotilla\n"
                "flotilla recover --keyspace users --request request.txt\n"
                "flotilla recover --keyspace users --receipts ada.receipts,ben.receipts --yes",
    .flags = recover_flags,
    .options_size = sizeof(struct recover_options),
    .run = run_recover,
};
