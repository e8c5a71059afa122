/* Joins a call to an upload. Requests are read only while the upload has room for them, and what it
 * holds is charged to the server's memory bounds. */
#include "server/services/write_checkpoint.h"

#include "groups/routing/checkpoint_upload.h"
#include "server/services/call_status.h"

/* In the call's arena, so it may be gone after a call into the upload. */
struct uploader {
    struct checkpoint_upload_owner owner;
    struct checkpoint_upload *upload;
    struct rpc_call *call;
    struct driver *driver;
    bool paused;
    bool input_ended;
};

static void hear_load(struct checkpoint_upload_owner *owner, size_t held_bytes, bool full)
{
    struct uploader *uploader = CONTAINER_OF(owner, struct uploader, owner);
    rpc_call_set_kept_bytes(uploader->call, held_bytes);
    if (full != uploader->paused) {
        uploader->paused = full;
        (full ? rpc_call_pause : rpc_call_resume)(uploader->call);
    }
}

static void finish(struct checkpoint_upload_owner *owner, const struct status *status,
                   const Flotilla__V1__WriteCheckpointResponse *response)
{
    struct rpc_call *call = CONTAINER_OF(owner, struct uploader, owner)->call;
    if (response != NULL) {
        rpc_call_reply(call, &response->base);
    } else {
        call_fail(call, status);
    }
}

static void on_message(void *context, void *message, struct slice bytes)
{
    (void)bytes;
    struct uploader *uploader = context;
    driver_request_turn(uploader->driver);
    checkpoint_upload_push(uploader->upload, message);
}

static void abandon(struct uploader *uploader)
{
    driver_request_turn(uploader->driver);
    checkpoint_upload_abandon(uploader->upload);
}

static void on_requests_end(void *context, const struct rpc_status *error)
{
    struct uploader *uploader = context;
    if (error != NULL) {
        abandon(uploader);
        rpc_call_fail(uploader->call, error);
        return;
    }
    uploader->input_ended = true;
    driver_request_turn(uploader->driver);
    checkpoint_upload_end_input(uploader->upload);
}

static void on_drain(void *context)
{
    static const struct rpc_status closed = {
        RPC_UNAVAILABLE, RPC_REASON_CLOSED,
        "this node is stopping; write the checkpoint to another node"};
    const struct uploader *uploader = context;
    if (!uploader->input_ended) {
        on_requests_end(context, &closed);
    }
}

static void on_cancel(void *context)
{
    struct uploader *uploader = context;
    abandon(uploader);
    rpc_call_finish(uploader->call);
}

void write_checkpoint_open_call(struct rpc_call *call, struct driver *driver, struct caller caller)
{
    static const struct rpc_call_events events = {
        .on_message = on_message,
        .on_requests_end = on_requests_end,
        .on_drain = on_drain,
        .on_cancel = on_cancel,
    };
    struct router *router = driver_get_router(driver);
    struct uploader *uploader = ARENA_NEW(rpc_call_get_arena(call), struct uploader);
    *uploader =
        (struct uploader){.owner = {hear_load, finish, caller}, .call = call, .driver = driver};
    uploader->upload = checkpoint_upload_open(router, &uploader->owner);
    rpc_call_set_events(call, &events, uploader);
}
