/* `checkpoint write`: streams a file of any size, a part at a time. */
#include <inttypes.h>
#include <unistd.h>

#include "base/macros.h"
#include "base/sha256.h"
#include "flotilla/v1/log.pb-c.h"
#include "server/cli/commands.h"
#include "server/cli/input.h"
#include "server/cli/output.h"
#include "server/cli/table.h"

enum { PART_BYTES = 1 * MIB, MAX_ATTEMPTS = 3 };

typedef Flotilla__V1__WriteCheckpointRequest Request;

struct write_options {
    uint64_t at;
    const char *token;
    const char *sha256;
    bool trim;
};

/* One attempt. */
struct upload {
    struct cli *cli;
    struct rpc_stream *stream; /* NULL once it has ended. */
    bool has_news;
    bool is_all_sent;
    const Flotilla__V1__WriteCheckpointResponse *reply;
    struct failure failure; /* The first. */
};

static void wake(void *context)
{
    struct upload *upload = context;
    upload->has_news = true;
    uv_stop(&upload->cli->client.loop);
}

static void take_reply(void *context, void *message, struct slice bytes)
{
    (void)message;
    struct upload *upload = context;
    upload->reply = message_unpack(&flotilla__v1__write_checkpoint_response__descriptor, bytes,
                                   &upload->cli->arena);
}

/* Without its end, an upload certainly changes nothing. */
static void fail_unexplained(struct upload *upload, const char *cause)
{
    const struct client *client = &upload->cli->client;
    failure_set(&upload->failure, upload->is_all_sent ? "OUTCOME_UNKNOWN" : "INTERRUPTED",
                "%s: %s; write the checkpoint again",
                client->endpoints.items[client->current].address, cause);
}

static void take_end(void *context, const struct rpc_result *result)
{
    struct upload *upload = context;
    upload->stream = NULL;
    wake(upload);
    if (upload->failure.exit_code != CLI_OK || upload->reply != NULL) {
        return;
    }
    if (result->status.reason[0] != '\0') {
        failure_set(&upload->failure, result->status.reason, "%s", result->status.message);
    } else {
        fail_unexplained(upload, result->status.message);
    }
}

static bool goes_on(const struct upload *upload)
{
    return upload->stream != NULL && upload->failure.exit_code == CLI_OK;
}

static void wait_for_news(struct upload *upload)
{
    struct client *client = &upload->cli->client;
    upload->has_news = false;
    endpoints_wait(&client->endpoints, client->timeout_ms, &upload->has_news);
    if (!upload->has_news) {
        fail_unexplained(upload, "no progress within --timeout");
    }
}

/* Nobody serves the stream while the next part is read, so this one leaves first. */
static void send_part(struct upload *upload, const Request *part)
{
    rpc_stream_send(upload->stream, &part->base);
    uv_run(&upload->cli->client.loop, UV_RUN_NOWAIT);
    while (goes_on(upload) && !rpc_stream_is_writable(upload->stream)) {
        wait_for_news(upload);
    }
}

static void send_all(struct upload *upload, struct input_file *file, Request part)
{
    struct cli *cli = upload->cli;
    struct sha256 *sent = sha256_create();
    bool has_sha256 = part.sha256.len > 0;
    struct buffer data = {0};
    for (bool is_at_end = false; goes_on(upload) && !is_at_end;) {
        buffer_clear(&data);
        if (!input_read_part(cli, file, PART_BYTES, &data, &is_at_end)) {
            upload->failure = cli->failure;
            break;
        }
        sha256_add(sent, buffer_slice(&data));
        part.data = slice_to_field(buffer_slice(&data));
        if (is_at_end && !has_sha256) {
            part.sha256 = slice_to_field(sha256_finish(sent, &cli->arena));
        }
        send_part(upload, &part);
        flotilla__v1__write_checkpoint_request__init(&part);
    }
    buffer_free(&data);
    sha256_destroy(sent);
}

static struct upload attempt(struct cli *cli, struct input_file *file, const Request *first)
{
    static const struct rpc_stream_events events = {
        .on_message = take_reply, .on_writable = wake, .on_end = take_end};
    struct client *client = &cli->client;
    struct upload upload = {.cli = cli};
    if (!endpoints_find_live(&client->endpoints, client->timeout_ms, &client->current,
                             &upload.failure)) {
        return upload;
    }
    upload.stream = rpc_channel_open_stream(
        client->endpoints.items[client->current].channel,
        &(struct rpc_call_options){.path = "/flotilla.v1.Log/WriteCheckpoint"}, &events, &upload);
    send_all(&upload, file, *first);
    if (goes_on(&upload)) {
        upload.is_all_sent = true;
        rpc_stream_close_send(upload.stream);
    }
    while (goes_on(&upload)) {
        wait_for_news(&upload);
    }
    if (upload.stream != NULL) {
        rpc_stream_cancel(upload.stream);
    }
    while (upload.stream != NULL) {
        uv_run(&client->loop, UV_RUN_ONCE);
    }
    return upload;
}

/* `start` is where the file is read from again, or negative for a pipe, which gets one attempt. */
static const Flotilla__V1__WriteCheckpointResponse *
write_checkpoint(struct cli *cli, struct input_file *file, off_t start, const Request *first)
{
    bool was_in_doubt = false;
    for (unsigned count = 1;; count++) {
        struct upload upload = attempt(cli, file, first);
        if (upload.reply != NULL) {
            return upload.reply;
        }
        enum cli_exit exit_code = upload.failure.exit_code;
        bool may_pass = exit_code == CLI_OUTCOME_UNKNOWN || exit_code == CLI_UNAVAILABLE;
        if (!may_pass || count == MAX_ATTEMPTS || start < 0 ||
            lseek(file->descriptor, start, SEEK_SET) < 0) {
            failure_set(&cli->failure, was_in_doubt ? "OUTCOME_UNKNOWN" : upload.failure.reason,
                        "%s", upload.failure.message);
            return NULL;
        }
        was_in_doubt |= exit_code == CLI_OUTCOME_UNKNOWN;
        client_move_on(&cli->client);
    }
}

static bool make_first_request(struct cli *cli, const struct write_options *options, Request *first)
{
    if ((options->token != NULL) == cli_was_given(cli, "at")) {
        return CLI_FAIL_USAGE(cli, "say which records it stands for with either --at OFFSET or "
                                   "--token TOKEN");
    }
    first->group = (char *)cli->words[0];
    first->trim = options->trim;
    if (options->token != NULL) {
        first->place_case = FLOTILLA__V1__WRITE_CHECKPOINT_REQUEST__PLACE_TOKEN;
    } else {
        first->place_case = FLOTILLA__V1__WRITE_CHECKPOINT_REQUEST__PLACE_NEXT_OFFSET;
        first->next_offset = options->at;
    }
    return cli_parse_hex(cli, "--sha256", options->sha256, SHA256_BYTES, &first->sha256) &&
           (options->token == NULL || cli_parse_token(cli, options->token, &first->token));
}

static bool run_write(struct cli *cli, const void *untyped)
{
    const struct write_options *options = untyped;
    Request first = FLOTILLA__V1__WRITE_CHECKPOINT_REQUEST__INIT;
    struct input_file file;
    if (!make_first_request(cli, options, &first) ||
        !input_open(cli, cli->word_count > 1 ? cli->words[1] : "-", &file)) {
        return false;
    }
    off_t start = lseek(file.descriptor, 0, SEEK_CUR);
    const Flotilla__V1__WriteCheckpointResponse *reply = NULL;
    if (start < 0 && options->trim && options->sha256 == NULL) {
        CLI_FAIL_USAGE(cli, "a pipe whose writer dies looks whole, so --trim needs a file or "
                            "--sha256");
    } else {
        reply = write_checkpoint(cli, &file, start, &first);
    }
    input_close(&file);
    if (reply == NULL || !cli_require(cli, reply->checkpoint)) {
        return false;
    }
    if (!output_as_json(cli, &reply->base)) {
        output_line(cli, reply->token,
                    "stored %s for the records below offset %" PRIu64
                    "; the log starts at offset %" PRIu64,
                    table_round_size(reply->checkpoint->size_bytes).text,
                    reply->checkpoint->next_offset, reply->oldest_offset);
    }
    return true;
}

static const struct flag write_flags[] = {
    {"at", FLAG_NUMBER, offsetof(struct write_options, at), "OFFSET",
     .help = "It stands for the records below this offset"},
    {"token", FLAG_TEXT, offsetof(struct write_options, token), "TOKEN",
     .help = "It stands for the records up to the append or barrier that gave this token"},
    {"trim", FLAG_SWITCH, offsetof(struct write_options, trim),
     .help = "Then remove those records"},
    {"sha256", FLAG_TEXT, offsetof(struct write_options, sha256), "HEX",
     .help = "Store it only if it has this hash"},
    {0},
};

const struct command checkpoint_write_command = {
    .name = "checkpoint write",
    .arguments = "GROUP [FILE]",
    .summary = "Store a snapshot that stands for a log's oldest records",
    .details = "It replaces the log's checkpoint once it is whole. Without FILE, it is standard\n"
               "input. --timeout bounds each wait for progress, and only a file is sent again\n"
               "after a failure.",
    .examples = "flotilla checkpoint write events state.bin --at 100 --trim",
    .flags = write_flags,
    .options_size = sizeof(struct write_options),
    .run = run_write,
};
