/* `safety`. */
#include "groups/common/limits.h"
#include "server/cli/admin.h"
#include "server/cli/commands.h"
#include "server/cli/output.h"
#include "server/json/message_json.h"

struct tally {
    struct table table;
    bool shows_passes;
    size_t group_count;
    size_t failed_count;
    size_t unproven_count;
};

static void add_invariant(struct table *table, const char *group,
                          const Flotilla__V1__Invariant *invariant)
{
    for (size_t i = 0; i < invariant->n_evidence; i++) {
        const Flotilla__V1__Evidence *evidence = invariant->evidence[i];
        bool is_named = false;
        for (size_t j = 0; j < invariant->n_nodes; j++) {
            is_named = is_named || strcmp(invariant->nodes[j], evidence->node) == 0;
        }
        table_add_text(table, group);
        table_add_text(table, invariant->name);
        admin_add_enum(table, &flotilla__v1__verdict__descriptor, (int)invariant->verdict);
        table_add_text(table, evidence->node);
        table_add_format(table, "%s%s", evidence->finding, is_named ? "  <--" : "");
    }
}

static void take_group(struct cli *cli, struct tally *tally, const Flotilla__V1__GroupSafety *group)
{
    tally->group_count++;
    if (group->verdict == FLOTILLA__V1__VERDICT__VERDICT_FAIL) {
        tally->failed_count++;
    } else if (group->verdict != FLOTILLA__V1__VERDICT__VERDICT_PASS) {
        tally->unproven_count++;
    }
    if (output_is_json(cli)) {
        output_list_item(cli, message_json_build(&group->base));
        return;
    }
    for (size_t i = 0; i < group->n_invariants; i++) {
        if (tally->shows_passes ||
            group->invariants[i]->verdict != FLOTILLA__V1__VERDICT__VERDICT_PASS) {
            add_invariant(&tally->table, group->name, group->invariants[i]);
        }
    }
}

static bool conclude(struct cli *cli, const struct tally *tally, bool is_stale)
{
    size_t passed_count = tally->group_count - tally->failed_count - tally->unproven_count;
    if (tally->failed_count > 0) {
        failure_set(&cli->failure, "UNSAFE", "an invariant is broken in %zu of %zu groups",
                    tally->failed_count, tally->group_count);
    } else if (tally->unproven_count > 0 || tally->group_count == 0 || is_stale) {
        failure_set(&cli->failure, "INSUFFICIENT_EVIDENCE",
                    "%zu of %zu groups pass%s; bring every node up, or raise --timeout",
                    passed_count, tally->group_count,
                    is_stale ? ", and the list of groups may be out of date" : "");
    } else if (!output_is_json(cli)) {
        printf("every invariant passes in %zu group%s\n", passed_count,
               output_plural(passed_count));
    }
    return cli->failure.exit_code == CLI_OK;
}

static bool run_safety(struct cli *cli, const void *options)
{
    (void)options;
    static const struct method method = {"/flotilla.v1.Admin/SafetyReport",
                                         &flotilla__v1__safety_report_response__descriptor,
                                         .effect = CALL_READS, .needs_whole_timeout = true};
    if (!cli_was_given(cli, "timeout")) {
        cli->client.timeout_ms = LIMIT_MAX_TIMEOUT_MS;
    }
    Flotilla__V1__SafetyReportRequest request = FLOTILLA__V1__SAFETY_REPORT_REQUEST__INIT;
    request.group = cli->word_count > 0 ? (char *)cli->words[0] : "";
    struct tally tally = {
        .table = table_with_titles("GROUP INVARIANT VERDICT NODE EVIDENCE"),
        .shows_passes = cli->word_count > 0,
    };
    bool is_stale = false;
    do {
        const Flotilla__V1__SafetyReportResponse *page = cli_call(cli, &method, &request.base);
        if (page == NULL) {
            table_free(&tally.table);
            return false;
        }
        for (size_t i = 0; i < page->n_groups; i++) {
            take_group(cli, &tally, page->groups[i]);
        }
        is_stale = is_stale || page->stale;
        request.page_token = page->next_page_token;
    } while (request.page_token[0] != '\0');

    if (output_is_json(cli)) {
        output_end_list(cli);
    }
    if (tally.table.cells.count > tally.table.column_count) {
        table_finish(&tally.table, stdout);
    } else {
        table_free(&tally.table);
    }
    return conclude(cli, &tally, is_stale);
}

const struct command safety_command = {
    .name = "safety",
    .arguments = "[GROUP]",
    .summary = "Check Raft's invariants on the real replicas",
    .details = "For one group it shows all evidence; for all groups, only what does not pass.\n"
               "Every replica hashes its state and reads its stored log, so --timeout is 1m.\n"
               "Exits with 0 if all pass, 1 if any fails, and 5 if evidence is missing.",
    .examples = "flotilla safety\n"
                "flotilla safety default:0\n"
                "flotilla safety -o json",
    .run = run_safety,
};
