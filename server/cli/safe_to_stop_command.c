/* `node safe-to-stop`. */
#include <inttypes.h>

#include "server/cli/admin.h"
#include "server/cli/commands.h"
#include "server/cli/output.h"
#include "server/cli/waiting.h"

enum { MAX_SHOWN_GROUPS = 20 };

struct stop_options {
    uint64_t wait_ms;
};

static bool is_safe(struct waiting *waiting)
{
    const Flotilla__V1__CheckSafeToStopResponse *reply = waiting->reply;
    return reply->safe ||
           waiting_describe(waiting, "%" PRIu32 " of %" PRIu32 " groups at risk%s",
                            reply->at_risk_count, reply->checked_count,
                            reply->stale ? ", and the catalog has no quorum in reach" : "");
}

static void print_risks(const Flotilla__V1__CheckSafeToStopResponse *reply)
{
    struct table table = table_with_titles("GROUP RISK QUORUM REMAINING");
    size_t shown_count = MIN(reply->n_groups_at_risk, (size_t)MAX_SHOWN_GROUPS);
    for (size_t i = 0; i < shown_count; i++) {
        const Flotilla__V1__GroupAtRisk *group = reply->groups_at_risk[i];
        table_add_text(&table, group->name);
        admin_add_enum(&table, &flotilla__v1__risk__descriptor, (int)group->risk);
        table_add_number(&table, group->quorum);
        table_add_list(&table, group->remaining_voters, group->n_remaining_voters);
    }
    table_finish(&table, stdout);
    if (shown_count < reply->at_risk_count) {
        printf("and %zu more\n", reply->at_risk_count - shown_count);
    }
}

static bool is_proven_unsafe(const Flotilla__V1__CheckSafeToStopResponse *reply)
{
    for (size_t i = 0; i < reply->n_groups_at_risk; i++) {
        if (reply->groups_at_risk[i]->risk == FLOTILLA__V1__RISK__RISK_LOSES_QUORUM) {
            return true;
        }
    }
    return false;
}

static void conclude(struct cli *cli, const struct waiting *waiting)
{
    const Flotilla__V1__CheckSafeToStopResponse *reply = waiting->reply;
    if (!output_as_json(cli, &reply->base)) {
        if (reply->safe) {
            printf("safe to stop: none of %" PRIu32 " group%s would lose its quorum\n",
                   reply->checked_count, output_plural(reply->checked_count));
        } else if (reply->n_groups_at_risk > 0) {
            print_risks(reply);
        }
    }
    if (is_proven_unsafe(reply)) {
        failure_set(&cli->failure, "UNSAFE", "not safe to stop: %s", waiting->progress);
    } else if (!reply->safe) {
        failure_set(&cli->failure, "INSUFFICIENT_EVIDENCE", "not known to be safe to stop: %s",
                    waiting->progress);
    }
}

static bool run_safe_to_stop(struct cli *cli, const void *untyped)
{
    static const struct method method = {"/flotilla.v1.Admin/CheckSafeToStop",
                                         &flotilla__v1__check_safe_to_stop_response__descriptor,
                                         .effect = CALL_READS, .needs_whole_timeout = true};
    const struct stop_options *options = untyped;
    Flotilla__V1__CheckSafeToStopRequest request = FLOTILLA__V1__CHECK_SAFE_TO_STOP_REQUEST__INIT;
    request.nodes = (char **)cli->words;
    request.n_nodes = cli->word_count;
    struct waiting waiting = {&method, &request.base, .is_over = is_safe};
    bool ok = waiting_run(cli, &waiting, options->wait_ms);
    if (waiting.reply != NULL) {
        conclude(cli, &waiting);
    }
    arena_free(&waiting.arena);
    return ok;
}

static const struct flag stop_flags[] = {
    {"wait", FLAG_DURATION, offsetof(struct stop_options, wait_ms), "DURATION",
     "Ask again until it is safe, for this long", .max = WAITING_MAX_MS},
    {0},
};

const struct command node_safe_to_stop_command = {
    .name = "node safe-to-stop",
    .arguments = "NAME [NAME...]",
    .summary = "Say whether all groups keep a quorum without a node",
    .details = "Exits with 0 if so, 1 if a group would lose its quorum, and 5 if evidence is\n"
               "missing. REMAINING are a group's other voters that are live and caught up.\n"
               "The answer reserves nothing: stop nodes from one script only.",
    .examples = "flotilla node safe-to-stop n1 --wait 10m && systemctl restart flotilla\n"
                "flotilla node safe-to-stop n1 n4",
    .flags = stop_flags,
    .options_size = sizeof(struct stop_options),
    .run = run_safe_to_stop,
};
