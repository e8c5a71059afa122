/* `log read`: pages up to the log's end, and with --follow the feed from there. */
#include <inttypes.h>

#include "flotilla/v1/log.pb-c.h"
#include "server/cli/commands.h"
#include "server/cli/feed_client.h"
#include "server/cli/output.h"
#include "server/json/message_json.h"

struct read_options {
    uint64_t from;
    uint64_t limit;
    bool raw;
    bool follow;
    struct freshness_options freshness;
};

struct reading {
    struct cli *cli;
    const struct read_options *options;
    uint64_t next_offset;
    uint64_t left_count;
    struct feed_subscriber *subscriber;
};

static void print_record(struct reading *reading, const Flotilla__V1__Record *record)
{
    reading->left_count--;
    if (output_is_json(reading->cli) && reading->options->follow) {
        output_json(message_json_build(&record->base));
    } else if (output_is_json(reading->cli)) {
        output_list_item(reading->cli, message_json_build(&record->base));
    } else if (reading->options->raw) {
        output_raw(slice_from_field(record->data));
        putchar('\n');
    } else {
        printf("%" PRIu64 "\t", record->offset);
        output_escaped(slice_from_field(record->data));
        putchar('\n');
    }
}

static bool read_pages(struct reading *reading)
{
    static const struct method method = {
        "/flotilla.v1.Log/Read", &flotilla__v1__read_response__descriptor, .effect = CALL_READS};
    struct cli *cli = reading->cli;
    Flotilla__V1__ReadRequest request = FLOTILLA__V1__READ_REQUEST__INIT;
    request.group = (char *)cli->words[0];
    request.from_offset = reading->options->from;
    if (cli_was_given(cli, "from")) {
        request.start_case = FLOTILLA__V1__READ_REQUEST__START_FROM_OFFSET;
    }
    bool ok = cli_parse_freshness(cli, &reading->options->freshness, &request.consistency,
                                  &request.tokens, &request.n_tokens);
    struct arena page_arena = {0};
    uint64_t left = reading->left_count;
    while (ok && left > 0) {
        request.limit = (uint32_t)MIN(left, UINT32_MAX);
        const Flotilla__V1__ReadResponse *page =
            client_call(&cli->client, &method, &request.base, &page_arena, &cli->failure);
        if (page == NULL) {
            ok = false;
            break;
        }
        for (size_t i = 0; i < page->n_records && reading->left_count > 0; i++) {
            print_record(reading, page->records[i]);
        }
        /* The end that the first page saw holds, or a busy writer could keep this going. */
        uint64_t held = page->end_offset - MIN(page->next_offset, page->end_offset);
        left = MIN(left - MIN(left, page->n_records), held);
        request.start_case = FLOTILLA__V1__READ_REQUEST__START_FROM_OFFSET;
        request.from_offset = reading->next_offset = page->next_offset;
        arena_reset(&page_arena);
        ok = output_flush(cli);
    }
    arena_free(&page_arena);
    return ok;
}

static void take_batch(void *context, struct feed_source *source, const struct feed_batch *batch)
{
    (void)source;
    struct reading *reading = context;
    if (batch->kind == FEED_BATCH_CHECKPOINT) {
        failure_set(&reading->cli->failure, "COMPACTED",
                    "the records below offset %" PRIu64 " were trimmed before they were read",
                    batch->next_offset);
    }
    for (size_t i = 0; i < batch->record_count && reading->left_count > 0; i++) {
        Flotilla__V1__Record record = FLOTILLA__V1__RECORD__INIT;
        record.offset = batch->records[i]->offset;
        record.data = batch->records[i]->data;
        record.time_ms = batch->records[i]->time_ms;
        print_record(reading, &record);
    }
    if (reading->left_count == 0 || batch->kind == FEED_BATCH_CHECKPOINT) {
        feed_subscriber_halt(reading->subscriber);
    }
}

static void take_refusal(void *context, uint64_t selection_id, const Flotilla__V1__Error *error)
{
    (void)selection_id;
    struct reading *reading = context;
    failure_set(&reading->cli->failure, error->reason, "%s", error->message);
}

static void take_end(void *context, struct feed_source *source, const Flotilla__V1__Error *error)
{
    if (error != NULL) {
        take_refusal(context, source->handshake->selection, error);
    }
}

static bool follow(struct reading *reading)
{
    struct cli *cli = reading->cli;
    struct feed_subscriber_options events = {.context = reading,
                                             .takes_parts = true,
                                             .on_batch = take_batch,
                                             .on_end = take_end,
                                             .on_refusal = take_refusal};
    Flotilla__V1__Selection selection = FLOTILLA__V1__SELECTION__INIT;
    selection.target_case = FLOTILLA__V1__SELECTION__TARGET_GROUP;
    selection.group = (char *)cli->words[0];
    selection.start_case = FLOTILLA__V1__SELECTION__START_FROM_OFFSET;
    selection.from_offset = reading->next_offset;
    reading->subscriber = feed_subscriber_create(&events);
    feed_subscriber_add(reading->subscriber, &selection, NULL, NULL);

    struct feed_client feed = {.client = &cli->client, .subscriber = reading->subscriber};
    while (reading->left_count > 0 && feed_subscriber_count(reading->subscriber).selections > 0 &&
           feed_client_poll(&feed, UINT64_MAX, &cli->failure) && output_flush(cli) &&
           cli->failure.exit_code == CLI_OK) {
    }
    feed_client_close(&feed);
    feed_subscriber_destroy(reading->subscriber);
    return cli->failure.exit_code == CLI_OK;
}

static bool run_read(struct cli *cli, const void *untyped)
{
    const struct read_options *options = untyped;
    struct reading reading = {.cli = cli,
                              .options = options,
                              .left_count = options->limit != 0 ? options->limit : UINT64_MAX};
    if (!read_pages(&reading)) {
        return false;
    }
    if (options->follow) {
        return follow(&reading);
    }
    output_end_list(cli);
    return true;
}

static const struct flag read_flags[] = {
    {"from", FLAG_NUMBER, offsetof(struct read_options, from), "OFFSET",
     .help = "Start here, not at the oldest record held"},
    {"limit", FLAG_NUMBER, offsetof(struct read_options, limit), "N", "Stop after N records",
     .min = 1},
    {"raw", FLAG_SWITCH, offsetof(struct read_options, raw),
     .help = "Print only each record's bytes, unescaped, and a newline"},
    {"follow", FLAG_SWITCH, offsetof(struct read_options, follow),
     .help = "Then print new records as they come, until the log is sealed", .letter = 'f'},
    FRESHNESS_FLAGS(struct read_options),
    {0},
};

const struct command log_read_command = {
    .name = "log read",
    .arguments = "GROUP",
    .summary = "Print a log's records",
    .details = "Each line is an offset, a tab and the record, with control characters escaped.",
    .examples = "flotilla log read events\n"
                "flotilla log read events --follow\n"
                "flotilla log read events --from 100 --limit 10 -o json",
    .flags = read_flags,
    .options_size = sizeof(struct read_options),
    .run = run_read,
};
