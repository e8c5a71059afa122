/* `log append`: records from the arguments, from standard input, or from each of its lines. */
#include <inttypes.h>

#include "base/macros.h"
#include "flotilla/v1/log.pb-c.h"
#include "groups/machines/log/log_command.h"
#include "server/cli/commands.h"
#include "server/cli/input.h"
#include "server/cli/output.h"
#include "server/json/message_json.h"

/* Even of one-byte lines, this and one more read stay within a proposal's bound on records. */
enum { LINES_PER_PROPOSAL_BYTES = 384 * KIB };

struct append_options {
    bool lines;
    uint64_t expected_offset;
    uint64_t epoch;
    const char *index;
};

struct totals {
    uint64_t line_count;
    uint64_t record_count;
    Flotilla__V1__ProposeResponse span;
    struct buffer token;
};

static void print_span(struct cli *cli, const Flotilla__V1__ProposeResponse *span, uint64_t count)
{
    if (output_is_json(cli)) {
        json_t *json = message_json_build(&span->base);
        json_object_set_new(json, "count", message_json_build_unsigned(count));
        output_json(json);
    } else if (count == 0) {
        puts("appended nothing");
    } else if (count == 1) {
        output_line(cli, span->token, "appended at offset %" PRIu64, span->first_offset);
    } else {
        output_line(cli, span->token,
                    "appended %" PRIu64 " records at offsets %" PRIu64 " to %" PRIu64, count,
                    span->first_offset, span->next_offset - 1);
    }
}

static bool append_arguments(struct cli *cli, Flotilla__V1__ProposeRequest *request)
{
    static const struct method method = {"/flotilla.v1.Log/Propose",
                                         &flotilla__v1__propose_response__descriptor,
                                         .effect = CALL_WRITES_REPEATABLY};
    request->n_records = MAX(cli->word_count - 1, 1);
    request->records = ARENA_ARRAY(&cli->arena, ProtobufCBinaryData, request->n_records);
    for (size_t i = 0; i < request->n_records; i++) {
        struct slice record;
        if (!input_read_value(cli, 1 + i, &record)) {
            return false;
        }
        request->records[i] = slice_to_field(record);
    }
    request->request_id = client_draw_request_id(&cli->arena);
    const Flotilla__V1__ProposeResponse *reply = cli_call(cli, &method, &request->base);
    if (reply != NULL) {
        print_span(cli, reply, request->n_records);
    }
    return reply != NULL;
}

static const Flotilla__V1__Error *find_stream_error(const void *untyped)
{
    static const Flotilla__V1__Error no_outcome = {.reason = "OUTCOME_UNKNOWN",
                                                   .message = "the reply has no outcome"};
    const Flotilla__V1__ProposeStreamResponse *reply = untyped;
    if (reply->outcome_case == FLOTILLA__V1__PROPOSE_STREAM_RESPONSE__OUTCOME_APPENDED) {
        return NULL;
    }
    return reply->outcome_case == FLOTILLA__V1__PROPOSE_STREAM_RESPONSE__OUTCOME_ERROR
               ? reply->error
               : &no_outcome;
}

/* Returns how many lines there were, with the empty ones that cannot be records. */
static size_t split_records(struct slice lines, Flotilla__V1__ProposeRequest *request,
                            struct arena *arena)
{
    size_t line_count = 0;
    request->n_records = 0;
    request->records = arena_bytes(arena, (lines.size / 2 + 1) * sizeof(ProtobufCBinaryData));
    for (; lines.size > 0; line_count++) {
        const uint8_t *newline = memchr(lines.data, '\n', lines.size);
        size_t size = newline != NULL ? (size_t)(newline - lines.data) : lines.size;
        if (size > 0) {
            request->records[request->n_records++] = slice_to_field(slice_make(lines.data, size));
        }
        lines = slice_skip(lines, size + (newline != NULL));
    }
    return line_count;
}

/* One proposal is in flight at a time: with more, a refused one could be overtaken by the next,
 * and the lines would land out of order. */
static bool propose_on_stream(struct cli *cli, Flotilla__V1__ProposeRequest *request,
                              struct totals *totals, struct arena *arena)
{
    static const struct method method = {
        "/flotilla.v1.Log/ProposeStream", &flotilla__v1__propose_stream_response__descriptor,
        CALL_WRITES_REPEATABLY, .find_stream_error = find_stream_error};
    Flotilla__V1__ProposeStreamRequest wrapper = FLOTILLA__V1__PROPOSE_STREAM_REQUEST__INIT;
    wrapper.proposal = request;
    request->request_id = client_draw_request_id(arena);
    const Flotilla__V1__ProposeStreamResponse *reply =
        client_call(&cli->client, &method, &wrapper.base, arena, &cli->failure);
    if (reply == NULL) {
        return false;
    }
    if (totals->record_count == 0) {
        totals->span.first_offset = reply->appended->first_offset;
    }
    totals->record_count += request->n_records;
    totals->span.next_offset = reply->appended->next_offset;
    buffer_assign(&totals->token, slice_from_field(reply->appended->token));
    request->expected_offset = reply->appended->next_offset;
    return true;
}

static bool append_lines(struct cli *cli, Flotilla__V1__ProposeRequest *request)
{
    struct totals totals = {.span = FLOTILLA__V1__PROPOSE_RESPONSE__INIT};
    struct line_reader reader = {0};
    struct arena arena = {0};
    struct slice lines = SLICE_EMPTY;
    while (input_read_lines(cli, &reader, LINES_PER_PROPOSAL_BYTES, &lines) && lines.size > 0) {
        size_t line_count = split_records(lines, request, &arena);
        if (request->n_records > 0 && !propose_on_stream(cli, request, &totals, &arena)) {
            break;
        }
        totals.line_count += line_count;
        arena_reset(&arena);
        if (!input_is_ready()) {
            /* Nobody serves the stream while this waits for input. */
            client_end_stream(&cli->client);
        }
    }
    bool ok = cli->failure.exit_code == CLI_OK;
    uint64_t empty_count = totals.line_count - totals.record_count;
    if (ok) {
        totals.span.token = slice_to_field(buffer_slice(&totals.token));
        print_span(cli, &totals.span, totals.record_count);
    } else if (totals.record_count > 0) {
        failure_append(&cli->failure, "; the lines up to %" PRIu64 " were appended",
                       totals.line_count);
    }
    if (ok && empty_count > 0) {
        output_note("skipped %" PRIu64 " empty line%s", empty_count, output_plural(empty_count));
    }
    buffer_free(&totals.token);
    buffer_free(&reader.buffer);
    arena_free(&arena);
    return ok;
}

static bool run_append(struct cli *cli, const void *untyped)
{
    const struct append_options *options = untyped;
    if (options->lines && cli->word_count > 1) {
        return CLI_FAIL_USAGE(cli, "--lines reads standard input, so it takes no DATA");
    }
    Flotilla__V1__ProposeRequest request = FLOTILLA__V1__PROPOSE_REQUEST__INIT;
    request.group = (char *)cli->words[0];
    request.writer_epoch = options->epoch;
    request.expected_offset = options->expected_offset;
    if (cli_was_given(cli, "expect-offset")) {
        request.expectation_case = FLOTILLA__V1__PROPOSE_REQUEST__EXPECTATION_EXPECTED_OFFSET;
    }
    if (!cli_parse_hex(cli, "--index", options->index, LOG_INDEX_HASH_BYTES, &request.index_hash)) {
        return false;
    }
    return options->lines ? append_lines(cli, &request) : append_arguments(cli, &request);
}

static const struct flag append_flags[] = {
    {"lines", FLAG_SWITCH, offsetof(struct append_options, lines),
     .help = "Make a record of each line of standard input, as it arrives. Only the LF is "
             "removed, and empty lines are skipped"},
    {"expect-offset", FLAG_NUMBER, offsetof(struct append_options, expected_offset), "N",
     .help = "Append only if the first record gets this offset, and the others follow it"},
    {"epoch", FLAG_NUMBER, offsetof(struct append_options, epoch), "N",
     .help = "The writer epoch from `log claim`"},
    {"index", FLAG_TEXT, offsetof(struct append_options, index), "HEX",
     .help = "Append only if the log's index has this hash"},
    {0},
};

const struct command log_append_command = {
    .name = "log append",
    .arguments = "GROUP [DATA...]",
    .summary = "Append records to a log",
    .details = "Each DATA is a record, and all are appended or none. Without DATA, standard\n"
               "input is one record, byte for byte.",
    .examples = "flotilla log append events 'door opened'\n"
                "flotilla log append events --lines < access.log",
    .flags = append_flags,
    .options_size = sizeof(struct append_options),
    .run = run_append,
};
