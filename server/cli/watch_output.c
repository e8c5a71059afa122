/* Every line starts with the source and the event, and so does every document. */
#include "server/cli/watch_output.h"

#include <inttypes.h>

#include "server/cli/output.h"
#include "server/json/message_json.h"

static struct slice get_name(const struct feed_source *source)
{
    return slice_from_text(source->handshake->name);
}

/* Takes `details` over. */
static void print_document(const struct feed_source *source, const char *event, json_t *details)
{
    json_t *json =
        json_pack("{soss}", "source", message_json_build_bytes(get_name(source)), "event", event);
    json_object_update_new(json, details);
    output_json(json);
}

static void start_line(const struct feed_source *source, const char *event)
{
    output_escaped(get_name(source));
    printf("\t%s", event);
}

static void add_part(ProtobufCBinaryData bytes)
{
    putchar('\t');
    output_escaped(slice_from_field(bytes));
}

void watch_print_change(const struct cli *cli, const struct feed_source *source,
                        const Flotilla__V1__Change *change, bool is_contents)
{
    const char *event = is_contents ? "has" : change->current != NULL ? "put" : "del";
    if (output_is_json(cli)) {
        print_document(source, event, message_json_build(&change->base));
        return;
    }
    start_line(source, event);
    add_part(change->key);
    if (change->current != NULL) {
        add_part(change->current->value);
    }
    if (change->previous != NULL) {
        add_part(change->previous->value);
    }
    putchar('\n');
}

void watch_print_record(const struct cli *cli, const struct feed_source *source,
                        const Flotilla__V1__FeedRecord *record)
{
    if (output_is_json(cli)) {
        print_document(source, "record", message_json_build(&record->base));
        return;
    }
    start_line(source, "record");
    printf("\t%" PRIu64, record->offset);
    add_part(record->data);
    putchar('\n');
}

void watch_print_checkpoint(const struct cli *cli, const struct feed_source *source,
                            uint64_t next_offset)
{
    if (output_is_json(cli)) {
        print_document(source, "checkpoint",
                       json_pack("{so}", "next_offset", message_json_build_unsigned(next_offset)));
        return;
    }
    start_line(source, "checkpoint");
    printf("\t%" PRIu64 "\n", next_offset);
}

void watch_print_event(const struct cli *cli, const struct feed_source *source, const char *event)
{
    if (output_is_json(cli)) {
        print_document(source, event, json_object());
        return;
    }
    start_line(source, event);
    putchar('\n');
}
