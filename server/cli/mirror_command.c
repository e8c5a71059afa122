/* `mirror`: runs a copier between two clusters, or promotes what it has made. Calls block, and the
 * feed is read only between them, so a slow mirror simply holds the stream back. */
#include <inttypes.h>

#include "base/quantity.h"
#include "server/cli/commands.h"
#include "server/cli/feed_client.h"
#include "server/cli/mirror_sides.h"
#include "server/cli/output.h"
#include "server/json/message_json.h"
#include "server/runtime/system.h"
#include "server/text/text.h"

enum { MAX_UNREAD_MS = 100 }; /* Of calling, before the feed has a turn. */

struct mirror_options {
    struct side_options from;
    struct side_options to;
    const char *keyspace;
    const char *group;
    const char *group_prefix;
    const char *mirror_name;
    uint64_t report_interval_ms;
    bool once;
    bool promote;
    bool force;
    bool keep_revision;
};

struct mirroring {
    struct cli *cli;
    const struct mirror_options *options;
    struct side stream_side; /* Its own, because any call on it would also read the feed. */
    struct side from;
    struct side to;
    struct copier *copier;
    struct feed_client feed;
    struct status stopped; /* Why it last left a mirror alone. */
};

/* ---- Copying ---- */

static uint64_t get_now_ms(void *context)
{
    (void)context;
    return system_now_ms();
}

static uint64_t get_wall_ms(void *context)
{
    (void)context;
    return system_wall_ms();
}

static void tell(void *context, enum copier_news news, const char *name,
                 const struct status *status)
{
    static const char *const sequels[] = {[COPIER_RETRIES] = "; trying again",
                                          [COPIER_RECOPIES] = "; copying the contents again",
                                          [COPIER_FINISHES] = "it is sealed, and so is its mirror",
                                          [COPIER_STOPS] = "; leaving it alone"};
    struct mirroring *run = context;
    if (news == COPIER_STOPS) {
        run->stopped = *status;
    }
    if (news != COPIER_STOPS || run->options->group_prefix != NULL) {
        struct arena arena = {0};
        output_note("%s: %s%s", text_escape(slice_from_text(name), &arena),
                    text_escape(slice_from_text(status->message), &arena), sequels[news]);
        arena_free(&arena);
    }
}

/* Fails only if the server has no such method, which is no reason that the copier knows. */
static bool make_call(struct mirroring *run, const struct copier_call *call)
{
    bool is_of_original = call->method < COPIER_OPEN_MIRROR;
    struct arena arena = {0};
    struct failure failure = {0};
    const void *response =
        client_call(is_of_original ? &run->from.client : &run->to.client,
                    side_get_method(call->method), call->request, &arena, &failure);
    struct status status = {0};
    if (response == NULL) {
        enum reason reason = reason_find(failure.reason);
        status_fail(&status, reason != REASON_OK ? reason : REASON_OUTCOME_UNKNOWN, "%s",
                    failure.message);
    }
    bool gives_up = failure_has_reason(&failure, "UNIMPLEMENTED") ||
                    (run->options->once && failure.exit_code == CLI_UNAVAILABLE);
    if (gives_up) {
        run->cli->failure = failure;
    } else {
        copier_finish_call(run->copier, &status, response);
    }
    arena_free(&arena);
    return !gives_up;
}

static bool print_report(struct cli *cli, struct copier_report report)
{
    uint64_t now_ms = system_wall_ms();
    uint64_t lag_ms = now_ms - MIN(now_ms, report.time_ms);
    struct slice slowest = slice_from_text(report.slowest != NULL ? report.slowest : "");
    if (output_is_json(cli)) {
        output_json(json_pack(
            "{sosososo}", "mirrors", message_json_build_unsigned(report.mirror_count), "rows",
            message_json_build_unsigned(report.row_count), "lag_ms",
            report.time_ms != 0 ? message_json_build_unsigned(lag_ms) : json_null(), "slowest",
            report.slowest != NULL ? message_json_build_bytes(slowest) : json_null()));
        return output_flush(cli);
    }
    printf("%zu mirror%s, %" PRIu64 " row%s copied", report.mirror_count,
           output_plural(report.mirror_count), report.row_count, output_plural(report.row_count));
    if (report.slowest != NULL) {
        printf(", %s%s (", report.time_ms != 0 ? "lag " : "loading",
               report.time_ms != 0 ? quantity_format_duration(lag_ms).text : "");
        output_escaped(slowest);
        putchar(')');
    }
    putchar('\n');
    return output_flush(cli);
}

static bool fail_unless_ok(struct cli *cli, const struct status *status)
{
    return status_is_ok(status) ||
           failure_set(&cli->failure, reason_get_name(status->reason), "%s", status->message);
}

static bool keep_copying(struct mirroring *run)
{
    struct cli *cli = run->cli;
    uint64_t report_ms = system_now_ms() + run->options->report_interval_ms;
    uint64_t read_ms = 0;
    for (;;) {
        struct copier_call call;
        uint64_t due_ms = 0;
        bool calls = copier_next_call(run->copier, &call, &due_ms);
        if (calls && !make_call(run, &call)) {
            return false;
        }
        const struct status *ending = copier_get_ending(run->copier);
        if (ending != NULL || (run->options->once && copier_is_current(run->copier))) {
            return fail_unless_ok(cli, ending != NULL ? ending : &run->stopped) &&
                   print_report(cli, copier_report(run->copier));
        }
        uint64_t now_ms = system_now_ms();
        if (now_ms >= report_ms) {
            report_ms = now_ms + run->options->report_interval_ms;
            if (!print_report(cli, copier_report(run->copier))) {
                return false;
            }
        }
        if (!calls || (now_ms - read_ms >= MAX_UNREAD_MS && copier_has_room(run->copier))) {
            due_ms = calls ? now_ms : MAX(now_ms, MIN(due_ms, report_ms));
            if (!feed_client_poll(&run->feed, due_ms - now_ms, &cli->failure)) {
                return false;
            }
            read_ms = system_now_ms();
        }
    }
}

static bool copy(struct mirroring *run, struct copier_options wanted)
{
    const struct mirror_options *options = run->options;
    if (!side_open(run->cli, &run->from, "--from", &options->from) ||
        !side_open_again(run->cli, &run->stream_side, &run->from)) {
        return false;
    }
    wanted.mirror_name = options->mirror_name != NULL ? options->mirror_name : wanted.name;
    wanted.id = (uint32_t)(system_draw_u64() % UINT32_MAX) + 1;
    wanted.surveys_are_current = options->once;
    wanted.context = run;
    wanted.now_ms = get_now_ms;
    wanted.wall_ms = get_wall_ms;
    wanted.tell = tell;
    run->copier = copier_create(&wanted);
    run->feed = (struct feed_client){.client = &run->stream_side.client,
                                     .subscriber = copier_get_subscriber(run->copier),
                                     .never_gives_up = !options->once};
    bool ok = keep_copying(run);
    feed_client_close(&run->feed);
    copier_destroy(run->copier);
    return ok;
}

/* ---- Promoting ---- */

static bool promote_one(struct mirroring *run, Flotilla__V1__SourceKind kind, const char *name)
{
    static const struct method method = {"/flotilla.v1.Mirror/PromoteMirror",
                                         &flotilla__v1__promote_mirror_response__descriptor,
                                         .effect = CALL_WRITES_REPEATABLY};
    struct cli *cli = run->cli;
    Flotilla__V1__PromoteMirrorRequest request = FLOTILLA__V1__PROMOTE_MIRROR_REQUEST__INIT;
    request.kind = kind;
    request.name = (char *)name;
    request.force = run->options->force;
    request.keep_revision = run->options->keep_revision;
    const Flotilla__V1__PromoteMirrorResponse *response =
        client_call(&run->to.client, &method, &request.base, &cli->arena, &cli->failure);
    const char *shown = text_escape(slice_from_text(name), &cli->arena);
    if (response == NULL) {
        return failure_append(&cli->failure, " (at %s)", shown);
    }
    bool changed = response->changed || run->to.client.was_in_doubt;
    if (output_is_json(cli)) {
        output_json(json_pack("{sssb}", "name", shown, "changed", changed));
    } else {
        printf(changed ? "promoted %s\n" : "%s is no mirror, or was promoted before\n", shown);
    }
    return true;
}

static bool promote(struct mirroring *run, struct copier_options wanted)
{
    if (!wanted.is_prefix) {
        return promote_one(run, wanted.kind, wanted.name);
    }
    struct cli *cli = run->cli;
    Flotilla__V1__ListSourcesRequest request = FLOTILLA__V1__LIST_SOURCES_REQUEST__INIT;
    request.kind = wanted.kind;
    request.name = (char *)wanted.name;
    request.is_prefix = request.current = true;
    const Flotilla__V1__ListSourcesResponse *page = NULL;
    do {
        page = client_call(&run->to.client, side_get_method(COPIER_LIST_SOURCES), &request.base,
                           &cli->arena, &cli->failure);
        for (size_t i = 0; page != NULL && i < page->n_sources; i++) {
            const Flotilla__V1__ListedSource *listed = page->sources[i];
            if (!cli_require(cli, listed->source) ||
                (listed->source->mirror && !promote_one(run, wanted.kind, listed->name))) {
                return false;
            }
            request.after_name = listed->name;
        }
    } while (page != NULL && page->more);
    return page != NULL &&
           (request.after_name[0] != '\0' ||
            failure_set(&cli->failure, "NOT_FOUND", "no group's name starts with that prefix"));
}

/* ---- The command ---- */

static bool check_flags(struct cli *cli, const struct mirror_options *options)
{
    if ((options->keyspace != NULL) + (options->group != NULL) + (options->group_prefix != NULL) !=
        1) {
        return CLI_FAIL_USAGE(cli, "give one of --keyspace, --group and --group-prefix");
    }
    if (cli_was_given(cli, "endpoints")) {
        return CLI_FAIL_USAGE(cli, "name the clusters with --from and --to, not --endpoints");
    }
    if (options->promote &&
        (options->from.endpoints != NULL || options->mirror_name != NULL || options->once)) {
        return CLI_FAIL_USAGE(cli, "--promote takes the mirror's own name and --to, and none of "
                                   "--from, --as and --once");
    }
    return options->promote || !(options->force || options->keep_revision) ||
           CLI_FAIL_USAGE(cli, "--%s is only for --promote",
                          options->force ? "force" : "keep-revision");
}

static bool run_mirror(struct cli *cli, const void *given)
{
    const struct mirror_options *options = given;
    struct copier_options wanted = {.kind = FLOTILLA__V1__SOURCE_KIND__SOURCE_KIND_LOG,
                                    .is_prefix = options->group_prefix != NULL};
    wanted.name = wanted.is_prefix ? options->group_prefix : options->group;
    if (options->keyspace != NULL) {
        wanted.kind = FLOTILLA__V1__SOURCE_KIND__SOURCE_KIND_KEYSPACE;
        wanted.name = options->keyspace;
    }
    struct mirroring *run = ARENA_NEW(&cli->arena, struct mirroring);
    run->cli = cli;
    run->options = options;
    bool ok = check_flags(cli, options) && side_open(cli, &run->to, "--to", &options->to) &&
              (options->promote ? promote : copy)(run, wanted);
    side_close(&run->stream_side);
    side_close(&run->from);
    side_close(&run->to);
    return ok;
}

#define OPTION(field) offsetof(struct mirror_options, field)

static const struct flag mirror_flags[] = {
    {"keyspace", FLAG_TEXT, OPTION(keyspace), "NAME", "This keyspace", .letter = 'k'},
    {"group", FLAG_TEXT, OPTION(group), "NAME", .help = "This log group"},
    {"group-prefix", FLAG_TEXT, OPTION(group_prefix), "PREFIX",
     .help = "The log groups whose names start with this, future ones too"},
    {"as", FLAG_TEXT, OPTION(mirror_name), "NAME",
     .help = "The mirror's name or prefix, if not the original's"},
    SIDE_FLAGS(struct mirror_options, from, "FROM_", "the original's"),
    SIDE_FLAGS(struct mirror_options, to, "TO_", "the mirror's"),
    {"report-interval", FLAG_DURATION, OPTION(report_interval_ms), "DURATION",
     "How often to print the lag", "5s", .min = 10},
    {"once", FLAG_SWITCH, OPTION(once), .help = "Stop on having caught up"},
    {"promote", FLAG_SWITCH, OPTION(promote),
     .help = "Make the mirror take writes, and no more copies"},
    {"force", FLAG_SWITCH, OPTION(force), .help = "Promote it even if it is still loading"},
    {"keep-revision", FLAG_SWITCH, OPTION(keep_revision),
     .help = "Promote an etcd keyspace without a leap: it has all of its original's writes"},
    {0},
};

const struct command mirror_command = {
    .name = "mirror",
    .ignores_endpoints = true,
    .arguments = "",
    .summary = "Keep a read-only copy in another cluster, or promote one",
    .details = "It makes the mirror, copies the contents, and then follows every change. The\n"
               "mirror stores how far it has come, so the same command goes on from there, on any\n"
               "machine, and shuts out the one before it. It waits for a cluster that is down,\n"
               "except with --once.",
    .examples = "flotilla mirror --from east:7400 --to west:7400 --keyspace users\n"
                "flotilla mirror --from east:7400 --to west:7400 --group-prefix orders-\n"
                "flotilla mirror --to west:7400 --keyspace users --promote",
    .flags = mirror_flags,
    .options_size = sizeof(struct mirror_options),
    .run = run_mirror,
};
