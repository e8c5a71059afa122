/* Joins a call to a log stream. Requests are read only while the stream has room for them and the
 * client reads its responses. Those without a response are charged to the server's memory bounds.
 */
#include "server/services/propose_stream.h"

#include "base/containers.h"
#include "groups/routing/log_stream.h"
#include "server/services/call_status.h"

/* About what the log stream keeps of a request beyond its bytes. */
enum { REQUEST_OVERHEAD_BYTES = 512 };

struct charge {
    STAILQ_ENTRY(charge) link;
    size_t bytes;
};

struct proposer {
    struct log_stream_owner owner;
    struct log_stream *stream;
    struct rpc_call *call;
    struct driver *driver;
    STAILQ_HEAD(, charge) charges; /* One for each request without a response. */
    size_t charged_bytes;
    bool stream_full;
    bool paused;
    bool input_ended;
    /* Unless OK: why the input was cut short. It follows the responses to what was taken. */
    struct rpc_status ending;
};

static void update_reading(struct proposer *proposer)
{
    bool pause =
        proposer->input_ended || proposer->stream_full || !rpc_call_is_writable(proposer->call);
    if (pause != proposer->paused) {
        proposer->paused = pause;
        (pause ? rpc_call_pause : rpc_call_resume)(proposer->call);
    }
}

static void add_charge(struct proposer *proposer, size_t bytes)
{
    struct charge *charge = ALLOC(struct charge);
    charge->bytes = bytes;
    STAILQ_INSERT_TAIL(&proposer->charges, charge, link);
    proposer->charged_bytes += bytes;
    rpc_call_set_kept_bytes(proposer->call, proposer->charged_bytes);
}

static void drop_oldest_charge(struct proposer *proposer)
{
    struct charge *charge = STAILQ_FIRST(&proposer->charges);
    STAILQ_REMOVE_HEAD(&proposer->charges, link);
    proposer->charged_bytes -= charge->bytes;
    rpc_call_set_kept_bytes(proposer->call, proposer->charged_bytes);
    free(charge);
}

static void drop_charges(struct proposer *proposer)
{
    while (!STAILQ_EMPTY(&proposer->charges)) {
        drop_oldest_charge(proposer);
    }
}

/* ---- From the log stream ---- */

static void respond(struct log_stream_owner *owner,
                    const Flotilla__V1__ProposeStreamResponse *response)
{
    struct proposer *proposer = CONTAINER_OF(owner, struct proposer, owner);
    drop_oldest_charge(proposer);
    rpc_call_send(proposer->call, &response->base);
    update_reading(proposer);
}

static void set_paused(struct log_stream_owner *owner, bool paused)
{
    struct proposer *proposer = CONTAINER_OF(owner, struct proposer, owner);
    proposer->stream_full = paused;
    update_reading(proposer);
}

static void finish(struct log_stream_owner *owner, const struct status *status)
{
    struct proposer *proposer = CONTAINER_OF(owner, struct proposer, owner);
    drop_charges(proposer);
    if (!status_is_ok(status)) {
        call_fail(proposer->call, status);
    } else if (proposer->ending.code != RPC_OK) {
        rpc_call_fail(proposer->call, &proposer->ending);
    } else {
        rpc_call_finish(proposer->call);
    }
}

/* ---- From the call. The proposer is in its arena, so may be gone after a call into the stream. */

static void on_message(void *context, void *message, struct slice bytes)
{
    struct proposer *proposer = context;
    add_charge(proposer, bytes.size + REQUEST_OVERHEAD_BYTES);
    driver_request_turn(proposer->driver);
    log_stream_push(proposer->stream, message);
}

static void on_requests_end(void *context, const struct rpc_status *error)
{
    struct proposer *proposer = context;
    if (proposer->input_ended) {
        return;
    }
    if (error != NULL) {
        struct arena *arena = rpc_call_get_arena(proposer->call);
        proposer->ending = (struct rpc_status){error->code, arena_string(arena, error->reason),
                                               arena_string(arena, error->message)};
    }
    proposer->input_ended = true;
    update_reading(proposer);
    driver_request_turn(proposer->driver);
    log_stream_end_input(proposer->stream);
}

static void on_writable(void *context)
{
    update_reading(context);
}

static void on_drain(void *context)
{
    static const struct rpc_status closed = {
        RPC_UNAVAILABLE, RPC_REASON_CLOSED,
        "this node is stopping; the requests without a response were not appended: send them to "
        "another node"};
    on_requests_end(context, &closed);
}

static void on_cancel(void *context)
{
    struct proposer *proposer = context;
    log_stream_abandon(proposer->stream);
    drop_charges(proposer);
    rpc_call_finish(proposer->call);
}

void propose_stream_open_call(struct rpc_call *call, struct driver *driver, struct caller caller)
{
    static const struct rpc_call_events events = {
        .on_message = on_message,
        .on_requests_end = on_requests_end,
        .on_writable = on_writable,
        .on_drain = on_drain,
        .on_cancel = on_cancel,
    };
    struct router *router = driver_get_router(driver);
    struct proposer *proposer = ARENA_NEW(rpc_call_get_arena(call), struct proposer);
    proposer->owner = (struct log_stream_owner){respond, set_paused, finish, caller};
    proposer->call = call;
    proposer->driver = driver;
    STAILQ_INIT(&proposer->charges);
    proposer->stream = log_stream_open(router, driver_get_platform(driver), &proposer->owner);
    rpc_call_set_events(call, &events, proposer);
}
