/* One row or object for each source, and then the totals. */
#include "server/cli/backup/summary.h"

#include <inttypes.h>

#include "server/cli/backup/choices.h"
#include "server/cli/output.h"
#include "server/json/message_json.h"
#include "server/text/text.h"

static void add_object(struct summary *summary, const struct backup_entry *entry, const char *name,
                       const char *outcome)
{
    const struct backup_counts *counts = &entry->counts;
    if (summary->sources == NULL) {
        summary->sources = json_array();
    }
    json_array_append_new(summary->sources,
                          json_pack("{sssssososososbss*}", "name", name, "kind",
                                    choices_name_kind(entry->source->kind), "rows",
                                    message_json_build_unsigned(counts->rows), "bytes",
                                    message_json_build_unsigned(counts->bytes), "cuts",
                                    message_json_build_unsigned(counts->cuts), "revision",
                                    message_json_build_unsigned(counts->revision), "sealed",
                                    entry->source->sealed, "outcome", outcome));
}

void summary_add(struct summary *summary, const struct backup_entry *entry, const char *name,
                 const char *outcome)
{
    *(backup_is_keyspace(entry->source) ? &summary->keyspace_count : &summary->group_count) += 1;
    summary->bytes += entry->counts.bytes;
    if (summary->is_json) {
        add_object(summary, entry, name, outcome);
        return;
    }
    struct table *table = &summary->table;
    if (table->column_count == 0) {
        *table = table_with_titles(outcome != NULL ? "NAME KIND ROWS SIZE OUTCOME"
                                                   : "NAME KIND ROWS SIZE");
    }
    table_add_text(table, name);
    table_add_text(table, choices_name_kind(entry->source->kind));
    table_add_number(table, entry->counts.rows);
    table_add_size(table, entry->counts.bytes);
    if (outcome != NULL) {
        table_add_text(table, outcome);
    }
}

void summary_print(struct summary *summary, const struct backup_outline *outline,
                   uint64_t file_bytes, const char *verb, bool has_table, FILE *out)
{
    const Flotilla__V1__BackupHeader *header = outline->header;
    if (summary->is_json) {
        json_t *json = message_json_build(&header->base);
        json_object_set_new(json, "file_bytes", message_json_build_unsigned(file_bytes));
        json_object_set_new(json, "users", message_json_build_unsigned(outline->users.count));
        json_object_set_new(json, "sources",
                            summary->sources != NULL ? summary->sources : json_array());
        json_dumpf(json, out, JSON_ENSURE_ASCII);
        (void)fputc('\n', out);
        json_decref(json);
        return;
    }
    if (has_table && summary->table.column_count > 0) {
        table_finish(&summary->table, out);
    } else {
        table_free(&summary->table);
    }
    (void)fprintf(out,
                  "%s %" PRIu64 " keyspace%s and %" PRIu64 " group%s of cluster %016" PRIx64
                  " as of %s: %s of data, in a file of %s\n",
                  verb, summary->keyspace_count, output_plural(summary->keyspace_count),
                  summary->group_count, output_plural(summary->group_count), header->cluster_id,
                  text_format_time(header->time_ms).text, table_round_size(summary->bytes).text,
                  table_round_size(file_bytes).text);
}
