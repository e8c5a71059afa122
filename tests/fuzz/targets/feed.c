/* What a subscriber reads: responses of the feed, and the cursor that it has stored. */
#include "groups/feed/segment_reader.h"
#include "groups/feed/subscriber.h"
#include "groups/machines/segment.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/script.h"

enum { SELECTION_COUNT = 3 };

static void require_round_trip(const struct feed_cursor *cursor)
{
    struct buffer first = {0};
    struct buffer second = {0};
    struct feed_cursor decoded = {0};
    struct status status;
    feed_cursor_encode(cursor, &first);
    ASSERT(feed_cursor_decode(buffer_slice(&first), &decoded, &status));
    feed_cursor_encode(&decoded, &second);
    ASSERT(slice_equal(buffer_slice(&first), buffer_slice(&second)));
    feed_cursor_free(&decoded);
    buffer_free(&first);
    buffer_free(&second);
}

/* ---- Frames ---- */

/* Packing reads every byte that a row points to. */
static void read_batch(void *arena, struct feed_source *source, const struct feed_batch *batch)
{
    bool is_log = source->handshake->kind == FLOTILLA__V1__SOURCE_KIND__SOURCE_KIND_LOG;
    ASSERT(is_log ? batch->change_count == 0 : batch->record_count + batch->checkpoint.size == 0);
    for (size_t i = 0; i < batch->change_count; i++) {
        message_pack(&batch->changes[i]->base, arena);
    }
    for (size_t i = 0; i < batch->record_count; i++) {
        ASSERT(batch->records[i]->offset == batch->records[0]->offset + i);
        message_pack(&batch->records[i]->base, arena);
    }
    arena_copy(arena, batch->checkpoint);
    arena_reset(arena);
}

/* A segment without a CRC holds its bytes as they are, so that mutations reach its columns. */
static struct slice seal_and_pack(Flotilla__V1__SubscribeResponse *response, struct arena *arena)
{
    for (size_t i = 0; i < response->n_frames; i++) {
        Flotilla__V1__Segment *segment = response->frames[i]->segment;
        if (response->frames[i]->body_case == FLOTILLA__V1__FRAME__BODY_SEGMENT &&
            segment->crc32 == 0) {
            const Flotilla__V1__Segment *sealed =
                segment_seal_bytes(slice_from_field(segment->data), segment->kind, arena);
            segment->data = sealed->data;
            segment->crc32 = sealed->crc32;
            segment->decoded_bytes = sealed->decoded_bytes;
        }
    }
    return message_pack(&response->base, arena);
}

/* Returns whether the subscriber took all of it. */
static bool play_responses(const Fuzz__Responses *input, struct arena *arena)
{
    struct arena scratch = {0};
    struct feed_subscriber *subscriber = feed_subscriber_create(&(struct feed_subscriber_options){
        .context = &scratch,
        .takes_parts = input->takes_parts,
        .max_joined_bytes = MIB,
        .on_batch = read_batch,
    });
    for (uint64_t id = 1; id <= SELECTION_COUNT; id++) {
        Flotilla__V1__Selection selection = FLOTILLA__V1__SELECTION__INIT;
        selection.id = id;
        selection.target_case = id == SELECTION_COUNT ? FLOTILLA__V1__SELECTION__TARGET_GROUP_PREFIX
                                                      : FLOTILLA__V1__SELECTION__TARGET_KEYSPACE;
        selection.keyspace = "";
        feed_subscriber_add(subscriber, &selection, NULL, NULL);
    }
    bool took_all = true;
    bool is_open = false;
    for (size_t i = 0; i < input->n_responses; i++) {
        if (!is_open) {
            feed_subscriber_restart(subscriber);
            while (feed_subscriber_build_request(subscriber, arena) != NULL) {
            }
        }
        struct feed_fault fault = {0};
        is_open =
            feed_subscriber_take(subscriber, seal_and_pack(input->responses[i], arena), &fault);
        ASSERT(is_open || (fault.kind != FEED_FAULT_NONE && fault.message[0] != '\0'));
        took_all = took_all && is_open;
    }
    for (uint64_t id = 1; id <= SELECTION_COUNT; id++) {
        require_round_trip(feed_subscriber_get_cursor(subscriber, id));
    }
    feed_subscriber_destroy(subscriber);
    arena_free(&scratch);
    return took_all;
}

static void try_frames(struct slice input)
{
    struct arena arena = {0};
    const Fuzz__Responses *responses = message_unpack(&fuzz__responses__descriptor, input, &arena);
    if (responses != NULL) {
        play_responses(responses, &arena);
    }
    arena_free(&arena);
}

static struct buffer recording;

static void record_response(struct player *player, Flotilla__V1__SubscribeResponse *response)
{
    for (size_t i = 0; i < response->n_frames; i++) {
        Flotilla__V1__Segment *segment = response->frames[i]->segment;
        if (response->frames[i]->body_case == FLOTILLA__V1__FRAME__BODY_SEGMENT) {
            struct slice bytes;
            ASSERT(segment_open(segment, &player->arena, &bytes) == NULL);
            segment->data = slice_to_field(bytes);
            segment->crc32 = 0;
        }
    }
    Fuzz__Responses one = FUZZ__RESPONSES__INIT;
    one.n_responses = 1;
    one.responses = &response;
    message_append(&one.base, &recording);
}

/* What the nodes send while the samples are played, with open segments and with sealed ones. */
static void make_frames(void)
{
    struct arena arena = {0};
    const Fuzz__Samples *samples = script_get_samples(&arena);
    for (size_t i = 0; i < samples->n_feeds; i++) {
        struct player player = {.overhear_feed = record_response};
        player_play_sample(&player, samples->feeds[i]);
        player_finish(&player);
        fuzz_add_seed(buffer_slice(&recording));
        Fuzz__Responses *sent =
            message_unpack(&fuzz__responses__descriptor, buffer_slice(&recording), &arena);
        sent->takes_parts = true;
        ASSERT(play_responses(sent, &arena));
        fuzz_add_seed(message_pack(&sent->base, &arena));
        buffer_free(&recording);
    }
    arena_free(&arena);
}

const struct fuzz_target feed_frames_target = {"feed_frames", try_frames, make_frames, true};

/* ---- Cursors ---- */

static void check_cursor(struct slice bytes)
{
    struct feed_cursor cursor = {0};
    struct status status = {0};
    if (feed_cursor_decode(bytes, &cursor, &status)) {
        require_round_trip(&cursor);
        feed_cursor_free(&cursor);
        return;
    }
    ASSERT(feed_cursor_count_parts(&cursor) == 0 && (status.reason == REASON_INVALID_ARGUMENT ||
                                                     status.reason == REASON_VERSION_UNSUPPORTED));
}

static void try_cursor(struct slice input)
{
    fuzz_try_both_ways(input, fuzz_repair_trailing_crc, check_cursor);
}

static void make_cursors(void)
{
    struct feed_cursor cursor = {0};
    struct buffer bytes = {0};
    Flotilla__V1__Position position = FLOTILLA__V1__POSITION__INIT;
    position.value = slice_to_field(slice_from_text("opaque"));
    for (position.part = 1; position.part <= 3; position.part++) {
        feed_cursor_advance(&cursor, &position);
        feed_cursor_encode(&cursor, &bytes);
        fuzz_add_seed(buffer_slice(&bytes));
        buffer_free(&bytes);
    }
    feed_cursor_free(&cursor);
}

const struct fuzz_target feed_cursor_target = {"feed_cursor", try_cursor, make_cursors, false};
