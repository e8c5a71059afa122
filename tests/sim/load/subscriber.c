/* Joins a stream, the product's subscriber and the views. */
#include "tests/sim/load/subscriber.h"

#include <inttypes.h>
#include <stdio.h>

#include "tests/sim/checks/feed_situations.h"

enum { RECONNECT_US = 30 * 1000, LOOK_EVERY_MS = 50 };

static struct following *find_following(struct subscriber *subscriber, uint64_t selection_id)
{
    return subscriber->followings.items[selection_id - subscriber->first_id];
}

static struct following *get_following(void *subscriber, const struct feed_source *source)
{
    return find_following(subscriber, source->handshake->selection);
}

/* ---- What the product's subscriber hands on ---- */

#define TRACE(subscriber, source, format, ...)                                                   \
    SIM_TRACE((subscriber)->sim, "n%" PRIu64 " tells selection %" PRIu64 " of %s: " format,      \
              (subscriber)->node->id, (source)->handshake->selection, (source)->handshake->name, \
              __VA_ARGS__)

static void take_handshake(void *context, struct feed_source *source)
{
    struct subscriber *subscriber = context;
    TRACE(subscriber, source, "a handshake%s", source->handshake->complete ? ", complete" : "");
    if (source->context == NULL) {
        source->context =
            selection_view_take_source(&get_following(subscriber, source)->view, source->handshake);
        feed_situations_note_begin(source->context);
    }
    source_view_take_handshake(source->context, source->handshake, &subscriber->arena);
}

static void take_index(void *context, struct feed_source *source, const Flotilla__V1__Index *index)
{
    struct subscriber *subscriber = context;
    TRACE(subscriber, source, "%s", index->base_hash.len > 0 ? "a delta" : "an index");
    source_view_take_index(source->context, index);
}

static void add_waypoint(struct following *following, const struct feed_cursor *cursor)
{
    struct waypoint waypoint = {
        .view = selection_view_copy(&following->view, following->view.selection)};
    feed_cursor_encode(cursor, &waypoint.cursor);
    VECTOR_PUSH(&following->waypoints, waypoint);
}

static void take_batch(void *context, struct feed_source *source, const struct feed_batch *batch)
{
    struct subscriber *subscriber = context;
    struct following *following = get_following(subscriber, source);
    size_t row_count = batch->change_count + batch->record_count;
    TRACE(subscriber, source, "%zu rows of kind %d, to %" PRIu64 ", part %" PRIx64 "%s", row_count,
          (int)batch->kind,
          batch->record_count > 0 ? batch->records[0]->offset + row_count
                                  : batch->revision + batch->next_offset,
          batch->position != NULL ? batch->position->part : 0,
          batch->caught_up ? ", caught up" : "");
    following->rows += row_count;
    following->empty_frames += row_count == 0 && batch->kind == FEED_BATCH_CHANGES;
    following->caught_up_frames += batch->caught_up;
    source_view_take_batch(source->context, batch, &subscriber->arena);
    feed_situations_note_batch(source->context, batch, subscriber->node,
                               subscriber->reading_since_us);
    if (batch->caught_up || batch->position == NULL) {
        source_view_require_fresh(source->context, subscriber->node, subscriber->reading_since_us,
                                  batch->caught_up);
    }
    if (batch->position != NULL) {
        selection_view_take_position(&following->view, source->context);
        if (following->waypoints.count == 0 ||
            rng_chance(&subscriber->sim->rng, subscriber->waypoint_percent)) {
            add_waypoint(following, source->cursor);
        }
    }
}

static void take_stall(void *context, struct feed_source *source, const Flotilla__V1__Error *error)
{
    struct subscriber *subscriber = context;
    TRACE(subscriber, source, "a stall: %s", error->message);
    get_following(subscriber, source)->stalls++;
    source_view_take_stall(source->context);
    subscriber->must_leave |= rng_chance(&subscriber->sim->rng, subscriber->leaving_percent);
    SIM_REACH(subscriber->sim, FEED_STALLED);
}

static void take_source_end(void *context, struct feed_source *source,
                            const Flotilla__V1__Error *error)
{
    struct subscriber *subscriber = context;
    struct following *following = get_following(subscriber, source);
    TRACE(subscriber, source, "the end: %s", error != NULL ? error->message : "complete");
    selection_view_take_end(&following->view, source->context, error);
    if (error != NULL) {
        snprintf(following->end_reason, sizeof following->end_reason, "%s", error->reason);
    }
    if (error != NULL && strcmp(error->reason, "COMPACTED") == 0) {
        feed_situations_note_compacted(source->context, subscriber->reading_since_us);
    }
}

static void take_refusal(void *context, uint64_t selection_id, const Flotilla__V1__Error *error)
{
    struct subscriber *subscriber = context;
    SIM_TRACE(subscriber->sim, "selection %" PRIu64 " is refused: %s", selection_id,
              error->message);
    selection_view_take_refusal(&find_following(subscriber, selection_id)->view, error);
}

/* ---- Streams ---- */

static void disconnect(struct subscriber *subscriber)
{
    if (subscriber->call != NULL) {
        feed_call_close(subscriber->call);
    }
    subscriber->call = NULL;
    sim_cancel(subscriber->sim, &subscriber->resume);
    sim_cancel(subscriber->sim, &subscriber->reconnect);
}

static void reconnect_soon(struct subscriber *subscriber)
{
    disconnect(subscriber);
    sim_schedule(subscriber->sim, &subscriber->reconnect,
                 sim_draw_delay(subscriber->sim, RECONNECT_US));
}

void subscriber_connect(struct subscriber *subscriber, struct sim_node *node)
{
    if (!node->running) {
        reconnect_soon(subscriber);
        return;
    }
    SIM_TRACE(subscriber->sim, "a subscriber connects to n%" PRIu64, node->id);
    disconnect(subscriber);
    feed_subscriber_restart(subscriber->core);
    subscriber->node = node;
    subscriber->has_lost_frames = subscriber->must_leave = false;
    subscriber->reading_since_us = subscriber->sim->now_us;
    subscriber->call = feed_call_open(node, &subscriber->caller);
}

static void reconnect(struct sim *sim, struct event *event)
{
    subscriber_connect(CONTAINER_OF(event, struct subscriber, reconnect), sim_draw_member(sim));
}

static void resume(struct sim *sim, struct event *event)
{
    struct subscriber *subscriber = CONTAINER_OF(event, struct subscriber, resume);
    subscriber->reading_since_us = sim->now_us;
    feed_call_resume(subscriber->call);
}

static const Flotilla__V1__SubscribeRequest *build_request(struct feed_caller *caller,
                                                           struct arena *arena)
{
    struct subscriber *subscriber = CONTAINER_OF(caller, struct subscriber, caller);
    const Flotilla__V1__SubscribeRequest *request =
        feed_subscriber_build_request(subscriber->core, arena);
    for (size_t i = 0; request != NULL && i < request->n_add; i++) {
        const Flotilla__V1__Selection *sent = request->add[i];
        SIM_TRACE(subscriber->sim,
                  "selection %" PRIu64 " asks n%" PRIu64 " for \"%s\": start %d (%" PRIu64
                  "), %zu positions",
                  sent->id, subscriber->node->id, sent->group, (int)sent->start_case,
                  sent->from_offset, sent->n_cursor);
        selection_view_begin(&find_following(subscriber, sent->id)->view);
        subscriber->sim->situations[SITUATION_FEED_RESUMED] += sent->n_cursor > 0;
    }
    return request;
}

static void take_fault(struct subscriber *subscriber, const struct feed_fault *fault)
{
    SIM_TRACE(subscriber->sim, "a subscriber leaves n%" PRIu64 ": %s", subscriber->node->id,
              fault->message);
    bool is_noticed_loss = subscriber->has_lost_frames && fault->kind == FEED_FAULT_GAP;
    SIM_REQUIRE(is_noticed_loss || fault->kind == FEED_FAULT_UNAVAILABLE,
                "our subscriber refuses what n%" PRIu64 " sent: %s", subscriber->node->id,
                fault->message);
    subscriber->sim->situations[SITUATION_FEED_GAP_NOTICED] += is_noticed_loss;
    subscriber->must_leave = true;
}

static bool take_response(struct feed_caller *caller, struct slice response)
{
    struct subscriber *subscriber = CONTAINER_OF(caller, struct subscriber, caller);
    struct sim *sim = subscriber->sim;
    SIM_REQUIRE(!event_is_scheduled(&subscriber->resume), "a response came during a pause");
    struct feed_fault fault;
    if (rng_below(&sim->rng, 1000) < subscriber->loss_permille) {
        SIM_TRACE(sim, "FAULT a response of the feed is lost");
        subscriber->has_lost_frames = true;
    } else if (!feed_subscriber_take(subscriber->core, response, &fault)) {
        take_fault(subscriber, &fault);
    }
    if (subscriber->must_leave) {
        reconnect_soon(subscriber);
        return false;
    }
    bool pauses = rng_chance(&sim->rng, subscriber->pause_percent);
    if (pauses) {
        sim_schedule(sim, &subscriber->resume,
                     rng_below(&sim->rng, subscriber->max_pause_ms * US_PER_MS));
    }
    return !pauses;
}

static void take_stream_end(struct feed_caller *caller, const struct status *status)
{
    struct subscriber *subscriber = CONTAINER_OF(caller, struct subscriber, caller);
    SIM_REQUIRE(status->reason == REASON_CLOSED || status->reason == REASON_NO_QUORUM,
                "a feed ended with %s: %s", reason_get_name(status->reason), status->message);
    subscriber->call = NULL;
    reconnect_soon(subscriber);
}

/* ---- Its life and its selections ---- */

struct subscriber *subscriber_create(struct sim *sim, uint64_t first_id)
{
    struct subscriber *subscriber = ALLOC(struct subscriber);
    *subscriber = (struct subscriber){
        .sim = sim,
        .first_id = first_id,
        .caller = {build_request, take_response, take_stream_end},
        .reconnect.happen = reconnect,
        .resume.happen = resume,
    };
    subscriber->core = feed_subscriber_create(&(struct feed_subscriber_options){
        .context = subscriber,
        .on_handshake = take_handshake,
        .on_index = take_index,
        .on_batch = take_batch,
        .on_stall = take_stall,
        .on_end = take_source_end,
        .on_refusal = take_refusal,
    });
    return subscriber;
}

void subscriber_destroy(struct subscriber *subscriber)
{
    disconnect(subscriber);
    feed_subscriber_destroy(subscriber->core);
    VECTOR_FOREACH (following, &subscriber->followings) {
        VECTOR_FOREACH (waypoint, &(*following)->waypoints) {
            buffer_free(&waypoint->cursor);
            selection_view_free(&waypoint->view);
        }
        VECTOR_FREE(&(*following)->waypoints);
        selection_view_free(&(*following)->view);
    }
    VECTOR_FREE(&subscriber->followings);
    arena_free(&subscriber->arena);
    free(subscriber);
}

static void send_changes(struct subscriber *subscriber)
{
    if (subscriber->call != NULL) {
        feed_call_send(subscriber->call);
    }
}

static struct following *add(struct subscriber *subscriber, const struct selection_view *view,
                             struct feed_cursor *cursor)
{
    struct arena *arena = &subscriber->arena;
    Flotilla__V1__Selection *selection = message_unpack(
        &flotilla__v1__selection__descriptor, message_pack(&view->selection->base, arena), arena);
    selection->id = subscriber->first_id + subscriber->followings.count;
    struct following *following = ARENA_NEW(arena, struct following);
    following->subscriber = subscriber;
    following->view = selection_view_copy(view, selection);
    VECTOR_PUSH(&subscriber->followings, following);
    feed_subscriber_add(subscriber->core, selection, cursor, NULL);
    send_changes(subscriber);
    return following;
}

struct following *subscriber_add(struct subscriber *subscriber,
                                 const Flotilla__V1__Selection *selection)
{
    return add(subscriber, &(struct selection_view){.sim = subscriber->sim, .selection = selection},
               NULL);
}

struct following *subscriber_add_from(struct subscriber *subscriber,
                                      const struct waypoint *waypoint)
{
    struct feed_cursor cursor = {0};
    struct status status;
    SIM_REQUIRE(feed_cursor_decode(buffer_slice(&waypoint->cursor), &cursor, &status),
                "a stored cursor is refused: %s", status.message);
    return add(subscriber, &waypoint->view, &cursor);
}

void subscriber_drop(struct following *following)
{
    following->is_dropped = true;
    feed_subscriber_drop(following->subscriber->core, following->view.selection->id);
    send_changes(following->subscriber);
}

void subscriber_require_all(struct subscriber *subscriber, uint64_t limit_ms)
{
    struct sim *sim = subscriber->sim;
    uint64_t deadline_us = sim->now_us + limit_ms * US_PER_MS;
    VECTOR_FOREACH (following, &subscriber->followings) {
        const char *name = NULL;
        const char *lack = NULL;
        while (!(*following)->is_dropped &&
               (lack = selection_view_find_lack(&(*following)->view, &name)) != NULL) {
            SIM_REQUIRE(sim->now_us < deadline_us, "selection %" PRIu64 " still lacks %s of \"%s\"",
                        (*following)->view.selection->id, lack, name);
            /* A loss at the end of a source leaves no gap to notice. */
            if (subscriber->call != NULL &&
                (subscriber->has_lost_frames ||
                 census_is_shut_out(&sim->census, subscriber->node->id))) {
                reconnect_soon(subscriber);
            }
            sim_run_for(sim, LOOK_EVERY_MS);
        }
    }
}
