/* The `log` commands other than `append` and `read`. */
#include <inttypes.h>

#include "flotilla/v1/log.pb-c.h"
#include "server/cli/commands.h"
#include "server/cli/input.h"
#include "server/cli/output.h"
#include "server/text/text.h"

struct trim_options {
    uint64_t before;
    bool all;
    bool force;
    bool yes;
};

static const struct method read_method = {
    "/flotilla.v1.Log/Read", &flotilla__v1__read_response__descriptor, .effect = CALL_READS};

static bool run_claim(struct cli *cli, const void *options)
{
    (void)options;
    static const struct method method = {"/flotilla.v1.Log/Claim",
                                         &flotilla__v1__claim_response__descriptor,
                                         .effect = CALL_WRITES_REPEATABLY};
    Flotilla__V1__ClaimRequest request = FLOTILLA__V1__CLAIM_REQUEST__INIT;
    request.group = (char *)cli->words[0];
    request.request_id = client_draw_request_id(&cli->arena);
    const Flotilla__V1__ClaimResponse *reply = cli_call(cli, &method, &request.base);
    if (reply != NULL && !output_as_json(cli, &reply->base)) {
        output_line(cli, reply->token, "writer epoch %" PRIu64 ", next offset %" PRIu64,
                    reply->writer_epoch, reply->next_offset);
    }
    return reply != NULL;
}

const struct command log_claim_command = {
    .name = "log claim",
    .arguments = "GROUP",
    .summary = "Become a log's only writer",
    .details = "Prints a new writer epoch. From then on, an append without it is refused.",
    .examples = "flotilla log claim events\n"
                "flotilla log append events hello --epoch 1",
    .run = run_claim,
};

/* Sets `before_offset`, and makes sure that the records below it are meant to go. */
static bool plan_trim(struct cli *cli, const struct trim_options *options, uint64_t *before_offset)
{
    Flotilla__V1__ReadRequest request = FLOTILLA__V1__READ_REQUEST__INIT;
    request.group = (char *)cli->words[0];
    request.limit = 1;
    const Flotilla__V1__ReadResponse *log = cli_call(cli, &read_method, &request.base);
    if (log == NULL) {
        return false;
    }
    *before_offset = log->end_offset;
    uint64_t count = log->end_offset - log->oldest_offset;
    return count == 0 || options->yes ||
           input_confirm(cli, "this removes %" PRIu64 " record%s of %s", count,
                         output_plural(count), request.group);
}

static bool run_trim(struct cli *cli, const void *untyped)
{
    static const struct method method = {"/flotilla.v1.Log/Trim",
                                         &flotilla__v1__trim_response__descriptor,
                                         .effect = CALL_WRITES_REPEATABLY};
    const struct trim_options *options = untyped;
    if (options->all == cli_was_given(cli, "before")) {
        return CLI_FAIL_USAGE(cli, "say what to remove with either --before OFFSET or --all");
    }
    Flotilla__V1__TrimRequest request = FLOTILLA__V1__TRIM_REQUEST__INIT;
    request.group = (char *)cli->words[0];
    request.before_offset = options->before;
    request.force = options->force;
    if (options->all && !plan_trim(cli, options, &request.before_offset)) {
        return false;
    }
    const Flotilla__V1__TrimResponse *reply = cli_call(cli, &method, &request.base);
    if (reply != NULL && !output_as_json(cli, &reply->base)) {
        output_line(cli, reply->token, "the log now starts at offset %" PRIu64,
                    reply->oldest_offset);
    }
    return reply != NULL;
}

static const struct flag trim_flags[] = {
    {"before", FLAG_NUMBER, offsetof(struct trim_options, before), "OFFSET",
     .help = "Remove the records below this offset"},
    {"all", FLAG_SWITCH, offsetof(struct trim_options, all),
     .help = "Remove every record that the log holds now"},
    {"force", FLAG_SWITCH, offsetof(struct trim_options, force),
     .help = "Even records that the log's checkpoint does not stand for"},
    {"yes", FLAG_SWITCH, offsetof(struct trim_options, yes), NULL, "With --all, do not ask",
     .letter = 'y'},
    {0},
};

const struct command log_trim_command = {
    .name = "log trim",
    .arguments = "GROUP",
    .summary = "Remove a log's oldest records",
    .examples = "flotilla log trim events --before 100",
    .flags = trim_flags,
    .options_size = sizeof(struct trim_options),
    .run = run_trim,
};

static bool run_barrier(struct cli *cli, const void *options)
{
    (void)options;
    static const struct method method = {"/flotilla.v1.Log/Barrier",
                                         &flotilla__v1__barrier_response__descriptor,
                                         .effect = CALL_READS};
    Flotilla__V1__BarrierRequest request = FLOTILLA__V1__BARRIER_REQUEST__INIT;
    request.group = (char *)cli->words[0];
    const Flotilla__V1__BarrierResponse *reply = cli_call(cli, &method, &request.base);
    if (reply != NULL && !output_as_json(cli, &reply->base)) {
        puts(text_encode_token(slice_from_field(reply->token), &cli->arena));
    }
    return reply != NULL;
}

const struct command log_barrier_command = {
    .name = "log barrier",
    .arguments = "GROUP",
    .summary = "Print a token that covers every write so far",
    .details = "The group may be of any kind.",
    .examples = "flotilla log barrier events\n"
                "flotilla log read events --stale --after \"$(flotilla log barrier events)\"",
    .run = run_barrier,
};

static bool run_wait(struct cli *cli, const void *options)
{
    (void)options;
    static const struct method method = {"/flotilla.v1.Log/WaitApplied",
                                         &flotilla__v1__wait_applied_response__descriptor,
                                         .effect = CALL_READS};
    Flotilla__V1__WaitAppliedRequest request = FLOTILLA__V1__WAIT_APPLIED_REQUEST__INIT;
    if (!cli_parse_token(cli, cli->words[0], &request.token)) {
        return false;
    }
    const Flotilla__V1__WaitAppliedResponse *reply = cli_call(cli, &method, &request.base);
    if (reply != NULL && !output_as_json(cli, &reply->base)) {
        printf("applied, says %s\n", cli->client.endpoints.items[cli->client.current].address);
    }
    return reply != NULL;
}

const struct command log_wait_command = {
    .name = "log wait",
    .arguments = "TOKEN",
    .summary = "Wait until a node has applied a write",
    .details = "The token may come from any write. To wait for one node, name only its endpoint.",
    .examples = "flotilla log wait \"$token\" --endpoints 127.0.0.1:7420",
    .run = run_wait,
};
