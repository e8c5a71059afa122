/* While a merge is under way the directory cannot say which of the two shards has the keys, so the
 * keeper is asked and then the donor. That needs nothing of the catalog. */
#include "groups/routing/kv_courier.h"

#include "base/alloc.h"
#include "groups/routing/router_parts.h"

struct parcel {
    struct route_call *call;
    struct arena arena;
    struct kv_target target;
    struct host_request request; /* For the target. */
    struct buffer payload;       /* Kept only if it may be sent again. */
    size_t request_count;
    bool lost;

    uint64_t donor_id; /* Unless zero, the shard to ask if the target refuses. */
    struct position donor_after;
    uint64_t min_revision; /* That a stale read must have seen. */

    struct arena *reply_arena;
    kv_receiver *receive;
    void *context;
};

static bool is_repeatable(const KvRequest *request)
{
    return request->request_id.len > 0 || request->action_case == KV_ACTION(COMPACT) ||
           request->action_case == KV_ACTION(KEEP_LEASE_ALIVE) || !kv_request_writes(request);
}

bool kv_receipt_is_misrouted(const struct kv_receipt *receipt, size_t number)
{
    return receipt->decoded != NULL
               ? receipt->decoded->outcomes[number]->reason == REASON_STALE_ROUTE
               : receipt->reply.status->reason == REASON_STALE_ROUTE;
}

static bool is_wholly_misrouted(const struct parcel *parcel, const struct kv_receipt *receipt)
{
    for (size_t i = 0; i < parcel->request_count; i++) {
        if (!kv_receipt_is_misrouted(receipt, i)) {
            return false;
        }
    }
    return true;
}

/* The host gives up on a write whose group, or whose leader's replica, is removed under it. */
static bool has_lost_its_group(const struct parcel *parcel, const struct host_reply *reply)
{
    return reply->status->reason == REASON_OUTCOME_UNKNOWN && parcel->request.repeatable &&
           (!reply->after_lost_attempt || directory_get_group(route_get_directory(parcel->call),
                                                              parcel->target.group_id) == NULL);
}

static struct kv_receipt make_receipt(struct parcel *parcel, const struct host_reply *reply)
{
    static const struct status gone = {.reason = REASON_STALE_ROUTE,
                                       .message = "the shard has been removed; try again"};
    struct kv_receipt receipt = {.target = parcel->target, .reply = *reply};
    if (has_lost_its_group(parcel, reply)) {
        receipt.reply.status = &gone;
        parcel->lost = true;
    }
    parcel->lost = parcel->lost || reply->after_lost_attempt;
    receipt.reply.after_lost_attempt = parcel->lost;
    if (status_is_ok(reply->status)) {
        const KvReply *decoded =
            message_unpack(&flotilla__disk__v1__kv_reply__descriptor, reply->body,
                           parcel->reply_arena != NULL ? parcel->reply_arena : &parcel->arena);
        receipt.decoded =
            decoded != NULL && decoded->n_outcomes == parcel->request_count ? decoded : NULL;
    }
    return receipt;
}

/* A refusal has no revision, so it counts as too old: it may be for want of the token's write. */
static bool may_be_too_old(const struct parcel *parcel, const struct kv_receipt *receipt)
{
    return parcel->request.kind == HOST_STALE_READ && receipt->decoded != NULL &&
           !kv_receipt_is_misrouted(receipt, 0) &&
           receipt->decoded->outcomes[0]->revision < parcel->min_revision;
}

static void free_parcel(struct parcel *parcel)
{
    buffer_free(&parcel->payload);
    arena_free(&parcel->arena);
    free(parcel);
}

static void take_reply(void *context, const struct host_reply *reply);

static void submit(struct parcel *parcel)
{
    struct host_request request = parcel->request;
    request.group_id = parcel->target.group_id;
    request.payload = buffer_slice(&parcel->payload);
    request.on_reply = take_reply;
    request.context = parcel;
    route_submit(parcel->call, request);
}

static void take_donor_shape(void *context, const struct host_reply *reply)
{
    static const struct status frozen = {.reason = REASON_STALE_ROUTE,
                                         .message =
                                             "the shard is merging into its neighbour; try again"};
    struct parcel *parcel = context;
    if (!status_is_ok(reply->status)) {
        take_reply(parcel, reply);
        return;
    }
    const KvReshapeReply *described = message_unpack(
        &flotilla__disk__v1__kv_reshape_reply__descriptor, reply->body, &parcel->arena);
    if (described != NULL && described->shape != NULL &&
        described->shape->phase == KV_PHASE(FROZEN)) {
        take_reply(parcel, &(struct host_reply){.status = &frozen});
    } else {
        submit(parcel);
    }
}

/* A frozen donor may be removed at any moment, which would leave the outcome of a write unknown.
 * So one that cannot be repeated goes only to a donor that has just been seen to serve. */
static void turn_to_donor(struct parcel *parcel)
{
    parcel->target.group_id = parcel->donor_id;
    parcel->request.after = parcel->donor_after;
    parcel->donor_id = 0;
    if (parcel->request.repeatable) {
        submit(parcel);
        return;
    }
    KvReshape describe = FLOTILLA__DISK__V1__KV_RESHAPE__INIT;
    describe.step_case = KV_STEP(DESCRIBE);
    describe.describe = true;
    KvCommand command = FLOTILLA__DISK__V1__KV_COMMAND__INIT;
    command.reshape = &describe;
    route_submit(parcel->call,
                 (struct host_request){.kind = HOST_READ,
                                       .group_id = parcel->target.group_id,
                                       .payload = message_pack(&command.base, &parcel->arena),
                                       .on_reply = take_donor_shape,
                                       .context = parcel});
}

static void take_reply(void *context, const struct host_reply *reply)
{
    struct parcel *parcel = context;
    struct kv_receipt receipt = make_receipt(parcel, reply);
    if (parcel->donor_id != 0 && is_wholly_misrouted(parcel, &receipt)) {
        turn_to_donor(parcel);
    } else if (may_be_too_old(parcel, &receipt)) {
        parcel->request.kind = HOST_READ;
        submit(parcel);
    } else {
        parcel->call->leader_node_id = reply->leader_node_id;
        parcel->receive(parcel->context, &receipt);
        free_parcel(parcel);
    }
}

static void pack(struct parcel *parcel, const struct kv_dispatch *dispatch)
{
    struct host_request *request = &parcel->request;
    *request = (struct host_request){.kind = HOST_READ, .repeatable = true};
    for (size_t i = 0; i < dispatch->request_count; i++) {
        const KvRequest *asked = dispatch->requests[i];
        request->kind = kv_request_writes(asked) ? HOST_WRITE : request->kind;
        request->repeatable = request->repeatable && is_repeatable(asked);
        request->adds_data = request->adds_data || kv_request_adds_data(asked);
    }
    KvCommand command = FLOTILLA__DISK__V1__KV_COMMAND__INIT;
    command.requests = dispatch->requests;
    command.n_requests = dispatch->request_count;
    command.reserved_reply_bytes = (uint32_t)dispatch->reserved_reply_bytes;
    message_append(&command.base, &parcel->payload);
}

static struct parcel *make_parcel(struct route_call *call, const struct kv_dispatch *dispatch)
{
    const struct directory_group *owner = dispatch->shard->group;
    struct parcel *parcel = ALLOC(struct parcel);
    *parcel = (struct parcel){.call = call,
                              .target = {.keyspace_id = owner->keyspace_id, .group_id = owner->id},
                              .request_count = dispatch->request_count,
                              .lost = dispatch->after_lost_attempt,
                              .reply_arena = dispatch->arena,
                              .receive = dispatch->receive,
                              .context = dispatch->context};
    parcel->target.range = key_span_copy(kv_get_shard_range(dispatch->shard), &parcel->arena);
    if (owner->reshaping.role == DIRECTORY_DONATING) {
        parcel->target.group_id = owner->reshaping.other_group_id;
        parcel->donor_id = owner->id;
    }
    pack(parcel, dispatch);
    return parcel;
}

/* A keeper that is down must not hold up a donor that still serves. */
static bool can_keeper_answer(const struct parcel *parcel)
{
    const struct router *router = parcel->call->router;
    const struct directory_group *keeper =
        directory_get_group(router->directory, parcel->target.group_id);
    size_t voter_count = 0;
    size_t live_count = 0;
    for (size_t i = 0; keeper != NULL && i < keeper->member_count; i++) {
        const struct directory_member *member = &keeper->members[i];
        voter_count += member->voter;
        live_count += member->voter && host_is_node_live(router->host, member->node_id);
    }
    return live_count > (parcel->request.kind == HOST_STALE_READ ? 0 : voter_count / 2);
}

static void send_off(struct parcel *parcel)
{
    if (parcel->donor_id != 0 && !can_keeper_answer(parcel)) {
        turn_to_donor(parcel);
        return;
    }
    submit(parcel);
    if (parcel->donor_id == 0 && parcel->min_revision == 0) {
        buffer_free(&parcel->payload);
    }
}

void kv_courier_send(struct route_call *call, const struct kv_dispatch *dispatch)
{
    send_off(make_parcel(call, dispatch));
}

/* Since the call began, the node may have heard of a token's group but not yet of its recovery. */
static void soften_if_behind(const struct route_call *call, const struct route_freshness *freshness,
                             struct status *status)
{
    for (size_t i = 0; i < freshness->token_count; i++) {
        const struct token *token = &freshness->tokens[i];
        const struct directory_group *group =
            directory_get_group(route_get_directory(call), token->group_id);
        struct status verdict;
        if (group != NULL && !route_check_token(call, token, group, &verdict) &&
            verdict.reason == REASON_STALE_ROUTE) {
            *status = verdict;
            return;
        }
    }
}

bool kv_courier_read(struct route_call *call, const struct kv_dispatch *dispatch,
                     const struct route_freshness *freshness, struct status *status)
{
    const struct directory_group *owner = dispatch->shard->group;
    struct host_request read = {0};
    if (!route_prepare_read(owner, freshness, &read, status) ||
        !route_check_range_tokens(call, dispatch->shard, freshness, status)) {
        soften_if_behind(call, freshness, status);
        return false;
    }
    struct parcel *parcel = make_parcel(call, dispatch);
    parcel->request.kind = read.kind;
    /* A keeper that owns the keys may have had them before the donor did, so for it the donor's
     * tokens are like any other shard's. */
    bool merging = parcel->donor_id != 0;
    *(merging ? &parcel->donor_after : &parcel->request.after) = read.after;
    uint64_t revision = route_find_token_revision(freshness, owner->keyspace_id,
                                                  parcel->target.range, merging ? 0 : owner->id);
    /* A lease can change without a new revision, so only a later one proves anything of it. */
    bool reads_lease = dispatch->requests[0]->action_case == KV_ACTION(GET_LEASE);
    parcel->min_revision =
        reads_lease && revision != 0 && revision != UINT64_MAX ? revision + 1 : revision;
    send_off(parcel);
    return true;
}
