/* Finds names for a call, refreshes the catalog when that fails, and finishes the call. */
#include "groups/routing/route_call.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/assert.h"
#include "groups/machines/catalog/catalog.h"
#include "groups/routing/router_parts.h"

/* One refresh mends a route, unless the catalog changes again meanwhile. */
enum { MAX_STALE_ROUTES = 8 };

void route_succeed(struct route_call *call, const ProtobufCMessage *response)
{
    static const struct status success = {0};
    call->finish(call, &success, response);
}

void route_fail(struct route_call *call, const struct status *status)
{
    ASSERT(!status_is_ok(status));
    call->finish(call, status, NULL);
}

void route_refuse(struct route_call *call, enum reason reason, const char *format, ...)
{
    struct status status = {.reason = reason};
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(status.message, sizeof(status.message), format, arguments);
    va_end(arguments);
    route_fail(call, &status);
}

Flotilla__V1__Error *route_make_error(struct route_call *call, const struct status *status)
{
    Flotilla__V1__Error *error = message_create(&flotilla__v1__error__descriptor, call->arena);
    error->code = reason_get_grpc_code(status->reason);
    error->reason = arena_string(call->arena, reason_get_name(status->reason));
    error->message = arena_string(call->arena, status->message);
    return error;
}

const struct directory *route_get_directory(const struct route_call *call)
{
    return call->router->directory;
}

uint64_t route_limit_wait(const struct route_call *call, uint64_t max_ms)
{
    struct platform *platform = call->router->platform;
    uint64_t now_ms = platform->now_ms(platform);
    uint64_t left_ms = call->deadline_ms > now_ms ? call->deadline_ms - now_ms : 0;
    return now_ms + MIN(max_ms, left_ms / 2);
}

void route_submit(struct route_call *call, struct host_request request)
{
    if (request.deadline_ms == 0 || request.deadline_ms > call->deadline_ms) {
        request.deadline_ms = call->deadline_ms;
    }
    host_submit(call->router->host, &request);
}

static void take_refresh_reply(void *context, const struct host_reply *reply)
{
    struct route_call *call = context;
    if (reply->status->reason == REASON_NO_QUORUM) {
        route_refuse(call, REASON_NO_QUORUM,
                     "this call needs the catalog, which has no quorum in reach; check the name, "
                     "and try again or another node");
    } else if (!status_is_ok(reply->status)) {
        route_fail(call, reply->status);
    } else {
        call->catalog_refreshed = true;
        call->catalog_stale = false;
        call->handler(call);
    }
}

/* This node's replica answers only after it has told every loop what it has applied. */
static void refresh_catalog(struct route_call *call)
{
    route_submit(call, (struct host_request){.kind = HOST_READ,
                                             .group_id = CATALOG_GROUP_ID,
                                             .node_id = call->router->node_id,
                                             .on_reply = take_refresh_reply,
                                             .context = call});
}

bool route_require_current_catalog(struct route_call *call)
{
    if (call->catalog_refreshed) {
        return true;
    }
    refresh_catalog(call);
    return false;
}

const struct directory_keyspace *route_find_keyspace(struct route_call *call, const char *name)
{
    const struct directory *directory = call->router->directory;
    const struct directory_keyspace *keyspace =
        name[0] == '\0' ? directory_get_keyspace(directory, CATALOG_DEFAULT_KEYSPACE_ID)
                        : directory_find_keyspace(directory, name);
    if (keyspace != NULL) {
        return keyspace;
    }
    struct status status;
    if (name[0] != '\0' && !catalog_check_name("keyspace", name, &status)) {
        route_fail(call, &status);
    } else if (route_require_current_catalog(call)) {
        route_refuse(call, REASON_NOT_FOUND, "there is no keyspace '%s'; create it first", name);
    }
    return NULL;
}

const struct directory_group *route_find_group(struct route_call *call, const char *name)
{
    const struct directory_group *group = directory_find_group(call->router->directory, name);
    if (group != NULL) {
        return group;
    }
    struct status status;
    if (!catalog_check_group_name(name, &status)) {
        route_fail(call, &status);
    } else if (route_require_current_catalog(call)) {
        route_refuse(call, REASON_NOT_FOUND, "there is no group '%s'; create it first", name);
    }
    return NULL;
}

const struct directory_group *route_get_group(struct route_call *call, uint64_t id)
{
    const struct directory_group *group = directory_get_group(call->router->directory, id);
    if (group == NULL && route_require_current_catalog(call)) {
        route_refuse(call, REASON_NOT_FOUND,
                     "there is no group with id %" PRIu64 "; it may have been deleted", id);
    }
    return group;
}

bool route_end_on_failure(struct route_call *call, const struct host_reply *reply)
{
    if (status_is_ok(reply->status)) {
        return false;
    }
    if (reply->status->reason == REASON_STALE_ROUTE && call->stale_route_count < MAX_STALE_ROUTES) {
        call->stale_route_count++;
        refresh_catalog(call);
    } else {
        route_fail(call, reply->status);
    }
    return true;
}

bool route_prepare_read(const struct directory_group *group, Flotilla__V1__Consistency consistency,
                        const ProtobufCBinaryData *tokens, size_t token_count,
                        struct host_request *request, struct status *status)
{
    switch (consistency) {
    case FLOTILLA__V1__CONSISTENCY__CONSISTENCY_UNSPECIFIED:
    case FLOTILLA__V1__CONSISTENCY__CONSISTENCY_LINEARIZABLE:
        request->kind = HOST_READ;
        break;
    case FLOTILLA__V1__CONSISTENCY__CONSISTENCY_STALE:
        request->kind = HOST_STALE_READ;
        break;
    default:
        return status_fail(status, REASON_INVALID_ARGUMENT,
                           "the consistency is unknown; use linearizable or stale");
    }

    request->after = (struct position){0};
    for (size_t i = 0; i < token_count; i++) {
        struct token token;
        if (!token_decode(slice_from_field(tokens[i]), &token, status)) {
            return false;
        }
        bool of_this_group = token.group_id == group->id;
        if (token.lineage.cluster_id != group->lineage.cluster_id ||
            (of_this_group && !lineage_equal(token.lineage, group->lineage))) {
            return status_fail(status, REASON_LINEAGE_MISMATCH,
                               "the token is from another cluster, or another history of this "
                               "group; read without it");
        }
        if (of_this_group && token.position.index > request->after.index) {
            request->after = token.position;
        }
    }
    return true;
}
