/* Sends the next question whenever an answer comes. */
#include "groups/routing/inquiry.h"

#include "base/containers.h"

enum { WINDOW = 512 };

struct item {
    struct inquiry *inquiry;
    struct question question;
    STAILQ_ENTRY(item) link;
};

struct inquiry {
    struct route_call *call;
    STAILQ_HEAD(, item) unsent;
    size_t pending_count;
    inquiry_handler *on_end;
    void *context;
};

struct inquiry *inquiry_begin(struct route_call *call)
{
    struct inquiry *inquiry = ARENA_NEW(call->arena, struct inquiry);
    inquiry->call = call;
    STAILQ_INIT(&inquiry->unsent);
    return inquiry;
}

void inquiry_add(struct inquiry *inquiry, struct question question)
{
    struct item *item = ARENA_NEW(inquiry->call->arena, struct item);
    *item = (struct item){.inquiry = inquiry, .question = question};
    STAILQ_INSERT_TAIL(&inquiry->unsent, item, link);
}

static void proceed(struct inquiry *inquiry);

static void take_reply(void *context, const struct host_reply *reply)
{
    struct item *item = context;
    const struct question *question = &item->question;
    if (status_is_ok(reply->status) && question->answer != NULL) {
        void *answer =
            message_unpack(question->answer_type, reply->body, item->inquiry->call->arena);
        memcpy(question->answer, &answer, sizeof answer);
    }
    if (question->answered != NULL) {
        *question->answered = status_is_ok(reply->status);
    }
    item->inquiry->pending_count--;
    proceed(item->inquiry);
}

static void send_item(struct item *item)
{
    struct route_call *call = item->inquiry->call;
    const struct question *question = &item->question;
    struct buffer payload = {0};
    if (question->message != NULL) {
        message_append(question->message, &payload);
    }
    route_submit(call, (struct host_request){
                           .kind = question->kind,
                           .group_id = question->group_id,
                           .node_id = question->node_id,
                           .payload = buffer_slice(&payload),
                           .repeatable = true,
                           .deadline_ms = question->max_wait_ms != 0
                                              ? route_limit_wait(call, question->max_wait_ms)
                                              : 0,
                           .on_reply = take_reply,
                           .context = item,
                       });
    buffer_free(&payload);
}

static void proceed(struct inquiry *inquiry)
{
    while (inquiry->pending_count < WINDOW && !STAILQ_EMPTY(&inquiry->unsent)) {
        struct item *item = STAILQ_FIRST(&inquiry->unsent);
        STAILQ_REMOVE_HEAD(&inquiry->unsent, link);
        inquiry->pending_count++;
        send_item(item);
    }
    if (inquiry->pending_count == 0) {
        inquiry->on_end(inquiry->context);
    }
}

void inquiry_run(struct inquiry *inquiry, inquiry_handler *on_end, void *context)
{
    inquiry->on_end = on_end;
    inquiry->context = context;
    proceed(inquiry);
}
