/* Makes a backup writer's calls inside this loop, one at a time, and only while the client has
 * room. They skip the check of the cluster's rights, so the tenant's is made before each page is
 * sent. */
#include "groups/routing/etcd/snapshot.h"

#include "base/alloc.h"
#include "base/assert.h"
#include "groups/backup/writer.h"
#include "groups/routing/backup/backup_routes.h"
#include "groups/routing/etcd/permits.h"
#include "groups/routing/etcd/version.h"
#include "groups/routing/router_parts.h"

enum {
    PAGE_BYTES = 256 * KIB, /* The loop checks and hashes a page in one go. */
    PAGE_TIMEOUT_MS = 30 * 1000,
};

struct snapshot {
    struct etcd_stream base;
    struct router *router;
    struct etcd_visitor visitor;
    struct etcd_stream_owner *owner; /* NULL once the call is over. */
    struct backup_choice choice;
    struct backup_writer *writer; /* NULL before the request. */

    bool is_asking;
    struct backup_call question;
    struct route_call call;
    struct arena arena;
    unsigned miss_count;
};

static struct snapshot *get_snapshot(struct etcd_stream *stream)
{
    return CONTAINER_OF(stream, struct snapshot, base);
}

static void destroy(struct snapshot *snapshot)
{
    if (snapshot->writer != NULL) {
        backup_writer_destroy(snapshot->writer);
    }
    arena_free(&snapshot->arena);
    free((char *)snapshot->choice.name);
    free(snapshot);
}

static void end(struct snapshot *snapshot, const struct status *status)
{
    if (snapshot->owner != NULL) {
        snapshot->owner->finish(snapshot->owner, status);
    }
    destroy(snapshot);
}

/* A backup goes by name, and would go on with a namesake of the tenant. */
static bool check_visitor(const struct snapshot *snapshot, struct status *status)
{
    return etcd_find_shard(snapshot->router, snapshot->visitor.keyspace_id, status) != NULL &&
           etcd_permits_administration(snapshot->router, &snapshot->visitor, status);
}

static void take_answer(struct route_call *call, const struct status *status,
                        const ProtobufCMessage *response);

static void ask(struct snapshot *snapshot, uint64_t deadline_ms)
{
    enum backup_method method = snapshot->question.method;
    ASSERT(method == BACKUP_LIST_SOURCES || method == BACKUP_READ);
    arena_free(&snapshot->arena);
    snapshot->is_asking = true;
    snapshot->call = (struct route_call){
        .router = snapshot->router,
        .handler = method == BACKUP_READ ? route_backup_read : route_backup_list_sources,
        .request = snapshot->question.request,
        .arena = &snapshot->arena,
        .deadline_ms = deadline_ms,
        .finish = take_answer,
    };
    snapshot->call.handler(&snapshot->call);
}

static void go_on(struct snapshot *snapshot)
{
    if (!backup_writer_next_call(snapshot->writer, &snapshot->question)) {
        end(snapshot, &(struct status){0});
    } else if (snapshot->owner->has_room(snapshot->owner)) {
        struct platform *platform = snapshot->router->platform;
        snapshot->miss_count = 0;
        ask(snapshot, platform->now_ms(platform) + PAGE_TIMEOUT_MS);
    } else {
        arena_free(&snapshot->arena);
    }
}

static void ask_again(void *context, bool closed)
{
    struct snapshot *snapshot = context;
    if (closed || snapshot->owner == NULL) {
        end(snapshot, &(struct status){REASON_CLOSED, "the node is stopping"});
    } else {
        ask(snapshot, snapshot->call.deadline_ms);
    }
}

/* The file's size is not known before its end, so only the zero of the last response is exact. */
static void send_bytes(struct snapshot *snapshot, struct slice bytes)
{
    bool has_more = !backup_writer_get_outline(snapshot->writer)->is_complete;
    struct buffer packed = {0};
    while (bytes.size > 0) {
        Etcdserverpb__SnapshotResponse response = ETCDSERVERPB__SNAPSHOT_RESPONSE__INIT;
        response.blob = slice_to_field(slice_make(bytes.data, MIN(bytes.size, PAGE_BYTES)));
        bytes = slice_skip(bytes, response.blob.len);
        response.remaining_bytes = bytes.size + has_more;
        response.version = ETCD_CLUSTER_VERSION;
        buffer_clear(&packed);
        message_append(&response.base, &packed);
        snapshot->owner->send(snapshot->owner, buffer_slice(&packed));
    }
    buffer_free(&packed);
}

static bool take_page(struct snapshot *snapshot, const ProtobufCMessage *page,
                      struct status *status)
{
    struct buffer bytes = {0};
    bool is_taken = check_visitor(snapshot, status) &&
                    backup_writer_take(snapshot->writer, page, &bytes, status);
    if (is_taken) {
        send_bytes(snapshot, buffer_slice(&bytes));
    }
    buffer_free(&bytes);
    return is_taken;
}

static bool may_pass(enum reason reason)
{
    return reason == REASON_OVERLOADED || reason == REASON_NO_QUORUM ||
           reason == REASON_NOT_LEADER || reason == REASON_OUTCOME_UNKNOWN;
}

static void take_answer(struct route_call *call, const struct status *status,
                        const ProtobufCMessage *response)
{
    struct snapshot *snapshot = CONTAINER_OF(call, struct snapshot, call);
    struct status outcome = *status;
    if (snapshot->owner != NULL && may_pass(status->reason) &&
        route_pause(call, &snapshot->miss_count, ask_again, snapshot)) {
        return;
    }
    snapshot->is_asking = false;
    if (snapshot->owner != NULL && response != NULL && take_page(snapshot, response, &outcome)) {
        go_on(snapshot);
    } else {
        end(snapshot, &outcome);
    }
}

static struct etcd_stream *open_stream(struct router *router, struct etcd_visitor visitor,
                                       struct etcd_stream_owner *owner)
{
    struct snapshot *snapshot = ALLOC(struct snapshot);
    *snapshot = (struct snapshot){
        .base.type = &etcd_snapshot_stream, .router = router, .visitor = visitor, .owner = owner};
    return &snapshot->base;
}

static void push(struct etcd_stream *stream, const ProtobufCMessage *request)
{
    (void)request;
    struct snapshot *snapshot = get_snapshot(stream);
    struct status status;
    if (snapshot->writer != NULL) {
        return;
    }
    if (!check_visitor(snapshot, &status)) {
        end(snapshot, &status);
        return;
    }
    const struct directory_keyspace *keyspace =
        directory_get_keyspace(snapshot->router->directory, snapshot->visitor.keyspace_id);
    snapshot->choice.kind = FLOTILLA__V1__SOURCE_KIND__SOURCE_KIND_KEYSPACE;
    snapshot->choice.name = alloc_string(keyspace->name);
    snapshot->writer =
        backup_writer_create(&(struct backup_writer_options){&snapshot->choice, 1, PAGE_BYTES});
    go_on(snapshot);
}

static void resume(struct etcd_stream *stream)
{
    struct snapshot *snapshot = get_snapshot(stream);
    if (snapshot->writer != NULL && !snapshot->is_asking) {
        go_on(snapshot);
    }
}

static void abandon(struct etcd_stream *stream)
{
    struct snapshot *snapshot = get_snapshot(stream);
    snapshot->owner = NULL;
    if (!snapshot->is_asking) {
        destroy(snapshot);
    }
}

const struct etcd_stream_type etcd_snapshot_stream = {
    .open = open_stream, .push = push, .resume = resume, .abandon = abandon};
