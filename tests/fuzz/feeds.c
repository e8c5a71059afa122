/* Owns the streams, and reads all that they send. */
#include "tests/fuzz/feeds.h"

#include "groups/routing/checkpoint_upload.h"
#include "tests/fuzz/fuzz.h"

static const Flotilla__V1__Position *find_position(const Flotilla__V1__Frame *frame)
{
    if (frame->body_case == FLOTILLA__V1__FRAME__BODY_SEGMENT) {
        return frame->segment->position;
    }
    return frame->body_case == FLOTILLA__V1__FRAME__BODY_ROWS ? frame->rows->position : NULL;
}

static bool take_response(struct feed_stream_owner *owner, struct slice bytes)
{
    struct player *player = CONTAINER_OF(owner, struct player, feed_owner);
    Flotilla__V1__SubscribeResponse *response =
        message_unpack(&flotilla__v1__subscribe_response__descriptor, bytes, &player->arena);
    ASSERT(response != NULL);
    player->failed_calls += response->n_refusals;
    for (size_t i = 0; i < response->n_frames; i++) {
        const Flotilla__V1__Position *position = find_position(response->frames[i]);
        if (position != NULL) {
            player->position = slice_from_field(position->value);
        }
    }
    if (player->overhear_feed != NULL) {
        player->overhear_feed(player, response);
    }
    return true;
}

static void take_feed_end(struct feed_stream_owner *owner, const struct status *status)
{
    ASSERT(!status_is_ok(status));
    CONTAINER_OF(owner, struct player, feed_owner)->feed = NULL;
}

void feeds_subscribe(struct player *player, struct node *node,
                     const Flotilla__V1__SubscribeRequest *request)
{
    for (size_t i = 0; i < request->n_add; i++) {
        for (size_t j = 0; j < request->add[i]->n_cursor; j++) {
            ProtobufCBinaryData position = request->add[i]->cursor[j];
            fuzz_repair_trailing_crc(position.data, position.len);
        }
    }
    struct router *router = loop_wake(node->loops);
    if (player->feed == NULL) {
        player->feed_owner =
            (struct feed_stream_owner){.respond = take_response, .finish = take_feed_end};
        player->feed = feed_stream_open(router, &player->feed_owner);
    }
    feed_stream_push(player->feed, request);
}

struct upload {
    struct checkpoint_upload_owner owner;
    struct route_call *call;
    bool *has_ended; /* While its first request is pushed. */
};

static void ignore_load(struct checkpoint_upload_owner *owner, size_t held_bytes, bool full)
{
    (void)owner;
    (void)held_bytes;
    (void)full;
}

static void take_upload_end(struct checkpoint_upload_owner *owner, const struct status *status,
                            const Flotilla__V1__WriteCheckpointResponse *response)
{
    struct upload *upload = CONTAINER_OF(owner, struct upload, owner);
    if (upload->has_ended != NULL) {
        *upload->has_ended = true;
    }
    upload->call->finish(upload->call, status, (const ProtobufCMessage *)response);
}

void feeds_route_write_checkpoint(struct route_call *call)
{
    bool has_ended = false;
    struct upload *upload = ARENA_NEW(call->arena, struct upload);
    *upload =
        (struct upload){{.hear_load = ignore_load, .finish = take_upload_end}, call, &has_ended};
    struct checkpoint_upload *stream = checkpoint_upload_open(call->router, &upload->owner);
    checkpoint_upload_push(stream, (const Flotilla__V1__WriteCheckpointRequest *)call->request);
    if (!has_ended) {
        upload->has_ended = NULL;
        checkpoint_upload_end_input(stream);
    }
}
