/* Checks each request, looks up its id, hands it to its handler, and records what came of it. */
#include "groups/machines/kv/kv_requests.h"

#include "base/assert.h"
#include "base/checksum.h"
#include "groups/machines/kv/kv_control.h"
#include "groups/machines/kv/kv_delete_steps.h"
#include "groups/machines/kv/kv_feed_queries.h"
#include "groups/machines/kv/kv_fitting.h"
#include "groups/machines/kv/kv_history.h"
#include "groups/machines/kv/kv_leases.h"
#include "groups/machines/kv/kv_operations.h"
#include "groups/machines/kv/kv_reshape.h"
#include "groups/machines/kv/kv_samples.h"
#include "groups/machines/kv/kv_txn.h"

/* What is refused here is not recorded: it may well succeed elsewhere or in another command. */
static bool check_request(const struct kv_run *run, const KvRequest *request, struct status *status)
{
    if (run->entry == NULL && (kv_request_writes(request) || request->request_id.len > 0)) {
        return status_fail(status, REASON_INVALID_ARGUMENT, "a query cannot write");
    }
    if (run->shard->shape->phase == KV_PHASE(FROZEN)) {
        return status_fail(status, REASON_STALE_ROUTE,
                           "the shard is merging into its neighbour; try again");
    }
    if (!kv_fitting_check_serving(run->shard, status) || !kv_run_check_work(run, status)) {
        return false;
    }
    switch (request->action_case) {
    case KV_ACTION(OPERATION):
        return kv_operation_check(run->shard, request->operation, status);
    case KV_ACTION(TXN):
        return kv_txn_check(run->shard, request->txn, status);
    case KV_ACTION(COMPACT):
        return request->compact->key.len == 0 ||
               kv_shard_check_key(run->shard, slice_from_field(request->compact->key), status);
    case KV_ACTION(GRANT_LEASE):
    case KV_ACTION(KEEP_LEASE_ALIVE):
    case KV_ACTION(REVOKE_LEASE):
    case KV_ACTION(GET_LEASE):
    case KV_ACTION(LIST_LEASES):
        return kv_shard_check_unit(run->shard, slice_from_field(request->unit), status);
    default:
        return status_fail(status, REASON_INVALID_ARGUMENT, "the request is of no known kind");
    }
}

static bool run_operation(struct kv_run *run, const KvOperation *operation, KvOutcome *outcome,
                          struct status *status)
{
    outcome->results = ARENA_NEW(run->arena, KvResult *);
    outcome->results[outcome->n_results++] = KV_NEW(run->arena, result);
    return kv_operation_run(run, operation, outcome->results[0], status);
}

static bool run_compact(struct kv_run *run, const KvCompact *compact, KvOutcome *outcome,
                        struct status *status)
{
    uint64_t oldest_revision = run->header->compacted_revision;
    if (compact->must_advance && oldest_revision > 0 && compact->revision <= oldest_revision) {
        return status_fail(status, REASON_COMPACTED, "the revision has been compacted already");
    }
    bool succeeded = kv_history_compact(run, compact->revision, status);
    outcome->oldest_revision = MAX(run->header->compacted_revision, 1);
    return succeeded;
}

static bool run_action(struct kv_run *run, const KvRequest *request, KvOutcome *outcome,
                       struct status *status)
{
    switch (request->action_case) {
    case KV_ACTION(OPERATION):
        return run_operation(run, request->operation, outcome, status);
    case KV_ACTION(TXN):
        return kv_txn_run(run, request->txn, outcome, status);
    case KV_ACTION(COMPACT):
        return run_compact(run, request->compact, outcome, status);
    case KV_ACTION(GRANT_LEASE):
        return kv_leases_grant(run, request, outcome, status);
    case KV_ACTION(KEEP_LEASE_ALIVE):
        return kv_leases_keep_alive(run, request, outcome, status);
    case KV_ACTION(REVOKE_LEASE):
        return kv_leases_revoke(run, request, outcome, status);
    case KV_ACTION(GET_LEASE):
        return kv_leases_get(run, request, outcome, status);
    case KV_ACTION(LIST_LEASES):
        return kv_leases_list(run, request, outcome, status);
    default:
        UNREACHABLE();
    }
}

static KvOutcome *make_refusal(struct kv_run *run, const struct status *status)
{
    KvOutcome *outcome = KV_NEW(run->arena, outcome);
    outcome->reason = status->reason;
    outcome->message = arena_string(run->arena, status->message);
    return outcome;
}

static KvOutcome *carry_out(struct kv_run *run, const KvRequest *request, struct status *status)
{
    KvOutcome *outcome = KV_NEW(run->arena, outcome);
    run->lease_bounds = request->lease_bounds;
    run->cause = KV_CAUSE(UNSPECIFIED);
    if (!kv_control_check_request(run->shard, request, status) ||
        !run_action(run, request, outcome, status)) {
        outcome = make_refusal(run, status);
        outcome->cause = run->cause;
        /* etcd's API answers some refusals with a success, which has a revision. */
        outcome->refused_revision = request->request_id.len == 0 ? run->header->revision : 0;
        return outcome;
    }
    kv_run_close_revision(run);
    outcome->revision = run->header->revision;
    return outcome;
}

static KvOutcome *repeat_outcome(struct kv_run *run, struct machine_result *first)
{
    run->work += KV_READ_WORK + first->body.size;
    KvOutcome *outcome = message_unpack(&flotilla__disk__v1__kv_outcome__descriptor,
                                        buffer_slice(&first->body), run->arena);
    kv_shard_require_sound(run->shard, outcome != NULL);
    if (!kv_run_take_room(run, kv_measure_outcome(outcome), &first->status)) {
        kv_refuse_to_repeat(&first->status);
        return make_refusal(run, &first->status);
    }
    outcome->first_term = first->position.term;
    outcome->first_index = first->position.index;
    return outcome;
}

static KvOutcome *carry_out_once(struct kv_run *run, const KvRequest *request)
{
    struct request_ids *ids = &run->shard->request_ids;
    struct request_id id = {
        .scope = slice_from_field(request->unit),
        .id = slice_from_field(request->request_id),
        .fingerprint = checksum_hash64(message_pack(&request->base, run->arena), 0),
    };
    /* A recorded refusal is inside the body, so a failing status is always the table's own. */
    struct machine_result first = {.position = {run->entry->term, run->entry->index}};
    KvOutcome *outcome = NULL;
    if (request_ids_admit(ids, &id, &first)) {
        struct status status = {0};
        outcome = carry_out(run, request, &status);
        outcome->recorded = true;
        message_append(&outcome->base, &first.body);
        request_ids_record(ids, &id, run->clock_ms, &first);
        run->work += 2 * (uint64_t)KV_WRITE_WORK + first.body.size;
    } else if (status_is_ok(&first.status)) {
        outcome = repeat_outcome(run, &first);
    } else {
        outcome = make_refusal(run, &first.status);
    }
    buffer_free(&first.body);
    return outcome;
}

static KvOutcome *run_request(struct kv_run *run, const KvRequest *request)
{
    struct status status = {0};
    if (!check_request(run, request, &status)) {
        return make_refusal(run, &status);
    }
    kv_samples_note_request(run, request);
    if (kv_delete_steps_include(run->shard, request)) {
        KvOutcome *outcome = kv_delete_steps_run(run, request, &status);
        return outcome != NULL ? outcome : make_refusal(run, &status);
    }
    return request->request_id.len > 0 ? carry_out_once(run, request)
                                       : carry_out(run, request, &status);
}

static bool pass_rights_floor(struct kv_run *run, const KvCommand *command, struct status *status)
{
    if (command->raises_rights_floor && run->entry != NULL) {
        run->header->rights_floor = MAX(run->header->rights_floor, command->rights_mark);
        return true;
    }
    return command->rights_mark == 0 || command->rights_mark >= run->header->rights_floor ||
           status_fail(status, REASON_STALE_ROUTE,
                       "this node has missed a change of the tenant's users; try another");
}

void kv_requests_run(struct kv_run *run, struct slice command, struct machine_result *result)
{
    const KvCommand *decoded =
        message_unpack(&flotilla__disk__v1__kv_command__descriptor, command, run->arena);
    if (decoded == NULL || decoded->n_requests > LIMIT_OPERATIONS ||
        decoded->reserved_reply_bytes > run->reply_room) {
        status_fail(&result->status, REASON_INVALID_ARGUMENT, "the shard's command is malformed");
        return;
    }
    if (!pass_rights_floor(run, decoded, &result->status)) {
        return;
    }
    if (decoded->reshape != NULL) {
        kv_reshape_run(run, decoded->reshape, result);
        return;
    }
    if (decoded->n_requests == 0 && !kv_fitting_check_serving(run->shard, &result->status)) {
        return;
    }
    if (decoded->control != NULL) {
        kv_control_run(run, decoded->control, result);
        return;
    }
    if (decoded->feed_query.len > 0) {
        kv_feed_queries_run(run, slice_from_field(decoded->feed_query), result);
        return;
    }
    run->reply_room -= decoded->reserved_reply_bytes;

    KvReply reply = FLOTILLA__DISK__V1__KV_REPLY__INIT;
    reply.n_outcomes = decoded->n_requests;
    reply.outcomes = ARENA_ARRAY(run->arena, KvOutcome *, reply.n_outcomes);
    for (size_t i = 0; i < reply.n_outcomes; i++) {
        reply.outcomes[i] = run_request(run, decoded->requests[i]);
    }
    if (result->wanted || run->entry == NULL) {
        message_append(&reply.base, &result->body);
    }
}
