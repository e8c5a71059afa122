/* Builds and runs the feed's queries and a shard's controls. */
#include "tests/unit/machines/kv_feed_support.h"

#include "groups/feed/segment_reader.h"
#include "tests/unit/machines/reshape_support.h"

#define PEER_NEW(shard, name) \
    message_create(&flotilla__peer__v1__##name##__descriptor, &(shard)->arena)

struct key_span span_of(const char *start, const char *end)
{
    return (struct key_span){slice_from_text(start), slice_from_text(end)};
}

static KvFeedQuery *make_query(struct shard *shard, struct key_span range,
                               Flotilla__Peer__V1__KvFeedQuery__QuestionCase question)
{
    KvFeedQuery *query = PEER_NEW(shard, kv_feed_query);
    query->range_start = slice_to_field(range.start);
    query->range_end = slice_to_field(range.end);
    query->question_case = question;
    return query;
}

KvFeedQuery *query_changes(struct shard *shard, struct key_span range, uint64_t after_revision)
{
    KvFeedQuery *query = make_query(shard, range, KV_QUESTION(CHANGES));
    query->changes = PEER_NEW(shard, kv_feed_query__changes);
    query->changes->after_revision = after_revision;
    return query;
}

KvFeedQuery *query_locate(struct shard *shard, struct key_span range, uint64_t time_ms)
{
    KvFeedQuery *query = make_query(shard, range, KV_QUESTION(LOCATE));
    query->locate = PEER_NEW(shard, kv_feed_query__locate);
    query->locate->time_ms = time_ms;
    return query;
}

KvFeedQuery *query_contents(struct shard *shard, struct key_span range)
{
    KvFeedQuery *query = make_query(shard, range, KV_QUESTION(CONTENTS));
    query->contents = PEER_NEW(shard, kv_feed_query__contents);
    return query;
}

void query_continue(KvFeedQuery *query, const KvFeedReply *reply)
{
    if (query->question_case == KV_QUESTION(CHANGES)) {
        query->changes->after_revision = reply->revision;
        query->changes->next_sequence = reply->next_sequence;
    } else {
        query->contents->revision = reply->revision;
        query->contents->timeline_ms = reply->timeline_ms;
        query->contents->stopped_after = reply->stopped_after;
    }
}

static void *unpack_result(struct shard *shard, const ProtobufCMessageDescriptor *type)
{
    const struct machine_result *result = &shard->fixture->result;
    return status_is_ok(&result->status)
               ? message_unpack(type, buffer_slice(&result->body), &shard->arena)
               : NULL;
}

const KvFeedReply *shard_feed(struct shard *shard, const KvFeedQuery *query)
{
    machine_fixture_query(shard->fixture, kv_feed_pack_query(query, &shard->arena));
    KvFeedReply *reply = unpack_result(shard, &flotilla__peer__v1__kv_feed_reply__descriptor);
    if (reply == NULL) {
        return NULL;
    }
    if (reply->segment != NULL) {
        struct slice bytes;
        Flotilla__V1__Rows rows = FLOTILLA__V1__ROWS__INIT;
        assert_int_equal(reply->n_changes, 0);
        assert_null(segment_open(reply->segment, &shard->arena, &bytes));
        assert_null(segment_read_changes(bytes, &shard->arena, &rows));
        reply->n_changes = rows.n_changes;
        reply->changes = rows.changes;
    }
    assert_int_equal(reply->n_changes, reply->row_count);
    return reply;
}

void control_set_range(KvControl *control, struct key_span range)
{
    control->range_start = slice_to_field(range.start);
    control->range_end = slice_to_field(range.end);
}

KvControl *control_of(struct shard *shard, Flotilla__Disk__V1__KvControl__ActionCase action,
                      uint64_t copier)
{
    KvControl *control = KV_NEW(&shard->arena, control);
    control_set_range(control, shard_get_range(shard));
    control->copier = copier;
    control->action_case = action;
    if (action == KV_CONTROL(COPY)) {
        control->copy = KV_NEW(&shard->arena, copy);
    } else if (action == KV_CONTROL(PROMOTE)) {
        control->promote = KV_NEW(&shard->arena, control__promote);
    }
    return control;
}

const KvControlReply *shard_control(struct shard *shard, KvControl *control)
{
    KvCommand command = FLOTILLA__DISK__V1__KV_COMMAND__INIT;
    command.control = control;
    struct slice bytes = message_pack(&command.base, &shard->arena);
    if (control->action_case == KV_CONTROL(DESCRIBE)) {
        machine_fixture_query(shard->fixture, bytes);
    } else {
        machine_fixture_apply(shard->fixture, bytes);
    }
    return unpack_result(shard, &flotilla__disk__v1__kv_control_reply__descriptor);
}

const KvMode *shard_get_mode(struct shard *shard)
{
    return shard_control(shard, CONTROL_OF(shard, DESCRIBE, 0))->mode;
}
