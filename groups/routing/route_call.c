/* Finds names for a call, refreshes the catalog when that fails, and finishes the call. */
#include "groups/routing/route_call.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/assert.h"
#include "base/vector.h"
#include "groups/machines/catalog/catalog.h"
#include "groups/routing/router_parts.h"
#include "groups/routing/tenants/tenants.h"
#include "groups/routing/token_fate.h"

enum {
    MAX_STALE_ROUTES = 8,    /* One refresh mends a name, unless the catalog changes meanwhile. */
    MAX_PAUSE_DOUBLINGS = 6, /* From 1 ms. */
    MAX_COMPARED_TOKENS = 2048, /* Each is compared with every shard that a read reaches. */
};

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

uint64_t route_get_cluster_id(const struct route_call *call)
{
    return call->router->cluster_id;
}

uint64_t route_limit_wait(const struct route_call *call, uint64_t max_ms)
{
    struct platform *platform = call->router->platform;
    uint64_t now_ms = platform->now_ms(platform);
    uint64_t left_ms = call->deadline_ms > now_ms ? call->deadline_ms - now_ms : 0;
    return now_ms + MIN(max_ms, left_ms / 2);
}

bool route_has_passed(const struct route_call *call, uint64_t deadline_ms)
{
    struct platform *platform = call->router->platform;
    return platform->now_ms(platform) >= deadline_ms;
}

void route_submit(struct route_call *call, struct host_request request)
{
    if (request.deadline_ms == 0 || request.deadline_ms > call->deadline_ms) {
        request.deadline_ms = call->deadline_ms;
    }
    if (!tenants_refuse_write(call->router, &request)) {
        host_submit(call->router->host, &request);
    }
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
        directory_find_keyspace(directory, name[0] != '\0' ? name : CATALOG_DEFAULT_KEYSPACE_NAME);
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

bool route_check_reply(const struct host_reply *reply, struct status *status)
{
    if (status_is_ok(reply->status)) {
        return true;
    }
    *status = *reply->status;
    return reply->after_lost_attempt && status_fail_unconfirmed(status);
}

void route_fail_or_restart(struct route_call *call, const struct status *status)
{
    if (status->reason == REASON_STALE_ROUTE && call->stale_route_count < MAX_STALE_ROUTES) {
        call->stale_route_count++;
        refresh_catalog(call);
    } else {
        route_fail(call, status);
    }
}

bool route_end_on_failure(struct route_call *call, const struct host_reply *reply)
{
    struct status status;
    if (route_check_reply(reply, &status)) {
        return false;
    }
    route_fail_or_restart(call, &status);
    return true;
}

bool route_pause(struct route_call *call, unsigned *miss_count, host_later_handler *resume,
                 void *context)
{
    struct platform *platform = call->router->platform;
    uint64_t due_ms = platform->now_ms(platform) + (1U << MIN(*miss_count, MAX_PAUSE_DOUBLINGS));
    if (due_ms >= call->deadline_ms) {
        return false;
    }
    /* This hurries the node's catalog, but nothing waits for it: it may have no quorum. */
    if ((*miss_count)++ == 0) {
        route_submit(call, (struct host_request){.kind = HOST_READ,
                                                 .group_id = CATALOG_GROUP_ID,
                                                 .node_id = call->router->node_id,
                                                 .on_reply = host_ignore_reply});
    }
    host_call_later(call->router->host, due_ms, resume, context);
    return true;
}

/* ---- Freshness ---- */

static bool refuse_lineage(struct status *status)
{
    return status_fail(status, REASON_LINEAGE_MISMATCH,
                       "the token is from another cluster, or another history of this group; read "
                       "without it");
}

static bool refuse_lost(struct status *status)
{
    return status_fail(status, REASON_LINEAGE_MISMATCH,
                       "the token is from before a recovery that is not known to have kept its "
                       "write; treat that as lost, and read again without the token");
}

static bool check_fate(const struct token *token, const struct directory_group *group,
                       struct status *status)
{
    enum token_fate fate = token_find_fate(token, group);
    return fate == TOKEN_KEPT ||
           (fate == TOKEN_LOST ? refuse_lost(status) : refuse_lineage(status));
}

/* The token may be from after a recovery that this node has yet to hear of. */
static bool check_not_replaced(const struct route_call *call, const struct token *token,
                               struct status *status)
{
    return !directory_is_replaced(call->router->directory, token->keyspace_id, token->group_id) ||
           status_fail(status, REASON_LINEAGE_MISMATCH,
                       "the token is from before its keyspace or group was restored from a "
                       "backup; read without it");
}

/* Such a source may have taken the name that the call reads. A later shard of a known keyspace is
 * awaited by its revision. */
static bool is_of_later_source(const struct router *router, const struct token *token)
{
    return token->group_id > router->last_group_id &&
           directory_get_keyspace(router->directory, token->keyspace_id) == NULL;
}

static bool check_lineage_known(const struct route_call *call, const struct token *token,
                                struct status *status)
{
    if (token->lineage.cluster_id != call->router->cluster_id) {
        return refuse_lineage(status);
    }
    if (!check_not_replaced(call, token, status)) {
        return false;
    }
    const struct directory_group *group =
        directory_get_group(call->router->directory, token->group_id);
    bool may_be_behind = group != NULL ? token_find_fate(token, group) == TOKEN_FOREIGN
                                       : is_of_later_source(call->router, token);
    return call->catalog_refreshed || !may_be_behind ||
           status_fail(status, REASON_STALE_ROUTE, "this node may be behind the token; try again");
}

bool route_check_token(const struct route_call *call, const struct token *token,
                       const struct directory_group *group, struct status *status)
{
    return check_lineage_known(call, token, status) && check_fate(token, group, status);
}

static int compare_groups(const void *left, const void *right)
{
    uint64_t a = ((const struct token *)left)->group_id;
    uint64_t b = ((const struct token *)right)->group_id;
    return (a > b) - (a < b);
}

/* Takes memory only for sound tokens, since millions of empty ones fit a request. */
static bool read_tokens(struct route_call *call, const ProtobufCBinaryData *encoded, size_t count,
                        struct route_freshness *freshness, struct status *status)
{
    VECTOR(struct token) tokens = {0};
    for (size_t i = 0; i < count; i++) {
        struct token token;
        if (!token_decode(slice_from_field(encoded[i]), &token, status) ||
            !check_lineage_known(call, &token, status)) {
            VECTOR_FREE(&tokens);
            return false;
        }
        VECTOR_PUSH(&tokens, token);
    }
    if (count > 0) {
        size_t bytes = count * sizeof(struct token);
        qsort(tokens.items, count, sizeof(struct token), compare_groups);
        freshness->tokens = memcpy(arena_bytes(call->arena, bytes), tokens.items, bytes);
        freshness->token_count = count;
        freshness->checked_break = ARENA_NEW(call->arena, uint64_t);
    }
    VECTOR_FREE(&tokens);
    return true;
}

bool route_read_freshness(struct route_call *call, Flotilla__V1__Consistency consistency,
                          const ProtobufCBinaryData *tokens, size_t token_count,
                          struct route_freshness *freshness, struct status *status)
{
    switch (consistency) {
    case FLOTILLA__V1__CONSISTENCY__CONSISTENCY_UNSPECIFIED:
    case FLOTILLA__V1__CONSISTENCY__CONSISTENCY_LINEARIZABLE:
        *freshness = (struct route_freshness){.kind = HOST_READ};
        break;
    case FLOTILLA__V1__CONSISTENCY__CONSISTENCY_STALE:
        *freshness = (struct route_freshness){.kind = HOST_STALE_READ};
        break;
    case FLOTILLA__V1__CONSISTENCY__CONSISTENCY_LEASE:
        *freshness = (struct route_freshness){.kind = HOST_LEASE_READ};
        break;
    default:
        status_fail(status, REASON_INVALID_ARGUMENT,
                    "the consistency is unknown; use linearizable, lease or stale");
        return false;
    }
    return read_tokens(call, tokens, token_count, freshness, status);
}

static size_t find_first_token(const struct route_freshness *freshness, uint64_t group_id)
{
    size_t low = 0;
    for (size_t high = freshness->token_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (freshness->tokens[middle].group_id < group_id) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

bool route_prepare_read(const struct directory_group *group,
                        const struct route_freshness *freshness, struct host_request *request,
                        struct status *status)
{
    request->kind = freshness->kind;
    request->after = (struct position){0};
    for (size_t i = find_first_token(freshness, group->id);
         i < freshness->token_count && freshness->tokens[i].group_id == group->id; i++) {
        const struct token *token = &freshness->tokens[i];
        if (!check_fate(token, group, status)) {
            return false;
        }
        if (token->position.index > request->after.index) {
            request->after = token->position;
        }
    }
    return true;
}

bool route_check_range_tokens(const struct route_call *call, const struct directory_shard *shard,
                              const struct route_freshness *freshness, struct status *status)
{
    const struct directory *directory = call->router->directory;
    const struct directory_group *owner = shard->group;
    const struct directory_keyspace *keyspace =
        directory_get_keyspace(directory, owner->keyspace_id);
    if (freshness->token_count > 0 &&
        owner->doubt != FLOTILLA__DISK__V1__DOUBT__DOUBT_UNSPECIFIED) {
        return status_fail(status, REASON_NO_QUORUM,
                           "a recovery has yet to settle which writes the shard keeps; try again");
    }
    if (freshness->token_count == 0 || keyspace->source->n_breaks == 0) {
        return true;
    }
    struct key_span range = {shard->range_start, shard->range_end};
    /* So many would be too slow to hold against each shard of a scan. */
    if (freshness->token_count > MAX_COMPARED_TOKENS) {
        uint64_t latest = keyspace->source->breaks[keyspace->source->n_breaks - 1]->revision;
        if (*freshness->checked_break == latest) {
            return true;
        }
        *freshness->checked_break = latest;
        range = (struct key_span){0};
    }
    for (size_t i = 0; i < freshness->token_count; i++) {
        if (!token_is_kept_in_range(&freshness->tokens[i], directory, keyspace, range)) {
            return refuse_lost(status);
        }
    }
    return true;
}

uint64_t route_find_token_revision(const struct route_freshness *freshness, uint64_t keyspace_id,
                                   struct key_span range, uint64_t awaited_group_id)
{
    if (freshness->kind != HOST_STALE_READ) {
        return 0;
    }
    if (freshness->token_count > MAX_COMPARED_TOKENS) {
        return UINT64_MAX;
    }
    uint64_t revision = 0;
    for (size_t i = 0; i < freshness->token_count; i++) {
        const struct token *token = &freshness->tokens[i];
        struct key_span written = {token->range_start, token->range_end};
        if (token->keyspace_id == keyspace_id && token->group_id != awaited_group_id &&
            !key_span_is_empty(key_span_intersect(written, range))) {
            revision = MAX(revision, token->revision);
        }
    }
    return revision;
}
