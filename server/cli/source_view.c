/* Leaves out what a source does not have. */
#include "server/cli/source_view.h"

#include "server/json/message_json.h"
#include "server/text/text.h"

void source_view_add(struct table *table, const Flotilla__V1__Source *source)
{
    if (source == NULL) {
        return;
    }
    table_add_text(table_start_field(table, "identity"),
                   text_encode_hex(slice_from_field(source->identity), &table->arena));
    table_add_format(table_start_field(table, "state"), "%s%s",
                     message_json_name_enum(&flotilla__v1__source_state__descriptor,
                                            (int)source->state, &table->arena),
                     source->mirror ? " (a read-only mirror)" : "");
    if (source->last_backup_time_ms != 0) {
        table_add_text(table_start_field(table, "last backup"),
                       text_format_time(source->last_backup_time_ms).text);
    }
    for (size_t i = 0; i < source->n_labels; i++) {
        table_add_format(table_start_field(table, "label"), "%s=%s", source->labels[i]->name,
                         source->labels[i]->value);
    }
    if (source->metadata.len > 0) {
        table_add_size(table_start_field(table, "metadata"), source->metadata.len);
    }
}
