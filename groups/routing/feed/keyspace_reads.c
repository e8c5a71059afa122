/* A part asks the shard that holds its range now. That may refer it to a group that held some of
 * the range before, where it reads up to the hand-over, and then it asks the present one again. */
#include "groups/routing/feed/keyspace_reads.h"

#include "groups/machines/segment.h"
#include "groups/routing/feed/frames.h"
#include "groups/routing/feed/keyspace_tail.h"

enum { MAX_LOST_CUTS = 8 };

static KvFeedQuery start_query(const struct part *part)
{
    struct feed_hub *hub = part->source->hub;
    struct key_span keys = key_span_of_prefix(part->source->selection->key_prefix, &hub->scratch);
    KvFeedQuery query = FLOTILLA__PEER__V1__KV_FEED_QUERY__INIT;
    query.range_start = slice_to_field(part->range.start);
    query.range_end = slice_to_field(part->range.end);
    query.key_start = slice_to_field(keys.start);
    query.key_end = slice_to_field(keys.end);
    query.last_revision = part->keyspace.former_revision;
    query.max_bytes = hub->tuning.page_bytes;
    return query;
}

static void ask(struct part *part, const KvFeedQuery *query, host_reply_handler *on_reply)
{
    part_ask(part,
             (struct host_request){
                 .kind = HOST_STALE_READ,
                 .group_id = part->keyspace.asked_group_id,
                 .payload = kv_feed_pack_query(query, &part->source->hub->scratch),
                 .on_reply = on_reply,
             },
             query->question_case == KV_QUESTION(LOCATE) ? SLOTS_OF_QUESTION : SLOTS_OF_PAGE);
}

static void follow_referral(struct part *part, const KvReferral *referral)
{
    struct slice start = slice_from_field(referral->range_start);
    struct slice end = slice_from_field(referral->range_end);
    struct part *referred = part;
    if (!slice_equal(start, part->range.start)) {
        referred = part_split(part, start);
    }
    if (!slice_equal(end, referred->range.end)) {
        part_split(referred, end);
    }
    referred->keyspace.former_group_id = referral->group_id;
    referred->keyspace.former_revision = referral->last_revision;
    referred->keyspace.catalog_checked = false;
}

static void leave_former_group(struct part *part)
{
    part->keyspace.former_group_id = 0;
    part->keyspace.former_revision = 0;
}

/* NULL if the reply has been dealt with. */
static const KvFeedReply *open_reply(struct part *part, const struct host_reply *reply)
{
    if (reply->status->reason == REASON_COMPACTED) {
        source_end_failed(part->source, reply->status);
        return NULL;
    }
    const KvFeedReply *answer =
        part_take_reply(part, reply, &flotilla__peer__v1__kv_feed_reply__descriptor);
    if (answer != NULL && answer->behind) {
        part_rest(part, REASON_OK);
        return NULL;
    }
    if (answer != NULL && answer->referral != NULL) {
        part->keyspace.reads_alone = false;
        follow_referral(part, answer->referral);
        part_go_on(part);
        return NULL;
    }
    return answer;
}

/* ---- The goal, and the start ---- */

static void take_goal(void *context, const struct host_reply *reply)
{
    const KvFeedReply *answer = open_reply(context, reply);
    if (answer != NULL) {
        part_reach_goal(context, answer->revision);
    }
}

void keyspace_ask_goal(struct part *part)
{
    KvFeedLocate now = FLOTILLA__PEER__V1__KV_FEED_QUERY__LOCATE__INIT;
    KvFeedQuery query = start_query(part);
    query.last_revision = 0;
    query.question_case = KV_QUESTION(LOCATE);
    query.locate = &now;
    part_ask(part,
             (struct host_request){
                 .kind = HOST_READ,
                 .group_id = part->tail->group_id,
                 .payload = kv_feed_pack_query(&query, &part->source->hub->scratch),
                 .on_reply = take_goal,
             },
             SLOTS_OF_QUESTION);
}

static void take_start(void *context, const struct host_reply *reply)
{
    struct part *part = context;
    const KvFeedReply *answer = open_reply(part, reply);
    if (answer == NULL) {
        return;
    }
    if (part->keyspace.former_group_id == 0 && answer->shard_revision < part->goal) {
        part_rest(part, REASON_OK);
        return;
    }
    if (!slice_equal(slice_from_field(answer->range_end), part->range.end)) {
        part_split(part, slice_from_field(answer->range_end));
    }
    leave_former_group(part);
    part->phase = PHASE_CHANGES;
    part->mark = answer->revision;
    part_go_on(part);
}

static void ask_start(struct part *part)
{
    KvFeedLocate locate = FLOTILLA__PEER__V1__KV_FEED_QUERY__LOCATE__INIT;
    locate.time_ms = part->since_time_ms;
    KvFeedQuery query = start_query(part);
    query.question_case = KV_QUESTION(LOCATE);
    query.locate = &locate;
    ask(part, &query, take_start);
}

/* ---- Contents ---- */

static void take_contents(void *context, const struct host_reply *reply)
{
    struct part *part = context;
    struct keyspace_progress *progress = &part->keyspace;
    if (reply->status->reason == REASON_COMPACTED && ++progress->lost_cut_count < MAX_LOST_CUTS) {
        progress->cut_revision = 0;
        part_end_read(part);
        part_go_on(part);
        return;
    }
    const KvFeedReply *answer = open_reply(part, reply);
    if (answer == NULL) {
        return;
    }
    bool is_first = progress->cut_revision == 0;
    if (answer->segment == NULL || (is_first && answer->revision < part->goal)) {
        part_rest(part, REASON_OK);
        return;
    }
    part->mark = progress->cut_revision = answer->revision;
    progress->cut_timeline_ms = answer->timeline_ms;
    buffer_assign(&progress->cut_stopped_after, slice_from_field(answer->stopped_after));
    if (!answer->more) {
        buffer_free(&progress->cut_stopped_after);
        part->phase = PHASE_CHANGES;
        part->nearby = is_first;
    }
    answer->segment->first = is_first;
    answer->segment->continued = answer->more;
    frames_send_segment(part, answer->segment);
    part_go_on(part);
}

static void ask_contents(struct part *part)
{
    const struct keyspace_progress *progress = &part->keyspace;
    KvFeedContents contents = FLOTILLA__PEER__V1__KV_FEED_QUERY__CONTENTS__INIT;
    if (progress->cut_revision != 0) {
        contents.revision = progress->cut_revision;
        contents.timeline_ms = progress->cut_timeline_ms;
        contents.stopped_after = slice_to_field(buffer_slice(&progress->cut_stopped_after));
    }
    KvFeedQuery query = start_query(part);
    query.question_case = KV_QUESTION(CONTENTS);
    query.contents = &contents;
    ask(part, &query, take_contents);
}

/* ---- History ---- */

/* Even a page without rows is sent if it begins or ends a run. */
static void send_history(struct part *part, const KvFeedReply *answer)
{
    bool continued = answer->next_sequence != 0;
    if (answer->row_count == 0 && continued == (part->source->running == part)) {
        return;
    }
    if (part_wants_segment(part)) {
        Flotilla__V1__Segment *segment = answer->segment;
        if (segment == NULL) {
            segment = segment_seal(&(struct segment_writer){0},
                                   FLOTILLA__V1__SEGMENT_KIND__SEGMENT_KIND_HISTORY,
                                   &part->source->hub->scratch);
        }
        segment->continued = continued;
        frames_send_segment(part, segment);
        return;
    }
    Flotilla__V1__Rows rows = FLOTILLA__V1__ROWS__INIT;
    rows.changes = answer->changes;
    rows.n_changes = answer->n_changes;
    rows.continued = continued;
    frames_send_rows(part, &rows);
}

static void take_history(void *context, const struct host_reply *reply)
{
    struct part *part = context;
    struct keyspace_progress *progress = &part->keyspace;
    const KvFeedReply *answer = open_reply(part, reply);
    if (answer == NULL) {
        return;
    }
    bool has_moved =
        answer->revision > part->mark || answer->next_sequence != progress->next_sequence;
    if (answer->segment != NULL && answer->more && progress->next_sequence == 0 &&
        answer->next_sequence == 0) {
        shelf_keep(part, answer->segment, answer->revision);
    }
    part->has_read_history = true;
    part->mark = answer->revision;
    progress->next_sequence = answer->next_sequence;
    send_history(part, answer);
    part->nearby = part->nearby && !answer->more;
    if (progress->former_group_id != 0 && part->mark >= progress->former_revision) {
        leave_former_group(part);
        has_moved = true;
    }
    if (has_moved) {
        progress->reads_alone = false;
        part_go_on(part);
    } else if (!part_try_settling(part)) {
        part_rest(part, REASON_OK);
    }
}

static void ask_history(struct part *part)
{
    KvFeedChanges changes = FLOTILLA__PEER__V1__KV_FEED_QUERY__CHANGES__INIT;
    if (part->keyspace.former_group_id == 0 && shelf_try_sending(part, &changes.until_revision)) {
        return;
    }
    changes.after_revision = part->mark;
    changes.next_sequence = part->keyspace.next_sequence;
    changes.previous_values = part->source->selection->previous_values;
    changes.as_segment = part_wants_segment(part);
    KvFeedQuery query = start_query(part);
    query.question_case = KV_QUESTION(CHANGES);
    query.changes = &changes;
    ask(part, &query, take_history);
}

/* ---- Choosing ---- */

static void take_catalog_reply(void *context, const struct host_reply *reply)
{
    struct part *part = context;
    part_end_read(part);
    part->keyspace.catalog_checked = status_is_ok(reply->status);
    if (part->keyspace.catalog_checked) {
        part_go_on(part);
    } else {
        part_rest(part, reply->status->reason);
    }
}

/* A replica may know of a group before this node's directory does. */
static void miss_group(struct part *part)
{
    if (!part->keyspace.catalog_checked) {
        part_ask(part, hub_make_catalog_read(part->source->hub, take_catalog_reply, part),
                 SLOTS_OF_QUESTION);
        return;
    }
    struct status status;
    status_fail(&status, REASON_COMPACTED,
                "the next changes were in a shard that has merged, and its history has expired; "
                "start again from the current contents");
    source_end_failed(part->source, &status);
}

void keyspace_read(struct part *part)
{
    struct keyspace_progress *progress = &part->keyspace;
    bool is_inside = progress->next_sequence != 0;
    if (!is_inside) {
        progress->asked_group_id =
            progress->former_group_id != 0 ? progress->former_group_id : part->tail->group_id;
    }
    if (directory_get_group(hub_get_directory(part->source->hub), progress->asked_group_id) ==
        NULL) {
        miss_group(part);
    } else if (part->phase == PHASE_TIME) {
        ask_start(part);
    } else if (part->phase == PHASE_CONTENTS) {
        ask_contents(part);
    } else if (!is_inside && progress->former_group_id == 0 && crowd_wants(part)) {
        part_enter(part, PART_CROWDED);
    } else {
        ask_history(part);
    }
}
