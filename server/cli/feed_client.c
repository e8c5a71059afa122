/* One stream at a time. Responses are taken as they arrive, so a slow owner simply does not read.
 */
#include "server/cli/feed_client.h"

#include "base/quantity.h"
#include "server/cli/output.h"
#include "server/runtime/system.h"
#include "server/text/text.h"

enum {
    DEFAULT_INTERVAL_MS = 1000,
    CHECK_INTERVAL_MS = 200,
    /* These three double with each setback in a row. */
    REOPEN_PAUSE_MS = 50,
    STALL_PATIENCE_MS = 1000,
    SILENCE_GRACE_MS = 2000, /* After two intervals. */
    MAX_DOUBLINGS = 5,
};

static uint64_t stretch(const struct feed_client *feed, uint64_t duration_ms)
{
    return duration_ms << MIN(feed->setback_count, (unsigned)MAX_DOUBLINGS);
}

static const char *get_address(const struct feed_client *feed)
{
    return feed->client->endpoints.items[feed->client->current].address;
}

static bool is_ending(const struct feed_client *feed)
{
    return feed->ending.exit_code != CLI_OK;
}

static void take_response(void *context, void *message, struct slice bytes)
{
    (void)message;
    struct feed_client *feed = context;
    struct feed_fault fault;
    if (is_ending(feed)) {
        return;
    }
    if (feed_subscriber_take(feed->subscriber, bytes, &fault)) {
        feed->has_heard = true;
        feed->troubled_since_ms = 0;
    } else {
        failure_set(&feed->ending, fault.kind == FEED_FAULT_TOO_LARGE ? "TOO_LARGE" : "INTERRUPTED",
                    "%s", fault.message);
    }
    feed->heard_ms = system_now_ms();
    feed->has_news = true;
    uv_stop(&feed->client->loop);
}

static void take_end(void *context, const struct rpc_result *result)
{
    struct feed_client *feed = context;
    const struct rpc_status *status = &result->status;
    const char *own_reason = status->code == RPC_UNIMPLEMENTED ? "UNIMPLEMENTED" : "UNREACHABLE";
    if (!is_ending(feed)) {
        failure_set(&feed->ending, status->reason[0] != '\0' ? status->reason : own_reason, "%s",
                    status->code == RPC_OK ? "the stream ended" : status->message);
    }
    feed->stream = NULL;
    feed->has_news = true;
    uv_stop(&feed->client->loop);
}

static void open_stream(struct feed_client *feed)
{
    static const struct rpc_stream_events events = {.on_message = take_response,
                                                    .on_end = take_end};
    static const struct rpc_call_options options = {.path = "/flotilla.v1.Feed/Subscribe"};
    struct client *client = feed->client;
    feed->has_heard = false;
    feed->stalled_since_ms = 0;
    if (endpoints_find_live(&client->endpoints, client->timeout_ms, &client->current,
                            &feed->ending)) {
        feed_subscriber_restart(feed->subscriber);
        feed->heard_ms = system_now_ms();
        feed->stream = rpc_channel_open_stream(client->endpoints.items[client->current].channel,
                                               &options, &events, feed);
    }
}

static void send_requests(struct feed_client *feed)
{
    struct arena arena = {0};
    const Flotilla__V1__SubscribeRequest *request = NULL;
    while (rpc_stream_is_writable(feed->stream) &&
           (request = feed_subscriber_build_request(feed->subscriber, &arena)) != NULL) {
        rpc_stream_send(feed->stream, &request->base);
        arena_reset(&arena);
    }
    arena_free(&arena);
}

/* Only right after the loop has run, so that our own delays do not count as the node's silence. */
static void judge_stream(struct feed_client *feed)
{
    struct feed_counts counts = feed_subscriber_count(feed->subscriber);
    uint64_t now_ms = system_now_ms();
    if (counts.selections == 0) {
        feed->heard_ms = now_ms;
    }
    if (counts.stalled == 0) {
        feed->stalled_since_ms = 0;
    } else if (feed->stalled_since_ms == 0) {
        feed->stalled_since_ms = now_ms;
        output_note("%s is out of touch with a group's leader, so changes may come late",
                    get_address(feed));
    }
    if (feed->has_heard && counts.stalled == 0 && counts.behind == 0) {
        feed->setback_count = 0;
    }

    uint64_t interval_ms = feed->interval_ms != 0 ? feed->interval_ms : DEFAULT_INTERVAL_MS;
    uint64_t silence_ms = 2 * interval_ms + stretch(feed, SILENCE_GRACE_MS);
    if (now_ms - feed->heard_ms > silence_ms) {
        failure_set(&feed->ending, "TIMEOUT", "the node has sent nothing for %s",
                    quantity_format_duration(silence_ms).text);
    } else if (counts.stalled > 0 && feed->client->endpoints.count > 1 &&
               now_ms - feed->stalled_since_ms >= stretch(feed, STALL_PATIENCE_MS)) {
        failure_set(&feed->ending, "INTERRUPTED", "the node is still out of touch");
    }
}

void feed_client_close(struct feed_client *feed)
{
    feed_subscriber_halt(feed->subscriber);
    if (feed->stream != NULL) {
        rpc_stream_cancel(feed->stream);
    }
    while (feed->stream != NULL) {
        uv_run(&feed->client->loop, UV_RUN_ONCE);
    }
    feed->ending = (struct failure){0};
}

static bool recover(struct feed_client *feed, struct failure *failure)
{
    struct client *client = feed->client;
    struct failure ending = feed->ending;
    feed_client_close(feed);
    uint64_t now_ms = system_now_ms();
    bool is_first = feed->troubled_since_ms == 0;
    if (is_first) {
        feed->troubled_since_ms = now_ms;
    }
    bool may_pass = ending.exit_code == CLI_UNAVAILABLE || ending.exit_code == CLI_OUTCOME_UNKNOWN;
    if (!may_pass ||
        (!feed->never_gives_up && now_ms - feed->troubled_since_ms >= client->timeout_ms)) {
        *failure = ending;
        return false;
    }
    if (is_first) {
        struct arena arena = {0};
        output_note("%s: %s; resuming from the cursor", get_address(feed),
                    text_escape(slice_from_text(ending.message), &arena));
        arena_free(&arena);
    }
    client_move_on(client);
    feed->reopen_ms = now_ms + stretch(feed, REOPEN_PAUSE_MS);
    feed->setback_count++;
    return true;
}

bool feed_client_poll(struct feed_client *feed, uint64_t max_wait_ms, struct failure *failure)
{
    struct endpoints *endpoints = &feed->client->endpoints;
    uint64_t wait_ms = MIN(max_wait_ms, (uint64_t)CHECK_INTERVAL_MS);
    if (feed->stream == NULL && !is_ending(feed)) {
        uint64_t now_ms = system_now_ms();
        if (now_ms < feed->reopen_ms) {
            endpoints_wait(endpoints, MIN(wait_ms, feed->reopen_ms - now_ms), NULL);
            return true;
        }
        open_stream(feed);
    }
    if (!is_ending(feed)) {
        send_requests(feed);
        feed->has_news = false;
        endpoints_wait(endpoints, wait_ms, &feed->has_news);
    }
    if (!is_ending(feed)) {
        judge_stream(feed);
    }
    return !is_ending(feed) || recover(feed, failure);
}
