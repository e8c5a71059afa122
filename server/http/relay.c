/* A response is borrowed from its handler, so it crosses the threads packed. */
#include "server/http/relay.h"

#include <pthread.h>

#include "base/assert.h"
#include "base/macros.h"
#include "server/services/gateway.h"

typedef VECTOR(struct relayed_call *) relayed_calls;

struct relay {
    size_t call_count;

    /* Shared with the loops. */
    pthread_mutex_t lock;
    uv_async_t doorbell;
    relayed_calls returned;
};

/* ---- On a serving loop ---- */

static void send_back(struct route_call *routed, const struct status *status,
                      const ProtobufCMessage *response)
{
    struct relayed_call *call = CONTAINER_OF(routed, struct relayed_call, routed);
    call->status = *status;
    if (call->route != NULL && call->gateway != NULL) {
        recorder_note(&call->gateway->recorder,
                      &(struct finished_call){routed, call->route, status,
                                              call->presented.remote_host, call->started_ns});
    }
    if (response != NULL) {
        call->response_type = response->descriptor;
        call->packed_response = message_pack(response, routed->arena);
    }
    struct relay *relay = call->relay;
    pthread_mutex_lock(&relay->lock);
    VECTOR_PUSH(&relay->returned, call);
    uv_async_send(&relay->doorbell);
    pthread_mutex_unlock(&relay->lock);
}

static void arrive(struct loop_task *task, struct gateway *gateway)
{
    struct relayed_call *call = CONTAINER_OF(task, struct relayed_call, task);
    struct status status;
    if (gateway == NULL) {
        status_fail(&status, REASON_CLOSED, "this node is stopping; ask another");
    } else if ((call->routed.router = driver_get_router(gateway->driver)) == NULL) {
        bulletin_explain_wait(gateway->bulletin, &status);
    } else {
        call->gateway = gateway;
        authenticator_start_call(gateway->authenticator, &call->presented, &call->routed);
        return;
    }
    send_back(&call->routed, &status, NULL);
}

/* ---- On the main thread ---- */

static void take_returns(uv_async_t *doorbell)
{
    struct relay *relay = doorbell->data;
    pthread_mutex_lock(&relay->lock);
    relayed_calls returned = relay->returned;
    relay->returned = (relayed_calls){0};
    pthread_mutex_unlock(&relay->lock);

    VECTOR_FOREACH (item, &returned) {
        struct relayed_call *call = *item;
        relay->call_count--;
        if (call->response_type != NULL) {
            call->response =
                message_unpack(call->response_type, call->packed_response, call->routed.arena);
            if (call->response == NULL) {
                status_fail(&call->status, REASON_TOO_LARGE, "ask for a smaller page");
            }
        }
        call->on_return(call);
    }
    VECTOR_FREE(&returned);
}

void relay_start_call(struct relay *relay, struct serving_loop *loop, struct relayed_call *call)
{
    /* Anyone can make a call wait for a password's hash, so half of the room is kept from those. */
    if (relay->call_count >= (authenticator_has_unproven_password(&call->presented)
                                  ? RELAY_MAX_CALLS / 2
                                  : RELAY_MAX_CALLS)) {
        status_fail(&call->status, REASON_OVERLOADED,
                    "%zu calls over HTTP are under way; try again shortly", relay->call_count);
        call->on_return(call);
        return;
    }
    relay->call_count++;
    call->relay = relay;
    call->started_ns = uv_hrtime();
    call->routed.finish = send_back;
    call->task.run = arrive;
    serving_loop_post(loop, &call->task);
}

struct relay *relay_create(uv_loop_t *uv)
{
    struct relay *relay = ALLOC(struct relay);
    pthread_mutex_init(&relay->lock, NULL);
    uv_async_init(uv, &relay->doorbell, take_returns);
    relay->doorbell.data = relay;
    return relay;
}

static void on_closed(uv_handle_t *doorbell)
{
    free(doorbell->data);
}

void relay_destroy(struct relay *relay)
{
    take_returns(&relay->doorbell);
    ASSERT(relay->call_count == 0);
    pthread_mutex_destroy(&relay->lock);
    uv_close((uv_handle_t *)&relay->doorbell, on_closed);
}
