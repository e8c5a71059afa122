/* Groups are shown by id, since their names are in a catalog that does not run. */
#include "server/cli/salvage.h"

#include "server/cli/output.h"
#include "server/cli/table.h"
#include "server/disk/salvage_directory.h"
#include "server/text/text.h"

static void print_json(struct cli *cli, const struct salvage_report *report)
{
    json_t *groups = json_array();
    VECTOR_FOREACH (outcome, &report->outcomes) {
        json_array_append_new(groups,
                              json_pack("{sIsbsIsIsI}", "id", (json_int_t)outcome->group_id, "kept",
                                        outcome->is_kept, "term", (json_int_t)outcome->last_term,
                                        "last_index", (json_int_t)outcome->last_index,
                                        "commit_index", (json_int_t)outcome->commit_index));
    }
    output_json(json_pack("{sssbso}", "source",
                          text_escape(slice_from_text(report->source.text), &cli->arena), "new_key",
                          report->has_new_key, "groups", groups));
}

static void print_table(const struct salvage_report *report)
{
    struct table table = table_with_titles("GROUP-ID OUTCOME TERM LAST COMMITTED");
    VECTOR_FOREACH (outcome, &report->outcomes) {
        table_add_number(&table, outcome->group_id);
        table_add_text(&table, outcome->is_kept ? "kept" : "lost");
        table_add_number(&table, outcome->last_term);
        table_add_number(&table, outcome->last_index);
        table_add_number(&table, outcome->commit_index);
    }
    table_finish(&table, stdout);
}

bool salvage_run(struct cli *cli, const char *directory)
{
    struct salvage_report report = {0};
    struct refusal refusal;
    bool ok = salvage_directory(directory, &report, &refusal);
    if (!ok) {
        failure_set(&cli->failure,
                    refusal.exit_code == EXIT_CODE_STORAGE ? "IO_ERROR" : "PRECONDITION_FAILED",
                    "%s", refusal.message);
    } else if (output_is_json(cli)) {
        print_json(cli, &report);
    } else {
        print_table(&report);
        ok = output_flush(cli);
        if (report.has_new_key) {
            output_note("the node's key is lost, and no other node will accept its new one");
        }
        output_note("later writes may be lost; start the node, and then run `flotilla recover`");
    }
    VECTOR_FREE(&report.outcomes);
    return ok;
}
