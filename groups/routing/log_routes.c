/* Turns each unary call of the Log service into one request to a group, and its reply back. */
#include "groups/routing/log_routes.h"

#include "groups/routing/kv_token_routes.h"
#include "groups/routing/log_proposal.h"

/* A call that waits for a group. */
struct errand {
    struct route_call *call;
    uint64_t group_id;
    bool to_shard;
    host_reply_handler *on_reply;
};

static void take_reply(void *context, const struct host_reply *reply)
{
    struct errand *errand = context;
    errand->call->leader_node_id = reply->leader_node_id;
    errand->on_reply(errand, reply);
}

static void send_errand(struct route_call *call, const struct directory_group *group,
                        struct host_request request)
{
    struct errand *errand = ARENA_NEW(call->arena, struct errand);
    *errand = (struct errand){call, group->id, group->keyspace_id != 0, request.on_reply};
    request.on_reply = take_reply;
    request.group_id = group->id;
    request.context = errand;
    route_submit(call, request);
}

static ProtobufCBinaryData make_token(const struct errand *errand, const struct host_reply *reply,
                                      struct position position)
{
    return log_make_token(reply->lineage, errand->group_id, position, errand->call->arena);
}

/* ---- Writes ---- */

/* Frees the command. */
static void send_command(struct route_call *call, const char *group_name, struct buffer *command,
                         struct host_request request)
{
    const struct directory_group *group = log_find_group(call, group_name);
    if (group != NULL) {
        request.kind = HOST_WRITE;
        request.payload = buffer_slice(command);
        send_errand(call, group, request);
    }
    buffer_free(command);
}

/* False if the call was ended or started again instead. */
static bool take_success(const struct errand *errand, const struct host_reply *reply,
                         struct log_outcome *outcome)
{
    if (route_end_on_failure(errand->call, reply)) {
        return false;
    }
    struct reader body = reader_make(reply->body);
    log_take_outcome(reply, &body, outcome);
    if (!status_is_ok(&outcome->status)) {
        route_fail(errand->call, &outcome->status);
        return false;
    }
    return true;
}

static void answer_propose(void *context, const struct host_reply *reply)
{
    const struct errand *errand = context;
    struct log_outcome outcome;
    if (take_success(errand, reply, &outcome)) {
        Flotilla__V1__ProposeResponse response = FLOTILLA__V1__PROPOSE_RESPONSE__INIT;
        response.first_offset = outcome.effect.first_offset;
        response.next_offset = outcome.effect.next_offset;
        response.token = make_token(errand, reply, outcome.position);
        route_succeed(errand->call, &response.base);
    }
}

void route_log_propose(struct route_call *call)
{
    const Flotilla__V1__ProposeRequest *request = (const void *)call->request;
    struct buffer command = {0};
    struct status status;
    if (!log_proposal_encode(request, &command, &status)) {
        route_fail(call, &status);
        return;
    }
    send_command(call, request->group, &command,
                 (struct host_request){.repeatable = request->request_id.len > 0,
                                       .adds_data = true,
                                       .on_reply = answer_propose});
}

static void answer_claim(void *context, const struct host_reply *reply)
{
    const struct errand *errand = context;
    struct log_outcome outcome;
    if (take_success(errand, reply, &outcome)) {
        Flotilla__V1__ClaimResponse response = FLOTILLA__V1__CLAIM_RESPONSE__INIT;
        response.writer_epoch = outcome.effect.writer_epoch;
        response.next_offset = outcome.effect.next_offset;
        response.token = make_token(errand, reply, outcome.position);
        route_succeed(errand->call, &response.base);
    }
}

void route_log_claim(struct route_call *call)
{
    const Flotilla__V1__ClaimRequest *request = (const void *)call->request;
    struct status status;
    if (!log_check_request_id(request->request_id, &status)) {
        route_fail(call, &status);
        return;
    }
    struct log_operation claim = {.kind = LOG_CLAIM,
                                  .request_id = slice_from_field(request->request_id)};
    struct buffer command = {0};
    log_operation_begin(&claim, 0, &command);
    send_command(
        call, request->group, &command,
        (struct host_request){.repeatable = claim.request_id.size > 0, .on_reply = answer_claim});
}

static void answer_trim(void *context, const struct host_reply *reply)
{
    const struct errand *errand = context;
    struct log_outcome outcome;
    if (take_success(errand, reply, &outcome)) {
        Flotilla__V1__TrimResponse response = FLOTILLA__V1__TRIM_RESPONSE__INIT;
        response.oldest_offset = outcome.effect.first_offset;
        response.token = make_token(errand, reply, outcome.position);
        route_succeed(errand->call, &response.base);
    }
}

void route_log_trim(struct route_call *call)
{
    const Flotilla__V1__TrimRequest *request = (const void *)call->request;
    struct log_operation trim = {
        .kind = LOG_TRIM, .has_offset = true, .offset = request->before_offset};
    struct buffer command = {0};
    log_operation_begin(&trim, 0, &command);
    send_command(call, request->group, &command,
                 (struct host_request){.repeatable = true, .on_reply = answer_trim});
}

/* ---- Reads ---- */

/* The records borrow from the page. */
static bool decode_page(struct slice body, struct arena *arena,
                        Flotilla__V1__ReadResponse *response)
{
    struct reader page = reader_make(body);
    struct log_page_head head = log_page_take_head(&page);
    size_t count = 0;
    struct reader counted = page;
    for (; counted.rest.size > 0; count++) {
        log_page_take_record(&counted);
    }
    if (counted.failed) {
        return false;
    }
    Flotilla__V1__Record *records = ARENA_ARRAY(arena, Flotilla__V1__Record, count);
    response->records = ARENA_ARRAY(arena, Flotilla__V1__Record *, count);
    for (size_t i = 0; i < count; i++) {
        struct log_page_record record = log_page_take_record(&page);
        flotilla__v1__record__init(&records[i]);
        records[i].offset = head.first_offset + i;
        records[i].data = slice_to_field(record.data);
        records[i].time_ms = record.time_ms;
        response->records[i] = &records[i];
    }
    response->n_records = count;
    response->next_offset = head.first_offset + count;
    response->oldest_offset = head.oldest_offset;
    response->end_offset = head.end_offset;
    return true;
}

static void answer_read(void *context, const struct host_reply *reply)
{
    const struct errand *errand = context;
    if (route_end_on_failure(errand->call, reply)) {
        return;
    }
    Flotilla__V1__ReadResponse response = FLOTILLA__V1__READ_RESPONSE__INIT;
    if (!decode_page(reply->body, errand->call->arena, &response)) {
        route_refuse(errand->call, REASON_VERSION_UNSUPPORTED,
                     "the replica's answer could not be read; upgrade this node");
        return;
    }
    response.token = make_token(errand, reply, reply->position);
    route_succeed(errand->call, &response.base);
}

void route_log_read(struct route_call *call)
{
    const Flotilla__V1__ReadRequest *request = (const void *)call->request;
    const struct directory_group *group = log_find_group(call, request->group);
    if (group == NULL) {
        return;
    }
    struct host_request read = {.on_reply = answer_read};
    struct route_freshness freshness;
    struct status status;
    if (!route_read_freshness(call, request->consistency, request->tokens, request->n_tokens,
                              &freshness, &status) ||
        !route_prepare_read(group, &freshness, &read, &status)) {
        route_fail(call, &status);
        return;
    }
    bool has_offset = request->start_case == FLOTILLA__V1__READ_REQUEST__START_FROM_OFFSET;
    struct log_query query = {.has_offset = has_offset,
                              .offset = has_offset ? request->from_offset : 0,
                              .limit = request->limit,
                              .max_bytes = request->max_bytes};
    struct buffer payload = {0};
    log_query_append(&query, &payload);
    read.payload = buffer_slice(&payload);
    send_errand(call, group, read);
    buffer_free(&payload);
}

static void answer_barrier(void *context, const struct host_reply *reply)
{
    const struct errand *errand = context;
    if (route_end_on_failure(errand->call, reply)) {
        return;
    }
    if (errand->to_shard) {
        kv_finish_barrier(errand->call, errand->group_id, reply->position);
    } else {
        Flotilla__V1__BarrierResponse response = FLOTILLA__V1__BARRIER_RESPONSE__INIT;
        response.token = make_token(errand, reply, reply->position);
        route_succeed(errand->call, &response.base);
    }
}

void route_log_barrier(struct route_call *call)
{
    const Flotilla__V1__BarrierRequest *request = (const void *)call->request;
    const struct directory_group *group = route_find_group(call, request->group);
    if (group != NULL) {
        send_errand(call, group,
                    (struct host_request){.kind = HOST_READ, .on_reply = answer_barrier});
    }
}

static void answer_wait_applied(void *context, const struct host_reply *reply)
{
    const struct errand *errand = context;
    if (!route_end_on_failure(errand->call, reply)) {
        Flotilla__V1__WaitAppliedResponse response = FLOTILLA__V1__WAIT_APPLIED_RESPONSE__INIT;
        route_succeed(errand->call, &response.base);
    }
}

void route_log_wait_applied(struct route_call *call)
{
    const Flotilla__V1__WaitAppliedRequest *request = (const void *)call->request;
    struct route_freshness freshness;
    struct status status;
    if (!route_read_freshness(call, FLOTILLA__V1__CONSISTENCY__CONSISTENCY_STALE, &request->token,
                              1, &freshness, &status)) {
        route_fail(call, &status);
        return;
    }
    if (freshness.tokens[0].keyspace_id != 0) {
        kv_wait_applied(call, &freshness);
        return;
    }
    const struct directory_group *group = route_get_group(call, freshness.tokens[0].group_id);
    if (group == NULL) {
        return;
    }
    struct host_request wait = {.on_reply = answer_wait_applied};
    if (route_prepare_read(group, &freshness, &wait, &status)) {
        send_errand(call, group, wait);
    } else {
        route_fail(call, &status);
    }
}
