/* What is handed on is written as words: `[ab]` for changes or records, `{ab}` for contents, `<ab>`
 * for a checkpoint, with dots where a run has other parts. */
#include "tests/unit/feed/publisher.h"

#include "base/alloc.h"

#define CREATE(publisher, type) \
    message_create(&flotilla__v1__##type##__descriptor, &(publisher)->arena)

static void note_batch(void *context, struct feed_source *source, const struct feed_batch *batch)
{
    (void)source;
    struct publisher *publisher = context;
    struct buffer *heard = &publisher->heard;
    buffer_append_format(heard, "%c%s", "[{<"[batch->kind], batch -> first ? "" : ".");
    for (size_t i = 0; i < batch->change_count; i++) {
        buffer_append(heard, slice_from_field(batch->changes[i]->key));
    }
    for (size_t i = 0; i < batch->record_count; i++) {
        buffer_append(heard, slice_from_field(batch->records[i]->data));
    }
    buffer_append(heard, batch->checkpoint);
    buffer_append_format(heard, "%s%c", batch->continued ? "." : "", "]}>"[batch->kind]);
    if (publisher->after_batch != NULL) {
        publisher->after_batch(publisher);
    }
}

static void note_end(void *context, struct feed_source *source, const Flotilla__V1__Error *error)
{
    (void)source;
    struct publisher *publisher = context;
    buffer_append_format(&publisher->heard, "(%s)", error != NULL ? error->reason : "complete");
}

static void note_refusal(void *context, uint64_t selection_id, const Flotilla__V1__Error *error)
{
    struct publisher *publisher = context;
    buffer_append_format(&publisher->heard, "(%d %s)", (int)selection_id, error->reason);
}

void publisher_use_options(struct publisher *publisher, struct feed_subscriber_options options)
{
    if (publisher->subscriber != NULL) {
        feed_subscriber_destroy(publisher->subscriber);
    }
    options.context = publisher;
    options.on_batch = note_batch;
    options.on_end = note_end;
    options.on_refusal = note_refusal;
    publisher->subscriber = feed_subscriber_create(&options);
}

int publisher_set_up(void **state)
{
    *state = ALLOC(struct publisher);
    publisher_use_options(*state, (struct feed_subscriber_options){0});
    return 0;
}

int publisher_tear_down(void **state)
{
    struct publisher *publisher = *state;
    feed_subscriber_destroy(publisher->subscriber);
    buffer_free(&publisher->heard);
    arena_free(&publisher->arena);
    free(publisher);
    return 0;
}

void publisher_select(struct publisher *publisher, uint64_t id,
                      Flotilla__V1__Selection__TargetCase target)
{
    Flotilla__V1__Selection selection = FLOTILLA__V1__SELECTION__INIT;
    selection.id = id;
    selection.target_case = target;
    selection.group = "name";
    feed_subscriber_add(publisher->subscriber, &selection, NULL, NULL);
}

const Flotilla__V1__SubscribeRequest *publisher_connect(struct publisher *publisher)
{
    memset(publisher->sequences, 0, sizeof publisher->sequences);
    feed_subscriber_restart(publisher->subscriber);
    return feed_subscriber_build_request(publisher->subscriber, &publisher->arena);
}

enum feed_fault_kind publisher_respond(struct publisher *publisher,
                                       const Flotilla__V1__SubscribeResponse *response)
{
    struct slice bytes = message_pack(&response->base, &publisher->arena);
    return feed_subscriber_take(publisher->subscriber, bytes, &publisher->fault)
               ? FEED_FAULT_NONE
               : publisher->fault.kind;
}

enum feed_fault_kind publisher_send(struct publisher *publisher, uint32_t ordinal, void *body)
{
    Flotilla__V1__Frame *frame = CREATE(publisher, frame);
    frame->ordinal = ordinal;
    frame->sequence = publisher->sequences[ordinal]++;
    frame->rows = body;
    const ProtobufCMessageDescriptor *type = frame->base.descriptor;
    for (unsigned i = 0; i < type->n_fields; i++) {
        if (type->fields[i].descriptor == ((ProtobufCMessage *)body)->descriptor) {
            frame->body_case = type->fields[i].id;
        }
    }
    ProtobufCBinaryData *hash = &publisher->hashes[ordinal];
    if (frame->body_case == FLOTILLA__V1__FRAME__BODY_INDEX) {
        *hash = frame->index->hash;
    } else if (frame->body_case == FLOTILLA__V1__FRAME__BODY_SEGMENT &&
               frame->segment->index_hash.len == 0) {
        frame->segment->index_hash = *hash;
    } else if (frame->body_case == FLOTILLA__V1__FRAME__BODY_ROWS &&
               frame->rows->index_hash.len == 0) {
        frame->rows->index_hash = *hash;
    }
    Flotilla__V1__SubscribeResponse response = FLOTILLA__V1__SUBSCRIBE_RESPONSE__INIT;
    response.frames = &frame;
    response.n_frames = 1;
    return publisher_respond(publisher, &response);
}

void publisher_introduce(struct publisher *publisher, uint32_t ordinal, uint64_t selection,
                         bool is_keyspace)
{
    Flotilla__V1__Index *index = make_index(publisher, make_shards(publisher, "", ""), "");
    if (!is_keyspace) {
        index->shards = NULL;
        memset(index->hash.data, 0, FEED_HASH_BYTES);
    }
    SEND(publisher, ordinal, make_handshake(publisher, selection, is_keyspace));
    SEND(publisher, ordinal, index);
}

void publisher_expect(struct publisher *publisher, const char *heard)
{
    buffer_append_u8(&publisher->heard, 0);
    assert_string_equal((const char *)publisher->heard.data, heard);
    buffer_clear(&publisher->heard);
}

Flotilla__V1__Handshake *make_handshake(struct publisher *publisher, uint64_t selection,
                                        bool is_keyspace)
{
    Flotilla__V1__Handshake *handshake = CREATE(publisher, handshake);
    handshake->selection = selection;
    handshake->name = "name";
    handshake->kind = is_keyspace ? FLOTILLA__V1__SOURCE_KIND__SOURCE_KIND_KEYSPACE
                                  : FLOTILLA__V1__SOURCE_KIND__SOURCE_KIND_LOG;
    return handshake;
}

static ProtobufCBinaryData *split_letters(struct publisher *publisher, const char *letters,
                                          size_t *count)
{
    *count = strlen(letters);
    ProtobufCBinaryData *items = ARENA_ARRAY(&publisher->arena, ProtobufCBinaryData, *count);
    for (size_t i = 0; i < *count; i++) {
        items[i] = slice_to_field(slice_make(letters + i, 1));
    }
    return items;
}

Flotilla__V1__ShardIndex *make_shards(struct publisher *publisher, const char *letters,
                                      const char *removed_letters)
{
    Flotilla__V1__ShardIndex *shards = CREATE(publisher, shard_index);
    shards->boundaries = split_letters(publisher, letters, &shards->n_boundaries);
    shards->removed_boundaries =
        split_letters(publisher, removed_letters, &shards->n_removed_boundaries);
    return shards;
}

Flotilla__V1__Index *make_index(struct publisher *publisher, Flotilla__V1__ShardIndex *shards,
                                const char *all_letters)
{
    Flotilla__V1__Index *index = CREATE(publisher, index);
    index->shards = shards;
    index->hash =
        (ProtobufCBinaryData){FEED_HASH_BYTES, arena_bytes(&publisher->arena, FEED_HASH_BYTES)};
    shard_index_hash(make_shards(publisher, all_letters, ""), index->hash.data);
    return index;
}

Flotilla__V1__Position *make_position(struct publisher *publisher, uint64_t part, const char *value)
{
    if (value == NULL) {
        return NULL;
    }
    Flotilla__V1__Position *position = CREATE(publisher, position);
    position->part = part;
    position->value = slice_to_field(slice_from_text(value));
    return position;
}

Flotilla__V1__Rows *make_changes(struct publisher *publisher, const char *letters,
                                 const char *position)
{
    Flotilla__V1__Rows *rows = CREATE(publisher, rows);
    const ProtobufCBinaryData *keys = split_letters(publisher, letters, &rows->n_changes);
    rows->changes = ARENA_ARRAY(&publisher->arena, Flotilla__V1__Change *, rows->n_changes);
    for (size_t i = 0; i < rows->n_changes; i++) {
        rows->changes[i] = CREATE(publisher, change);
        rows->changes[i]->key = keys[i];
    }
    rows->position = make_position(publisher, 1, position);
    rows->continued = rows->n_changes > 0 && position == NULL;
    return rows;
}

Flotilla__V1__Rows *make_records(struct publisher *publisher, uint64_t offset, const char *letters,
                                 const char *position)
{
    Flotilla__V1__Rows *rows = make_changes(publisher, "", position);
    const ProtobufCBinaryData *data = split_letters(publisher, letters, &rows->n_records);
    rows->records = ARENA_ARRAY(&publisher->arena, Flotilla__V1__FeedRecord *, rows->n_records);
    for (size_t i = 0; i < rows->n_records; i++) {
        rows->records[i] = CREATE(publisher, feed_record);
        rows->records[i]->offset = offset + i;
        rows->records[i]->data = data[i];
    }
    rows->continued = position == NULL;
    return rows;
}

Flotilla__V1__Segment *make_segment(struct publisher *publisher, Flotilla__V1__SegmentKind kind,
                                    const char *letters, bool first, const char *position)
{
    struct segment_writer writer = {0};
    for (size_t i = 0; kind != KIND(CHECKPOINT) && letters[i] != '\0'; i++) {
        segment_add_change(&writer, &(struct segment_change){.key = slice_make(letters + i, 1)});
    }
    Flotilla__V1__Segment *segment =
        kind == KIND(CHECKPOINT)
            ? segment_seal_bytes(slice_from_text(letters), kind, &publisher->arena)
            : segment_seal(&writer, kind, &publisher->arena);
    segment->first = first;
    segment->continued = position == NULL;
    segment->position = make_position(publisher, 1, position);
    return segment;
}

Flotilla__V1__Error *make_error(struct publisher *publisher, enum reason reason)
{
    Flotilla__V1__Error *error = CREATE(publisher, error);
    error->code = reason_get_grpc_code(reason);
    error->reason = (char *)reason_get_name(reason);
    return error;
}

Flotilla__V1__End *make_end(struct publisher *publisher, enum reason reason)
{
    Flotilla__V1__End *end = CREATE(publisher, end);
    end->cause = reason == REASON_OK ? FLOTILLA__V1__END_CAUSE__END_CAUSE_COMPLETE
                                     : FLOTILLA__V1__END_CAUSE__END_CAUSE_FAILED;
    end->error = reason == REASON_OK ? NULL : make_error(publisher, reason);
    return end;
}
