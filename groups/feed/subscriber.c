/* Keeps the selections across streams, and on each stream finds every frame's source and checks
 * that it is the next. */
#include "groups/feed/subscriber.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/assert.h"
#include "base/containers.h"
#include "groups/feed/source.h"

#define BODY(name) FLOTILLA__V1__FRAME__BODY_##name

enum { REQUEST_TARGET_BYTES = 256 * KIB, SELECTIONS_PER_REQUEST = 1024 };

struct selection {
    uint64_t id;
    struct buffer packed; /* Without its cursor. */
    struct feed_cursor cursor;
    void *context;
    bool is_group_prefix;
    /* Instead of now. A prefix without groups has no position to say when its "now" was, but then
     * every group that it meets later is new. */
    bool starts_at_contents;
    enum { SELECTION_UNSENT, SELECTION_SENT, SELECTION_ENDED } state;
    bool is_awaited; /* Its sources have yet to be introduced. */
    TAILQ_ENTRY(selection) unsent_link;
    LIST_HEAD(, ordinal) ordinals;
    UT_hash_handle hh;
};

struct ordinal {
    uint64_t number;
    uint64_t next_sequence;
    struct selection *selection; /* NULL once that is dropped: its frames are only counted. */
    struct source source;
    LIST_ENTRY(ordinal) link;
    UT_hash_handle hh;
};

struct feed_subscriber {
    struct source_commons commons;
    struct selection *selections;
    TAILQ_HEAD(, selection) unsent;
    VECTOR(uint64_t) unsent_drops;
    struct ordinal *ordinals;
    uint64_t next_ordinal;
    bool is_halted;
    struct arena response_arena;
};

/* ---- Selections ---- */

struct feed_subscriber *feed_subscriber_create(const struct feed_subscriber_options *options)
{
    struct feed_subscriber *subscriber = ALLOC(struct feed_subscriber);
    subscriber->commons.options = *options;
    if (options->max_joined_bytes == 0) {
        subscriber->commons.options.max_joined_bytes = FEED_DEFAULT_JOINED_BYTES;
    }
    TAILQ_INIT(&subscriber->unsent);
    return subscriber;
}

static struct selection *find_selection(const struct feed_subscriber *subscriber, uint64_t id)
{
    struct selection *selection = NULL;
    HASH_FIND_U64(subscriber->selections, &id, selection);
    return selection;
}

static void set_awaited(struct feed_subscriber *subscriber, struct selection *selection,
                        bool is_awaited)
{
    struct feed_counts *counts = &subscriber->commons.counts;
    counts->behind = counts->behind - selection->is_awaited + is_awaited;
    selection->is_awaited = is_awaited;
}

static void queue_selection(struct feed_subscriber *subscriber, struct selection *selection)
{
    selection->state = SELECTION_UNSENT;
    TAILQ_INSERT_TAIL(&subscriber->unsent, selection, unsent_link);
    set_awaited(subscriber, selection, true);
}

void feed_subscriber_add(struct feed_subscriber *subscriber,
                         const Flotilla__V1__Selection *selection, struct feed_cursor *cursor,
                         void *context)
{
    ASSERT(find_selection(subscriber, selection->id) == NULL);
    struct selection *added = ALLOC(struct selection);
    added->id = selection->id;
    added->context = context;
    added->is_group_prefix = selection->target_case == FLOTILLA__V1__SELECTION__TARGET_GROUP_PREFIX;
    Flotilla__V1__Selection bare = *selection;
    bare.n_cursor = 0;
    message_append(&bare.base, &added->packed);
    if (cursor != NULL) {
        added->cursor = *cursor;
        *cursor = (struct feed_cursor){0};
    }
    HASH_ADD_U64(subscriber->selections, id, added);
    queue_selection(subscriber, added);
    subscriber->commons.counts.selections++;
}

static void end_selection(struct feed_subscriber *subscriber, struct selection *selection)
{
    if (selection->state == SELECTION_UNSENT) {
        TAILQ_REMOVE(&subscriber->unsent, selection, unsent_link);
    }
    subscriber->commons.counts.selections -= selection->state != SELECTION_ENDED;
    selection->state = SELECTION_ENDED;
    set_awaited(subscriber, selection, false);
}

static void detach(struct ordinal *ordinal)
{
    static const struct feed_cursor no_cursor;
    if (ordinal->selection != NULL) {
        LIST_REMOVE(ordinal, link);
        ordinal->selection = NULL;
        ordinal->source.shown.cursor = &no_cursor;
        ordinal->source.commons->counts.sources--;
        source_set_progress(&ordinal->source, false, false);
    }
}

static void free_selection(struct selection *selection)
{
    feed_cursor_free(&selection->cursor);
    buffer_free(&selection->packed);
    free(selection);
}

void feed_subscriber_drop(struct feed_subscriber *subscriber, uint64_t selection_id)
{
    struct selection *selection = find_selection(subscriber, selection_id);
    ASSERT(selection != NULL);
    if (selection->state == SELECTION_SENT) {
        VECTOR_PUSH(&subscriber->unsent_drops, selection_id);
    }
    end_selection(subscriber, selection);
    while (!LIST_EMPTY(&selection->ordinals)) {
        detach(LIST_FIRST(&selection->ordinals));
    }
    HASH_DEL(subscriber->selections, selection);
    free_selection(selection);
}

const struct feed_cursor *feed_subscriber_get_cursor(const struct feed_subscriber *subscriber,
                                                     uint64_t selection_id)
{
    const struct selection *selection = find_selection(subscriber, selection_id);
    ASSERT(selection != NULL);
    return &selection->cursor;
}

struct feed_counts feed_subscriber_count(const struct feed_subscriber *subscriber)
{
    return subscriber->commons.counts;
}

/* ---- Streams ---- */

static void free_ordinal(struct ordinal *ordinal)
{
    detach(ordinal);
    source_free(&ordinal->source);
    free(ordinal);
}

void feed_subscriber_restart(struct feed_subscriber *subscriber)
{
    struct ordinal *ordinal = subscriber->ordinals;
    HASH_CLEAR(hh, subscriber->ordinals);
    while (ordinal != NULL) {
        struct ordinal *next = ordinal->hh.next;
        free_ordinal(ordinal);
        ordinal = next;
    }
    TAILQ_INIT(&subscriber->unsent);
    for (struct selection *each = subscriber->selections; each != NULL; each = each->hh.next) {
        if (each->state != SELECTION_ENDED) {
            queue_selection(subscriber, each);
        }
    }
    VECTOR_FREE(&subscriber->unsent_drops);
    subscriber->next_ordinal = 0;
    subscriber->is_halted = false;
}

void feed_subscriber_destroy(struct feed_subscriber *subscriber)
{
    feed_subscriber_restart(subscriber);
    struct selection *selection = subscriber->selections;
    HASH_CLEAR(hh, subscriber->selections);
    while (selection != NULL) {
        struct selection *next = selection->hh.next;
        free_selection(selection);
        selection = next;
    }
    arena_free(&subscriber->commons.scratch);
    arena_free(&subscriber->response_arena);
    free(subscriber);
}

void feed_subscriber_halt(struct feed_subscriber *subscriber)
{
    subscriber->is_halted = true;
}

static Flotilla__V1__Selection *build_selection(const struct selection *selection,
                                                struct arena *arena)
{
    Flotilla__V1__Selection *built = message_unpack(&flotilla__v1__selection__descriptor,
                                                    buffer_slice(&selection->packed), arena);
    ASSERT(built != NULL);
    feed_cursor_fill_selection(&selection->cursor, built, arena);
    if (selection->starts_at_contents &&
        built->start_case == FLOTILLA__V1__SELECTION__START__NOT_SET) {
        built->start_case = FLOTILLA__V1__SELECTION__START_CONTENTS;
        built->contents = true;
    }
    return built;
}

Flotilla__V1__SubscribeRequest *feed_subscriber_build_request(struct feed_subscriber *subscriber,
                                                              struct arena *arena)
{
    if (TAILQ_EMPTY(&subscriber->unsent) && subscriber->unsent_drops.count == 0) {
        return NULL;
    }
    Flotilla__V1__SubscribeRequest *request =
        message_create(&flotilla__v1__subscribe_request__descriptor, arena);
    request->drop = ARENA_ARRAY(arena, uint64_t, subscriber->unsent_drops.count);
    VECTOR_FOREACH (id, &subscriber->unsent_drops) {
        request->drop[request->n_drop++] = *id;
    }
    VECTOR_FREE(&subscriber->unsent_drops);

    request->add = ARENA_ARRAY(arena, Flotilla__V1__Selection *, SELECTIONS_PER_REQUEST);
    size_t size = 0;
    while (!TAILQ_EMPTY(&subscriber->unsent) && size < REQUEST_TARGET_BYTES &&
           request->n_add < SELECTIONS_PER_REQUEST) {
        struct selection *selection = TAILQ_FIRST(&subscriber->unsent);
        TAILQ_REMOVE(&subscriber->unsent, selection, unsent_link);
        selection->state = SELECTION_SENT;
        Flotilla__V1__Selection *built = build_selection(selection, arena);
        request->add[request->n_add++] = built;
        size += protobuf_c_message_get_packed_size(&built->base);
    }
    return request;
}

/* ---- Responses ---- */

static bool fail(struct feed_subscriber *subscriber, enum feed_fault_kind kind, const char *message)
{
    struct feed_fault *fault = &subscriber->commons.fault;
    fault->kind = kind;
    (void)snprintf(fault->message, sizeof fault->message, "%s", message);
    return false;
}

/* Returns whether the error is the cluster's last word, and not only this node's for now. */
static bool check_is_final(struct feed_subscriber *subscriber, const Flotilla__V1__Error *error)
{
    if (error == NULL) {
        return fail(subscriber, FEED_FAULT_MALFORMED, "a failure has no cause");
    }
    return (error->code != reason_get_grpc_code(REASON_NO_QUORUM) &&
            reason_find(error->reason) != REASON_OVERLOADED) ||
           fail(subscriber, FEED_FAULT_UNAVAILABLE, error->message);
}

static bool take_refusal(struct feed_subscriber *subscriber, const Flotilla__V1__Refusal *refusal)
{
    struct selection *selection = find_selection(subscriber, refusal->selection);
    if (selection == NULL || selection->state != SELECTION_SENT) {
        return true;
    }
    if (!check_is_final(subscriber, refusal->error)) {
        return false;
    }
    end_selection(subscriber, selection);
    const struct feed_subscriber_options *options = &subscriber->commons.options;
    if (options->on_refusal != NULL) {
        options->on_refusal(options->context, refusal->selection, refusal->error);
    }
    return true;
}

static bool take_end(struct feed_subscriber *subscriber, struct ordinal *ordinal,
                     const Flotilla__V1__End *end)
{
    struct source *source = &ordinal->source;
    bool is_complete = end->cause == FLOTILLA__V1__END_CAUSE__END_CAUSE_COMPLETE;
    if (is_complete && source->run.is_open) {
        return source_fail(source, FEED_FAULT_MALFORMED, "it is complete in the middle of a run");
    }
    if (!is_complete && !check_is_final(subscriber, end->error)) {
        return false;
    }
    if (!ordinal->selection->is_group_prefix) {
        end_selection(subscriber, ordinal->selection);
    } else if (!is_complete && reason_find(end->error->reason) == REASON_NOT_FOUND &&
               source->has_position) {
        /* Or the cursor would grow with every group that ever was. */
        feed_cursor_forget(source->cursor, source->latest_part);
        ordinal->selection->starts_at_contents = true;
    }
    const struct feed_subscriber_options *options = &subscriber->commons.options;
    if (options->on_end != NULL) {
        options->on_end(options->context, &source->shown, is_complete ? NULL : end->error);
    }
    return true;
}

static bool take_body(struct feed_subscriber *subscriber, struct ordinal *ordinal,
                      const Flotilla__V1__Frame *frame)
{
    struct source *source = &ordinal->source;
    const struct feed_subscriber_options *options = &subscriber->commons.options;
    switch (frame->body_case) {
    case BODY(HANDSHAKE):
        return source_take_handshake(source, frame->handshake);
    case BODY(INDEX):
        return source_take_index(source, frame->index);
    case BODY(ROWS):
        return source_take_rows(source, frame->rows);
    case BODY(SEGMENT):
        return source_take_segment(source, frame->segment);
    case BODY(CLOCK_OFFSET):
        if (options->on_clock_offset != NULL) {
            options->on_clock_offset(options->context, &source->shown, frame->clock_offset);
        }
        return true;
    case BODY(STALL):
        if (frame->stall->error == NULL) {
            return source_fail(source, FEED_FAULT_MALFORMED, "a stall has no cause");
        }
        source_set_progress(source, true, source->is_behind);
        if (options->on_stall != NULL) {
            options->on_stall(options->context, &source->shown, frame->stall->error);
        }
        return true;
    case BODY(END):
        return take_end(subscriber, ordinal, frame->end);
    default:
        return true; /* A later release's. */
    }
}

static struct ordinal *open_ordinal(struct feed_subscriber *subscriber, uint64_t selection_id)
{
    struct ordinal *ordinal = ALLOC(struct ordinal);
    ordinal->number = subscriber->next_ordinal++;
    ordinal->source.commons = &subscriber->commons;
    HASH_ADD_U64(subscriber->ordinals, number, ordinal);
    struct selection *selection = find_selection(subscriber, selection_id);
    if (selection != NULL && selection->state == SELECTION_SENT) {
        ordinal->selection = selection;
        LIST_INSERT_HEAD(&selection->ordinals, ordinal, link);
        ordinal->source.shown.cursor = ordinal->source.cursor = &selection->cursor;
        ordinal->source.shown.context = selection->context;
        subscriber->commons.counts.sources++;
        set_awaited(subscriber, selection, selection->is_awaited && selection->is_group_prefix);
        source_set_progress(&ordinal->source, false, true);
    }
    return ordinal;
}

static bool take_frame(struct feed_subscriber *subscriber, const Flotilla__V1__Frame *frame)
{
    uint64_t number = frame->ordinal;
    struct ordinal *ordinal = NULL;
    HASH_FIND_U64(subscriber->ordinals, &number, ordinal);
    if (ordinal == NULL) {
        if (number != subscriber->next_ordinal || frame->body_case != BODY(HANDSHAKE)) {
            return fail(subscriber, FEED_FAULT_GAP, "a frame is of no source that is due");
        }
        ordinal = open_ordinal(subscriber, frame->handshake->selection);
    }
    if (frame->sequence != ordinal->next_sequence) {
        return source_fail(&ordinal->source, FEED_FAULT_GAP,
                           "frame %" PRIu64 " came in place of %" PRIu64, frame->sequence,
                           ordinal->next_sequence);
    }
    ordinal->next_sequence++;
    bool ok = ordinal->selection == NULL || take_body(subscriber, ordinal, frame);
    arena_reset(&subscriber->commons.scratch);
    if (frame->body_case == BODY(END)) {
        HASH_DEL(subscriber->ordinals, ordinal);
        free_ordinal(ordinal);
    }
    return ok;
}

static void take_acceptance(struct feed_subscriber *subscriber, uint64_t selection_id)
{
    struct selection *selection = find_selection(subscriber, selection_id);
    if (selection != NULL && selection->state == SELECTION_SENT && selection->is_group_prefix) {
        set_awaited(subscriber, selection, false);
        selection->starts_at_contents |= LIST_EMPTY(&selection->ordinals);
    }
}

static bool take_response(struct feed_subscriber *subscriber,
                          const Flotilla__V1__SubscribeResponse *response)
{
    if (response == NULL) {
        return fail(subscriber, FEED_FAULT_MALFORMED, "a response cannot be parsed");
    }
    bool ok = true;
    for (size_t i = 0; ok && !subscriber->is_halted && i < response->n_frames; i++) {
        ok = take_frame(subscriber, response->frames[i]);
    }
    for (size_t i = 0; ok && !subscriber->is_halted && i < response->n_refusals; i++) {
        ok = take_refusal(subscriber, response->refusals[i]);
    }
    for (size_t i = 0; ok && !subscriber->is_halted && i < response->n_accepted; i++) {
        take_acceptance(subscriber, response->accepted[i]);
    }
    return ok;
}

bool feed_subscriber_take(struct feed_subscriber *subscriber, struct slice response,
                          struct feed_fault *fault)
{
    if (subscriber->is_halted) {
        return true;
    }
    subscriber->commons.fault.kind = FEED_FAULT_NONE;
    bool ok =
        take_response(subscriber, message_unpack(&flotilla__v1__subscribe_response__descriptor,
                                                 response, &subscriber->response_arena));
    arena_reset(&subscriber->response_arena);
    if (!ok) {
        *fault = subscriber->commons.fault;
        subscriber->is_halted = true;
    }
    return ok;
}
