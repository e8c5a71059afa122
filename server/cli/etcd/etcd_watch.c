/* The loop runs only while the inbox is empty, so flow control holds etcd back. */
#include "server/cli/etcd/etcd_watch.h"

#include <inttypes.h>

#include "base/reader.h"
#include "server/cli/etcd/etcd_reads.h"

static const char *get_address(const struct etcd_watch *watch)
{
    return watch->client.endpoints.items[watch->client.current].address;
}

static void wake(struct etcd_watch *watch)
{
    watch->has_news = true;
    uv_stop(&watch->client.loop);
}

static void take_message(void *context, void *message, struct slice bytes)
{
    (void)message;
    struct etcd_watch *watch = context;
    buffer_append_sized(&watch->inbox, bytes);
    wake(watch);
}

static void take_end(void *context, const struct rpc_result *result)
{
    static const struct rpc_status ended = {RPC_UNAVAILABLE, "", "the watch has ended"};
    struct etcd_watch *watch = context;
    etcd_client_explain(&watch->ending, get_address(watch),
                        result->status.code == RPC_OK ? &ended : &result->status);
    watch->stream = NULL;
    wake(watch);
}

bool etcd_watch_open(struct etcd_watch *watch, struct etcd_client *etcd, uint64_t start_revision)
{
    static const struct rpc_stream_events events = {.on_message = take_message, .on_end = take_end};
    struct client *client = &watch->client;
    watch->etcd = etcd;
    if (!client_open(client, &etcd->target, etcd->client.timeout_ms, true, &etcd->cli->failure)) {
        return false;
    }
    client->current = etcd->client.current;
    struct rpc_metadata metadata[ETCD_MAX_METADATA];
    struct rpc_call_options options = {.path = "/etcdserverpb.Watch/Watch",
                                       .metadata = metadata,
                                       .metadata_count = etcd_client_get_metadata(etcd, metadata)};
    watch->stream = rpc_channel_open_stream(client->endpoints.items[client->current].channel,
                                            &options, &events, watch);

    Etcdserverpb__WatchCreateRequest create = ETCDSERVERPB__WATCH_CREATE_REQUEST__INIT;
    etcd_encode_span((struct key_span){0}, &create.key, &create.range_end);
    create.start_revision = (int64_t)start_revision;
    create.fragment = true; /* Or one reply could hold a thousand revisions of any size. */
    Etcdserverpb__WatchRequest request = ETCDSERVERPB__WATCH_REQUEST__INIT;
    request.request_union_case = ETCDSERVERPB__WATCH_REQUEST__REQUEST_UNION_CREATE_REQUEST;
    request.create_request = &create;
    rpc_stream_send(watch->stream, &request.base);
    return true;
}

void etcd_watch_close(struct etcd_watch *watch)
{
    if (watch->stream != NULL) {
        rpc_stream_cancel(watch->stream);
    }
    while (watch->stream != NULL) {
        uv_run(&watch->client.loop, UV_RUN_ONCE);
    }
    client_close(&watch->client);
    buffer_free(&watch->inbox);
    arena_free(&watch->arena);
    memset(watch, 0, sizeof *watch);
}

static bool check_reply(struct etcd_watch *watch, const Etcdserverpb__WatchResponse *reply)
{
    struct cli *cli = watch->etcd->cli;
    if (!cli_require(cli, reply) || !etcd_client_check_header(watch->etcd, reply->header)) {
        return false;
    }
    if (reply->compact_revision != 0) {
        return failure_set(&cli->failure, "COMPACTED",
                           "etcd has compacted the revisions below %" PRId64,
                           reply->compact_revision);
    }
    if (reply->canceled) {
        bool is_denied = strstr(reply->cancel_reason, "permission denied") != NULL;
        return failure_set(&cli->failure, is_denied ? "PERMISSION_DENIED" : "INTERRUPTED",
                           "etcd at %s has ended the watch of all its keys: %s", get_address(watch),
                           reply->cancel_reason);
    }
    for (size_t i = 0; i < reply->n_events; i++) {
        if (!cli_require(cli, reply->events[i]->kv)) {
            return false;
        }
    }
    return true;
}

bool etcd_watch_take(struct etcd_watch *watch, uint64_t wait_ms,
                     const Etcdserverpb__WatchResponse **reply)
{
    *reply = NULL;
    if (watch->taken_bytes == watch->inbox.size && watch->stream != NULL) {
        buffer_clear(&watch->inbox);
        watch->taken_bytes = 0;
        watch->has_news = false;
        uv_run(&watch->client.loop, UV_RUN_NOWAIT);
        if (wait_ms > 0) {
            endpoints_wait(&watch->client.endpoints, wait_ms, &watch->has_news);
        }
    }
    if (watch->taken_bytes == watch->inbox.size) {
        if (watch->stream == NULL) {
            watch->etcd->cli->failure = watch->ending;
        }
        return watch->stream != NULL;
    }
    struct reader reader = reader_make(slice_skip(buffer_slice(&watch->inbox), watch->taken_bytes));
    struct slice bytes = reader_take_sized(&reader);
    watch->taken_bytes = watch->inbox.size - reader.rest.size;
    arena_reset(&watch->arena);
    *reply = message_unpack(&etcdserverpb__watch_response__descriptor, bytes, &watch->arena);
    return check_reply(watch, *reply);
}
