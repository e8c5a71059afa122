/* `group watch`: one stream at a time. When its node goes, the next node's takes over, and what
 * that repeats or has yet to learn is left out. */
#include <inttypes.h>

#include "server/cli/admin.h"
#include "server/cli/commands.h"
#include "server/cli/output.h"
#include "server/json/message_json.h"
#include "server/runtime/system.h"

enum { REOPEN_PAUSE_MS = 100 };

struct watched_group {
    const char *name;
    uint64_t id; /* Zero until it has been shown. */
    uint64_t term;
    char *leader;
    bool is_deleted;
};

struct watch {
    struct cli *cli;
    struct watched_group *groups; /* One for each of cli->words. */
    size_t deleted_count;
    struct rpc_stream *stream; /* NULL once it has ended. */
    bool has_heard;            /* On this stream. */
    struct failure ending;
};

static void print_leadership(const struct cli *cli, const Flotilla__V1__Leadership *news)
{
    if (output_as_json(cli, &news->base)) {
        return;
    }
    output_escaped(slice_from_text(news->group));
    if (news->deleted) {
        puts("\tdeleted");
        return;
    }
    printf("\t%" PRIu64 "\t", news->term);
    output_escaped(slice_from_text(news->leader[0] != '\0' ? news->leader : "-"));
    putchar('\n');
}

static void take_leadership(const struct cli *cli, struct watched_group *group,
                            Flotilla__V1__Leadership news)
{
    bool is_first = group->id == 0;
    if (!is_first && news.group_id != group->id) {
        /* The group was deleted between two streams, and another has its name. */
        news.group_id = group->id;
        news.leader = news.leader_client_address = "";
        news.deleted = true;
    }
    if (news.leader[0] == '\0') {
        news.term = MAX(news.term, group->term);
    }
    if (is_first || news.deleted || news.term > group->term ||
        (news.term == group->term && strcmp(news.leader, group->leader) != 0)) {
        free(group->leader);
        *group = (struct watched_group){group->name, news.group_id, news.term,
                                        alloc_string(news.leader), news.deleted};
        print_leadership(cli, &news);
    }
}

static struct watched_group *find_group(const struct watch *watch, const char *name)
{
    for (size_t i = 0; i < watch->cli->word_count; i++) {
        if (!watch->groups[i].is_deleted && strcmp(watch->groups[i].name, name) == 0) {
            return &watch->groups[i];
        }
    }
    return NULL;
}

static void take_response(void *context, void *message, struct slice bytes)
{
    (void)bytes;
    struct watch *watch = context;
    const Flotilla__V1__WatchLeadershipResponse *response = message;
    watch->has_heard = true;
    for (size_t i = 0; i < response->n_groups; i++) {
        struct watched_group *group = find_group(watch, response->groups[i]->group);
        if (group != NULL) {
            take_leadership(watch->cli, group, *response->groups[i]);
            watch->deleted_count += group->is_deleted;
        }
    }
    if (!output_flush(watch->cli) || watch->deleted_count == watch->cli->word_count) {
        rpc_stream_cancel(watch->stream);
    }
}

static void take_end(void *context, const struct rpc_result *result)
{
    struct watch *watch = context;
    const struct rpc_status *status = &result->status;
    const char *own_reason = status->code == RPC_UNIMPLEMENTED ? "UNIMPLEMENTED" : "UNREACHABLE";
    failure_set(&watch->ending, status->reason[0] != '\0' ? status->reason : own_reason, "%s",
                status->message);
    watch->stream = NULL;
    uv_stop(&watch->cli->client.loop);
}

static void follow_one_node(struct watch *watch)
{
    static const struct rpc_stream_events events = {.on_message = take_response,
                                                    .on_end = take_end};
    static const struct rpc_call_options options = {
        .path = "/flotilla.v1.Admin/WatchLeadership",
        .reply_type = &flotilla__v1__watch_leadership_response__descriptor};
    struct client *client = &watch->cli->client;
    watch->has_heard = false;
    if (!endpoints_find_live(&client->endpoints, client->timeout_ms, &client->current,
                             &watch->ending)) {
        return;
    }
    Flotilla__V1__WatchLeadershipRequest request = FLOTILLA__V1__WATCH_LEADERSHIP_REQUEST__INIT;
    request.groups = alloc_zeroed(watch->cli->word_count, sizeof(char *));
    for (size_t i = 0; i < watch->cli->word_count; i++) {
        if (!watch->groups[i].is_deleted) {
            request.groups[request.n_groups++] = (char *)watch->groups[i].name;
        }
    }
    watch->stream = rpc_channel_open_stream(client->endpoints.items[client->current].channel,
                                            &options, &events, watch);
    rpc_stream_send(watch->stream, &request.base);
    rpc_stream_close_send(watch->stream);
    free((void *)request.groups);
    while (watch->stream != NULL) {
        uv_run(&client->loop, UV_RUN_ONCE);
    }
}

static bool run_watch(struct cli *cli, const void *options)
{
    (void)options;
    struct watch watch = {
        .cli = cli, .groups = ARENA_ARRAY(&cli->arena, struct watched_group, cli->word_count)};
    for (size_t i = 0; i < cli->word_count; i++) {
        watch.groups[i].name = cli->words[i];
    }
    uint64_t heard_ms = system_now_ms();
    for (follow_one_node(&watch); cli->failure.exit_code == CLI_OK; follow_one_node(&watch)) {
        heard_ms = watch.has_heard ? system_now_ms() : heard_ms;
        if (watch.deleted_count == cli->word_count) {
            failure_set(&cli->failure, "NOT_FOUND", "every group that was watched is deleted");
            break;
        }
        if (watch.ending.exit_code != CLI_UNAVAILABLE ||
            system_now_ms() >= heard_ms + cli->client.timeout_ms) {
            cli->failure = watch.ending;
            break;
        }
        client_move_on(&cli->client);
        endpoints_wait(&cli->client.endpoints, REOPEN_PAUSE_MS, NULL);
    }
    for (size_t i = 0; i < cli->word_count; i++) {
        free(watch.groups[i].leader);
    }
    return false;
}

const struct command group_watch_command = {
    .name = "group watch",
    .arguments = "NAME [NAME...]",
    .summary = "Print each change of leader, until interrupted",
    .details = "A line has the group, the term and the leader, or - while there is none. If its\n"
               "node goes, the watch moves to another endpoint. It fails once none has answered\n"
               "for --timeout, or all its groups are deleted.",
    .examples = "flotilla group watch events catalog",
    .run = run_watch,
};
