/* A lane's states: what it makes of the feed's events, and of the outcomes of its calls. */
#include "groups/mirror/lane.h"

enum {
    MAX_PAUSE_DOUBLINGS = 6,
    FIRST_PAUSE_MS = COPIER_MAX_PAUSE_MS >> MAX_PAUSE_DOUBLINGS,
    UPDATE_PAUSE_MS = 100, /* While the mirror's shards are being split. */
};

#define NEVER UINT64_MAX

static void tell(const struct lane *lane, enum copier_news news, const struct status *status)
{
    const struct copier_options *options = &lane->commons->options;
    options->tell(options->context, news, lane->name, status);
}

/* In `arena`, or for NULL to be given to replace_message(). */
static void *clone_message(const ProtobufCMessage *message, struct arena *arena)
{
    struct buffer bytes = {0};
    message_append(message, &bytes);
    void *clone = arena != NULL ? message_unpack(message->descriptor, buffer_slice(&bytes), arena)
                                : protobuf_c_message_unpack(message->descriptor, NULL, bytes.size,
                                                            bytes.data);
    buffer_free(&bytes);
    return clone;
}

static void *replace_message(void *old, const ProtobufCMessage *message)
{
    protobuf_c_message_free_unpacked(old, NULL);
    return message != NULL ? clone_message(message, NULL) : NULL;
}

/* ---- Following ---- */

static void unfollow(struct lane *lane)
{
    if (lane->selection_id != 0) {
        feed_subscriber_drop(lane->commons->subscriber, lane->selection_id);
        lane->selection_id = 0;
    }
}

/* Takes the cursor over. Without one it follows from now. */
static void follow(struct lane *lane, struct feed_cursor *cursor)
{
    Flotilla__V1__Selection selection = FLOTILLA__V1__SELECTION__INIT;
    selection.id = lane->selection_id = ++lane->commons->last_selection_id;
    selection.interval_ms = lane->commons->options.interval_ms;
    if (lane_is_log(lane)) {
        selection.target_case = FLOTILLA__V1__SELECTION__TARGET_GROUP;
        selection.group = lane->name;
    } else {
        selection.target_case = FLOTILLA__V1__SELECTION__TARGET_KEYSPACE;
        selection.keyspace = lane->name;
    }
    if (cursor != NULL) {
        selection.start_case = FLOTILLA__V1__SELECTION__START_CONTENTS;
        selection.contents = true;
    }
    feed_subscriber_add(lane->commons->subscriber, &selection, cursor, lane);
}

/* The queue is cleared only between calls, since its first copy may be on its way. */
static void end(struct lane *lane, const struct status *status)
{
    unfollow(lane);
    lane->state = LANE_ENDED;
    lane->ending = *status;
    tell(lane, status_is_ok(status) ? COPIER_FINISHES : COPIER_STOPS, status);
}

static void set_back(struct lane *lane, enum copier_news news, const struct status *status)
{
    unfollow(lane);
    lane->state = lane->state == LANE_INTRODUCING ? LANE_INTRODUCING : LANE_OPENING;
    lane->due_ms = lane_get_now_ms(lane) +
                   ((uint64_t)FIRST_PAUSE_MS << MIN(lane->setback_count, MAX_PAUSE_DOUBLINGS));
    lane->setback_count++;
    lane->recopies |= news == COPIER_RECOPIES;
    tell(lane, news, status);
}

struct lane *lane_create(struct lane_commons *commons, const Flotilla__V1__ListedSource *listed)
{
    struct lane *lane = ALLOC(struct lane);
    lane->commons = commons;
    lane->name = alloc_string(listed->name);
    lane->mirror_name = alloc_format(
        "%s%s", commons->options.mirror_name,
        commons->options.is_prefix ? listed->name + strlen(commons->options.name) : "");
    buffer_assign(&lane->listed_identity, slice_from_field(listed->source->identity));
    lane->etcd = listed->etcd;
    flotilla__v1__retention__init(&lane->retention);
    if (listed->retention != NULL) {
        lane->retention.max_age_ms = listed->retention->max_age_ms;
        lane->retention.max_bytes = listed->retention->max_bytes;
    }
    flotilla__v1__mirror_handle__init(&lane->handle);
    TAILQ_INIT(&lane->queue);
    return lane;
}

void lane_destroy(struct lane *lane)
{
    lane_clear_queue(lane);
    lane_log_free(lane);
    lane_users_reset(lane);
    feed_cursor_free(&lane->cursor);
    buffer_free(&lane->cut_key);
    buffer_free(&lane->listed_identity);
    replace_message(lane->original, NULL);
    replace_message(lane->shards, NULL);
    free(lane->name);
    free(lane->mirror_name);
    free(lane);
}

/* ---- The feed's events ---- */

static void finish_introduction(struct lane *lane)
{
    if (lane->state == LANE_INTRODUCING) {
        unfollow(lane);
        lane->state = LANE_OPENING;
    }
}

static void take_handshake(void *context, struct feed_source *source)
{
    (void)context;
    struct lane *lane = source->context;
    const Flotilla__V1__Handshake *known = lane->original;
    const Flotilla__V1__Handshake *heard = source->handshake;
    if (known != NULL &&
        !(slice_equal(slice_from_field(known->identity), slice_from_field(heard->identity)) &&
          slice_equal(slice_from_field(known->lineage), slice_from_field(heard->lineage)))) {
        end(lane, &(struct status){REASON_LINEAGE_MISMATCH,
                                   "another source, or another history, now has the original's "
                                   "name; copy it to another name, or delete the mirror first"});
        return;
    }
    lane->original = replace_message(lane->original, &heard->base);
    lane->update_due_ms = 0;
    if (lane_is_log(lane)) {
        finish_introduction(lane);
    }
}

static void take_index(void *context, struct feed_source *source, const Flotilla__V1__Index *index)
{
    (void)context;
    struct lane *lane = source->context;
    if (lane_is_log(lane)) {
        lane_log_take_index(lane, index);
    } else if (source->shards != NULL) {
        lane->shards = replace_message(lane->shards, &source->shards->base);
        lane->update_due_ms = 0;
        finish_introduction(lane);
    }
}

static void await_survey(struct lane *lane)
{
    lane->awaited_survey = lane->commons->survey_count + 1;
    lane->log.survey_was_late = false;
    lane->commons->wants_survey = true;
}

/* A frame may have waited long on its way, so the time of its last row is trusted first. */
static uint64_t date_batch(const struct lane *lane, const struct feed_batch *batch)
{
    if (batch->record_count > 0) {
        return batch->records[batch->record_count - 1]->time_ms;
    }
    if (!batch->caught_up) {
        return 0;
    }
    uint64_t time_ms =
        batch->change_count > 0 ? batch->changes[batch->change_count - 1]->time_ms : 0;
    return time_ms != 0 ? time_ms : lane->commons->options.wall_ms(lane->commons->options.context);
}

static void take_batch(void *context, struct feed_source *source, const struct feed_batch *batch)
{
    (void)context;
    struct lane *lane = source->context;
    if (!lane_is_log(lane)) {
        lane_keys_take_batch(lane, batch);
    } else if (!lane_log_take_batch(lane, batch)) {
        set_back(lane, COPIER_RECOPIES,
                 &(struct status){REASON_COMPACTED, "the feed has left records out"});
        return;
    } else if (batch->caught_up && !lane->has_caught_up) {
        await_survey(lane);
    }
    lane->has_caught_up |= batch->caught_up;
    if (batch->position != NULL) {
        feed_cursor_advance(&lane->cursor, batch->position);
    }
    struct copy *last = TAILQ_LAST(&lane->queue, copy_queue);
    uint64_t *time_ms = last != NULL ? &last->time_ms : &lane->time_ms;
    uint64_t date_ms = date_batch(lane, batch);
    *time_ms = MAX(*time_ms, date_ms);
    if (batch->caught_up && last == NULL) {
        lane->setback_count = 0;
    }
}

void lane_take_feed_error(struct lane *lane, const Flotilla__V1__Error *error)
{
    struct status status;
    enum reason reason = reason_find(error->reason);
    status_fail(&status, reason != REASON_OK ? reason : REASON_VERSION_UNSUPPORTED, "%s",
                error->message);
    if (reason == REASON_COMPACTED) {
        set_back(lane, COPIER_RECOPIES, &status);
    } else {
        end(lane, &status);
    }
}

static void take_end(void *context, struct feed_source *source, const Flotilla__V1__Error *error)
{
    (void)context;
    struct lane *lane = source->context;
    if (error != NULL) {
        lane_take_feed_error(lane, error);
    } else if (lane->state == LANE_INTRODUCING) {
        set_back(lane, COPIER_RETRIES,
                 &(struct status){REASON_CLOSED, "the feed ended before it gave the shards"});
    } else if (lane_is_log(lane)) {
        lane->is_complete = true;
        lane_log_take_batch(lane, &(struct feed_batch){0}); /* For a last change of the index. */
        await_survey(lane);
    } else {
        lane->is_complete = lane->seals = true;
        lane->update_due_ms = 0;
    }
}

void lane_set_callbacks(struct feed_subscriber_options *options)
{
    options->takes_parts = true;
    options->on_handshake = take_handshake;
    options->on_index = take_index;
    options->on_batch = take_batch;
    options->on_end = take_end;
}

/* ---- Calls ---- */

static struct copier_call build_opening(struct lane *lane, struct arena *arena)
{
    Flotilla__V1__OpenMirrorRequest request = FLOTILLA__V1__OPEN_MIRROR_REQUEST__INIT;
    request.name = lane->mirror_name;
    request.original = lane->original;
    request.shards = lane->shards;
    request.retention = &lane->retention;
    request.etcd = lane->etcd;
    request.copier_id = lane->commons->options.id;
    request.handle = lane->handle.copier != 0 ? &lane->handle : NULL;
    return (struct copier_call){COPIER_OPEN_MIRROR, clone_message(&request.base, arena)};
}

static bool has_copied_all(const struct lane *lane)
{
    return TAILQ_EMPTY(&lane->queue) && (!lane->etcd || lane->users.has_looked);
}

static struct copier_call build_update(struct lane *lane, struct arena *arena)
{
    Flotilla__V1__UpdateMirrorRequest request = FLOTILLA__V1__UPDATE_MIRROR_REQUEST__INIT;
    request.handle = &lane->handle;
    request.original = lane->original;
    request.shards = lane->shards;
    request.seal = lane->seals && has_copied_all(lane);
    request.etcd_auth = lane->users.unsent;
    struct copier_call call = {COPIER_UPDATE_MIRROR, clone_message(&request.base, arena)};
    lane->users.unsent = replace_message(lane->users.unsent, NULL);
    lane->update_due_ms = NEVER;
    return call;
}

static struct copier_call build_fetch(struct lane *lane, struct arena *arena)
{
    Flotilla__V1__ReadCheckpointRequest request = FLOTILLA__V1__READ_CHECKPOINT_REQUEST__INIT;
    request.group = lane->name;
    request.page_token = slice_to_field(buffer_slice(&lane->log.page_token));
    return (struct copier_call){COPIER_READ_CHECKPOINT, clone_message(&request.base, arena)};
}

static bool is_due(uint64_t time_ms, uint64_t now_ms, uint64_t *due_ms)
{
    if (time_ms > now_ms) {
        *due_ms = MIN(*due_ms, time_ms);
    }
    return time_ms <= now_ms;
}

bool lane_next_call(struct lane *lane, struct copier_call *call, uint64_t *due_ms,
                    struct arena *arena)
{
    if (lane->state != LANE_COPYING) {
        lane_clear_queue(lane);
    }
    uint64_t now_ms = lane_get_now_ms(lane);
    if (lane->state == LANE_INTRODUCING) {
        if (lane->selection_id == 0 && is_due(lane->due_ms, now_ms, due_ms)) {
            follow(lane, NULL);
        }
        return false;
    }
    if (lane->state == LANE_OPENING && is_due(lane->due_ms, now_ms, due_ms)) {
        *call = build_opening(lane, arena);
    } else if (lane->state == LANE_COPYING && lane->etcd &&
               is_due(lane->users.due_ms, now_ms, due_ms)) {
        *call = lane_users_ask(lane, arena);
    } else if (lane->state == LANE_COPYING && is_due(lane->update_due_ms, now_ms, due_ms)) {
        *call = build_update(lane, arena);
    } else if (lane->state == LANE_COPYING && !TAILQ_EMPTY(&lane->queue)) {
        *call = lane_prepare_copy(lane);
    } else if (lane->state == LANE_COPYING && lane->log.fetching) {
        *call = build_fetch(lane, arena);
    } else {
        return false;
    }
    return true;
}

static void take_opening(struct lane *lane, const Flotilla__V1__OpenMirrorResponse *opened)
{
    if (opened->handle == NULL || opened->progress == NULL ||
        (lane_is_log(lane) && opened->extent == NULL)) {
        end(lane, &(struct status){REASON_VERSION_UNSUPPORTED, "the server's reply is incomplete"});
        return;
    }
    lane->handle = *opened->handle;
    lane->handle.base.n_unknown_fields = 0;
    /* A shard refuses changes in the middle of a cut, which only another cut can end. */
    bool resumes = !lane->recopies && !(lane->was_refused && opened->loading);
    struct slice stored = resumes ? slice_from_field(opened->progress->cursor) : SLICE_EMPTY;
    struct feed_cursor cursor = {0};
    struct status status;
    feed_cursor_free(&lane->cursor);
    if (stored.size > 0 && !(feed_cursor_decode(stored, &lane->cursor, &status) &&
                             feed_cursor_decode(stored, &cursor, &status))) {
        end(lane, &status);
        return;
    }
    lane->state = LANE_COPYING;
    lane->time_ms = stored.size > 0 ? MAX(lane->time_ms, opened->progress->time_ms) : 0;
    lane->recopies = lane->was_refused = false;
    lane->has_caught_up = lane->is_complete = lane->seals = false;
    lane->awaited_survey = 0;
    lane->update_due_ms = NEVER;
    lane_users_reset(lane);
    if (lane_is_log(lane)) {
        lane_log_start(lane, opened);
    }
    follow(lane, &cursor);
}

static void take_failure(struct lane *lane, enum copier_method method, const struct status *status)
{
    enum reason reason = status->reason;
    bool is_verdict = reason == REASON_ALREADY_EXISTS || reason == REASON_NOT_FOUND ||
                      reason == REASON_LINEAGE_MISMATCH || reason == REASON_PRECONDITION_FAILED;
    if (reason_is_hopeless(reason) || (method == COPIER_OPEN_MIRROR && is_verdict)) {
        end(lane, status);
        return;
    }
    lane->was_refused |= method == COPIER_COPY_CHANGES && reason == REASON_PRECONDITION_FAILED;
    set_back(lane, COPIER_RETRIES, status);
}

static void take_update(struct lane *lane, const Flotilla__V1__UpdateMirrorRequest *request,
                        const Flotilla__V1__UpdateMirrorResponse *response)
{
    if (request->seal && !response->unfinished) {
        end(lane, &(struct status){0});
    } else if (response->unfinished || lane->seals) {
        lane->update_due_ms = lane_get_now_ms(lane) + UPDATE_PAUSE_MS;
    }
}

void lane_finish_call(struct lane *lane, const struct copier_call *call,
                      const struct status *status, const void *response)
{
    if (lane->state != (call->method == COPIER_OPEN_MIRROR ? LANE_OPENING : LANE_COPYING)) {
        return;
    }
    if (call->method == COPIER_READ_CHECKPOINT) {
        lane_log_take_page(lane, response);
    } else if (call->method == COPIER_READ_BACKUP) {
        lane_users_take(lane, status, response);
    } else if (!status_is_ok(status)) {
        take_failure(lane, call->method, status);
    } else if (call->method == COPIER_OPEN_MIRROR) {
        take_opening(lane, response);
    } else if (call->method == COPIER_UPDATE_MIRROR) {
        take_update(lane, (const void *)call->request, response);
    } else {
        if (call->method == COPIER_COPY_RECORDS) {
            lane->log.copy_count++;
            lane->log.upload = MAX(lane->log.upload,
                                   ((const Flotilla__V1__CopyRecordsResponse *)response)->upload);
        }
        lane->setback_count = 0;
        lane_remove_copy(lane);
    }
}

bool lane_is_current(const struct lane *lane)
{
    return lane->state == LANE_ENDED ||
           (lane->state == LANE_COPYING && lane->has_caught_up && !lane->original->complete &&
            lane->awaited_survey == 0 && lane->update_due_ms == NEVER && has_copied_all(lane));
}
