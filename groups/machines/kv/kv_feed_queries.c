/* Decides whether a feed's query is this shard's to answer, another's, or nobody's any more. */
#include "groups/machines/kv/kv_feed_queries.h"

#include "groups/machines/kv/kv_arrivals.h"
#include "groups/machines/kv/kv_feed_rows.h"
#include "groups/machines/kv/kv_history.h"
#include "groups/machines/kv/kv_marks.h"

/* The last revision at which the range was this shard's, as far as the query is concerned. */
static uint64_t get_last_revision(const struct kv_run *run, const KvFeedQuery *query)
{
    return query->last_revision != 0 ? query->last_revision : run->header->revision;
}

static KvReferral *refer(struct kv_run *run, struct kv_piece piece)
{
    KvReferral *referral = message_create(&flotilla__peer__v1__kv_referral__descriptor, run->arena);
    referral->group_id = piece.arrival->group_id;
    referral->range_start = slice_to_field(piece.range.start);
    referral->range_end = slice_to_field(piece.range.end);
    referral->last_revision = piece.arrival->last_revision;
    return referral;
}

static bool locate(struct kv_run *run, const KvFeedQuery *query, KvFeedReply *reply,
                   struct status *status)
{
    uint64_t time_ms = query->locate->time_ms;
    uint64_t last_revision = get_last_revision(run, query);
    reply->revision = last_revision;
    reply->range_end = query->range_end;
    if (time_ms == 0 || time_ms > run->header->latest_wall_ms) {
        return true;
    }
    uint64_t revision = MIN(kv_history_find_time(run, time_ms), last_revision);
    struct kv_piece piece = kv_arrivals_find_piece(kv_arrivals_list(run, revision, last_revision),
                                                   kv_feed_get_range(query));
    reply->range_end = slice_to_field(piece.range.end);
    if (piece.arrival != NULL && piece.arrival->latest_wall_ms >= time_ms) {
        reply->referral = refer(run, piece);
        return true;
    }
    reply->revision = piece.arrival != NULL ? piece.arrival->revision : MAX(revision, 1);
    return kv_history_check_changes(run, reply->revision, last_revision, status);
}

/* Makes a referral, or else returns the revision after which this shard's own changes matter. */
static uint64_t trace(struct kv_run *run, const KvFeedQuery *query, KvFeedReply *reply)
{
    uint64_t after_revision = query->changes->after_revision;
    struct kv_arrivals arrivals =
        kv_arrivals_list(run, after_revision, get_last_revision(run, query));
    struct key_span rest = kv_feed_get_range(query);
    uint64_t start_revision = UINT64_MAX;
    while (!key_span_is_empty(rest)) {
        struct kv_piece piece = kv_arrivals_find_piece(arrivals, rest);
        if (piece.arrival != NULL && piece.arrival->last_change_revision > after_revision) {
            reply->referral = refer(run, piece);
            return after_revision;
        }
        start_revision =
            MIN(start_revision, piece.arrival != NULL ? piece.arrival->revision : after_revision);
        rest = key_span_after_span(rest, piece.range, false);
    }
    return start_revision;
}

static bool read_changes(struct kv_run *run, const KvFeedQuery *query, KvFeedReply *reply,
                         struct status *status)
{
    const KvFeedChanges *asked = query->changes;
    uint64_t after_revision = asked->after_revision;
    uint64_t until_revision = get_last_revision(run, query);
    if (asked->until_revision != 0) {
        until_revision = MIN(until_revision, asked->until_revision);
    }
    reply->revision = after_revision;
    if (asked->next_sequence != 0) {
        reply->more = after_revision + 1 < until_revision;
        until_revision = after_revision + 1;
    } else if (after_revision < until_revision) {
        after_revision = trace(run, query, reply);
    } else {
        return true;
    }
    return reply->referral != NULL ||
           kv_feed_rows_read_changes(run, query, after_revision, until_revision, reply, status);
}

static bool is_behind(const struct kv_run *run, const KvFeedQuery *query)
{
    uint64_t revision = run->header->revision;
    switch (query->question_case) {
    case KV_QUESTION(CHANGES):
        if (query->changes->after_revision > revision - (query->changes->next_sequence != 0)) {
            return true;
        }
        break;
    case KV_QUESTION(CONTENTS):
        return query->contents->revision > revision;
    default:
        break;
    }
    return query->last_revision > revision;
}

static bool asks_about_past(const KvFeedQuery *query)
{
    return query->last_revision != 0 ||
           (query->question_case == KV_QUESTION(CHANGES) && query->changes->next_sequence != 0);
}

static bool check_owner(const struct kv_shard *shard, const KvFeedQuery *query,
                        struct status *status)
{
    return asks_about_past(query) || kv_shard_check_range(shard, kv_feed_get_range(query), status);
}

static bool is_well_formed(const KvFeedQuery *query)
{
    return query != NULL &&
           query->question_case != FLOTILLA__PEER__V1__KV_FEED_QUERY__QUESTION__NOT_SET &&
           !key_span_is_empty(kv_feed_get_range(query)) &&
           (query->question_case != KV_QUESTION(CONTENTS) || query->last_revision == 0);
}

static bool answer(struct kv_run *run, const KvFeedQuery *query, KvFeedReply *reply,
                   struct status *status)
{
    reply->shard_revision = run->header->revision;
    reply->behind = is_behind(run, query) ||
                    (kv_mode_is_loading(run->shard->shape->mode) && !asks_about_past(query));
    if (reply->behind) {
        return true;
    }
    switch (query->question_case) {
    case KV_QUESTION(LOCATE):
        return locate(run, query, reply, status);
    case KV_QUESTION(CHANGES):
        return read_changes(run, query, reply, status);
    case KV_QUESTION(LEASES):
        kv_feed_rows_read_leases(run, query, reply);
        return true;
    default:
        return kv_feed_rows_read_contents(run, query, reply, status);
    }
}

void kv_feed_queries_run(struct kv_run *run, struct slice query, struct machine_result *result)
{
    const KvFeedQuery *decoded =
        message_unpack(&flotilla__peer__v1__kv_feed_query__descriptor, query, run->arena);
    KvFeedReply reply = FLOTILLA__PEER__V1__KV_FEED_REPLY__INIT;
    if (run->entry != NULL || !is_well_formed(decoded)) {
        status_fail(&result->status, REASON_INVALID_ARGUMENT, "the feed's query is malformed");
    } else if (check_owner(run->shard, decoded, &result->status) &&
               answer(run, decoded, &reply, &result->status)) {
        message_append(&reply.base, &result->body);
    }
}
