/* Sends a call's request, notes the leader, and ends the call if the group refuses. */
#include "groups/routing/log_errand.h"

static void take_reply(void *context, const struct host_reply *reply)
{
    struct log_errand *errand = context;
    errand->call->leader_node_id = reply->leader_node_id;
    errand->on_reply(errand, reply);
}

void log_errand_send(struct route_call *call, const struct directory_group *group,
                     struct host_request request)
{
    struct log_errand *errand = ARENA_NEW(call->arena, struct log_errand);
    *errand = (struct log_errand){call, group->id, group->kind, request.on_reply};
    request.on_reply = take_reply;
    request.group_id = group->id;
    request.context = errand;
    route_submit(call, request);
}

void log_errand_write(struct route_call *call, const char *group_name, struct slice command,
                      struct host_request request)
{
    const struct directory_group *group = log_find_group(call, group_name);
    if (group != NULL) {
        request.kind = HOST_WRITE;
        request.payload = command;
        log_errand_send(call, group, request);
    }
}

void log_errand_ask(struct route_call *call, const struct directory_group *group,
                    const Flotilla__Disk__V1__LogQuestion *question, host_reply_handler *on_reply)
{
    struct buffer payload = {0};
    log_question_append(question, &payload);
    log_errand_send(call, group,
                    (struct host_request){.kind = HOST_READ,
                                          .payload = buffer_slice(&payload),
                                          .on_reply = on_reply});
    buffer_free(&payload);
}

bool log_errand_take_success(const struct log_errand *errand, const struct host_reply *reply,
                             struct log_outcome *outcome)
{
    if (route_end_on_failure(errand->call, reply)) {
        return false;
    }
    struct reader body = reader_make(reply->body);
    log_take_outcome(reply, &body, outcome);
    if (!status_is_ok(&outcome->status)) {
        route_fail(errand->call, &outcome->status);
        return false;
    }
    return true;
}

void log_errand_refuse_unreadable(const struct log_errand *errand)
{
    route_refuse(errand->call, REASON_VERSION_UNSUPPORTED,
                 "the replica's answer could not be read; upgrade this node");
}

const Flotilla__Disk__V1__LogAnswer *log_errand_take_answer(const struct log_errand *errand,
                                                            const struct host_reply *reply)
{
    if (route_end_on_failure(errand->call, reply)) {
        return NULL;
    }
    const Flotilla__Disk__V1__LogAnswer *answer = message_unpack(
        &flotilla__disk__v1__log_answer__descriptor, reply->body, errand->call->arena);
    if (answer == NULL) {
        log_errand_refuse_unreadable(errand);
    }
    return answer;
}

ProtobufCBinaryData log_errand_make_token(const struct log_errand *errand,
                                          const struct host_reply *reply,
                                          const struct log_outcome *outcome)
{
    return log_make_token(reply->lineage, errand->group_id, outcome->position,
                          outcome->effect.next_offset, errand->call->arena);
}
