/* Turns each unary call about records into one request to a group, and its reply back. */
#include "groups/routing/log_routes.h"

#include "groups/routing/kv_token_routes.h"
#include "groups/routing/log_errand.h"

/* ---- Writes ---- */

static void answer_propose(void *context, const struct host_reply *reply)
{
    const struct log_errand *errand = context;
    struct log_outcome outcome;
    if (log_errand_take_success(errand, reply, &outcome)) {
        Flotilla__V1__ProposeResponse response = FLOTILLA__V1__PROPOSE_RESPONSE__INIT;
        response.first_offset = outcome.effect.first_offset;
        response.next_offset = outcome.effect.next_offset;
        response.token = log_errand_make_token(errand, reply, &outcome);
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
    log_errand_write(call, request->group, buffer_slice(&command),
                     (struct host_request){.repeatable = request->request_id.len > 0,
                                           .adds_data = true,
                                           .on_reply = answer_propose});
    buffer_free(&command);
}

static void answer_claim(void *context, const struct host_reply *reply)
{
    const struct log_errand *errand = context;
    struct log_outcome outcome;
    if (log_errand_take_success(errand, reply, &outcome)) {
        Flotilla__V1__ClaimResponse response = FLOTILLA__V1__CLAIM_RESPONSE__INIT;
        response.writer_epoch = outcome.effect.writer_epoch;
        response.next_offset = outcome.effect.next_offset;
        response.token = log_errand_make_token(errand, reply, &outcome);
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
    log_errand_write(
        call, request->group, buffer_slice(&command),
        (struct host_request){.repeatable = claim.request_id.size > 0, .on_reply = answer_claim});
    buffer_free(&command);
}

static void answer_trim(void *context, const struct host_reply *reply)
{
    const struct log_errand *errand = context;
    struct log_outcome outcome;
    if (log_errand_take_success(errand, reply, &outcome)) {
        Flotilla__V1__TrimResponse response = FLOTILLA__V1__TRIM_RESPONSE__INIT;
        response.oldest_offset = outcome.effect.first_offset;
        response.token = log_errand_make_token(errand, reply, &outcome);
        route_succeed(errand->call, &response.base);
    }
}

void route_log_trim(struct route_call *call)
{
    const Flotilla__V1__TrimRequest *request = (const void *)call->request;
    struct log_operation trim = {.kind = LOG_TRIM,
                                 .has_offset = true,
                                 .forced = request->force,
                                 .offset = request->before_offset};
    struct buffer command = {0};
    log_operation_begin(&trim, 0, &command);
    log_errand_write(call, request->group, buffer_slice(&command),
                     (struct host_request){.repeatable = true, .on_reply = answer_trim});
    buffer_free(&command);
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
    if (head.checkpoint_hash.size > 0) {
        response->checkpoint = message_create(&flotilla__v1__checkpoint__descriptor, arena);
        response->checkpoint->next_offset = head.checkpoint_offset;
        response->checkpoint->size_bytes = head.checkpoint_bytes;
        response->checkpoint->sha256 = slice_to_field(head.checkpoint_hash);
    }
    response->n_records = count;
    response->next_offset = head.first_offset + count;
    response->oldest_offset = head.oldest_offset;
    response->end_offset = head.end_offset;
    return true;
}

static void answer_read(void *context, const struct host_reply *reply)
{
    const struct log_errand *errand = context;
    if (route_end_on_failure(errand->call, reply)) {
        return;
    }
    Flotilla__V1__ReadResponse response = FLOTILLA__V1__READ_RESPONSE__INIT;
    if (!decode_page(reply->body, errand->call->arena, &response)) {
        log_errand_refuse_unreadable(errand);
        return;
    }
    response.token = log_make_token(reply->lineage, errand->group_id, reply->position,
                                    response.next_offset, errand->call->arena);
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
        route_fail_or_restart(call, &status);
        return;
    }
    bool has_offset = request->start_case == FLOTILLA__V1__READ_REQUEST__START_FROM_OFFSET;
    struct log_query query = {.has_offset = has_offset,
                              .offset = has_offset ? request->from_offset : 0,
                              .limit = request->limit,
                              .max_bytes = request->max_bytes,
                              .allows_checkpoint = request->allow_checkpoint};
    struct buffer payload = {0};
    log_query_append(&query, &payload);
    read.payload = buffer_slice(&payload);
    log_errand_send(call, group, read);
    buffer_free(&payload);
}

/* Only a log group is asked anything, so any other's answer is empty. */
static void answer_barrier(void *context, const struct host_reply *reply)
{
    const struct log_errand *errand = context;
    const Flotilla__Disk__V1__LogAnswer *answer = log_errand_take_answer(errand, reply);
    if (answer == NULL) {
        return;
    }
    if (errand->kind == FLOTILLA__DISK__V1__GROUP_KIND__GROUP_KIND_KV) {
        kv_finish_barrier(errand->call, errand->group_id, reply->position);
    } else {
        Flotilla__V1__BarrierResponse response = FLOTILLA__V1__BARRIER_RESPONSE__INIT;
        response.token = log_make_token(reply->lineage, errand->group_id, reply->position,
                                        answer->end_offset, errand->call->arena);
        route_succeed(errand->call, &response.base);
    }
}

void route_log_barrier(struct route_call *call)
{
    const Flotilla__V1__BarrierRequest *request = (const void *)call->request;
    const struct directory_group *group = route_find_group(call, request->group);
    if (group != NULL && group->kind == FLOTILLA__DISK__V1__GROUP_KIND__GROUP_KIND_LOG) {
        Flotilla__Disk__V1__LogQuestion where_it_ends = FLOTILLA__DISK__V1__LOG_QUESTION__INIT;
        log_errand_ask(call, group, &where_it_ends, answer_barrier);
    } else if (group != NULL) {
        log_errand_send(call, group,
                        (struct host_request){.kind = HOST_READ, .on_reply = answer_barrier});
    }
}

static void answer_wait_applied(void *context, const struct host_reply *reply)
{
    const struct log_errand *errand = context;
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
        route_fail_or_restart(call, &status);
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
        log_errand_send(call, group, wait);
    } else {
        route_fail(call, &status);
    }
}
