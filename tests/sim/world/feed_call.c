/* Carries a caller's wishes to the node's loop, where the stream lives. */
#include "tests/sim/world/feed_call.h"

#include "groups/routing/feed/feed_stream.h"

struct feed_call {
    struct feed_stream_owner owner;
    struct feed_caller *caller; /* NULL once either side has ended it. */
    struct sim_loop *loop;
    struct feed_stream *stream; /* NULL before it is opened, and after its end. */
    struct input input;
    bool is_posted;
    bool must_resume;
};

void feed_call_send(struct feed_call *call)
{
    if (!call->is_posted) {
        call->is_posted = true;
        loop_post(call->loop, &call->input);
    }
}

void feed_call_resume(struct feed_call *call)
{
    call->must_resume = true;
    feed_call_send(call);
}

void feed_call_close(struct feed_call *call)
{
    call->caller = NULL;
    feed_call_send(call);
}

static bool respond(struct feed_stream_owner *owner, struct slice response)
{
    struct feed_call *call = CONTAINER_OF(owner, struct feed_call, owner);
    struct sim_node *node = call->loop->node;
    if (call->caller == NULL || node->crashing) {
        return false;
    }
    sim_absorb(node->sim, response);
    return call->caller->take_response(call->caller, response);
}

static void finish(struct feed_stream_owner *owner, const struct status *status)
{
    struct feed_call *call = CONTAINER_OF(owner, struct feed_call, owner);
    struct feed_caller *caller = call->caller;
    call->caller = NULL;
    call->stream = NULL;
    if (!call->is_posted) {
        free(call);
    }
    if (caller != NULL) {
        caller->take_end(caller, status);
    }
}

static void pass_on(struct feed_call *call)
{
    if (call->stream == NULL) {
        call->stream = feed_stream_open(call->loop->router, &call->owner);
    }
    struct arena arena = {0};
    for (const Flotilla__V1__SubscribeRequest *request = NULL;
         (request = call->caller->build_request(call->caller, &arena)) != NULL;) {
        feed_stream_push(call->stream, request);
    }
    arena_free(&arena);
    if (call->must_resume) {
        call->must_resume = false;
        feed_stream_resume(call->stream);
    }
}

static void deliver(struct sim_loop *loop, struct input *input, bool alive)
{
    (void)loop;
    struct feed_call *call = CONTAINER_OF(input, struct feed_call, input);
    call->is_posted = false;
    if (alive && call->caller != NULL) {
        pass_on(call);
        return;
    }
    if (call->stream != NULL) {
        feed_stream_abandon(call->stream);
    }
    struct status status;
    status_fail(&status, REASON_CLOSED, "the connection broke");
    finish(&call->owner, &status);
}

struct feed_call *feed_call_open(struct sim_node *node, struct feed_caller *caller)
{
    struct feed_call *call = ALLOC(struct feed_call);
    *call = (struct feed_call){
        .owner = {.respond = respond, .finish = finish, .caller = caller->who},
        .caller = caller,
        .loop = &node->loops[rng_below(&node->sim->rng, node->loop_count)],
        .input.deliver = deliver,
    };
    feed_call_send(call);
    return call;
}
