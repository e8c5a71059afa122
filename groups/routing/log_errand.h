/* A unary call of the Log service that is one request to one group. */
#pragma once

#include "groups/routing/log_proposal.h"

/* The context of the request's `on_reply`. It is in the call's arena. */
struct log_errand {
    struct route_call *call;
    uint64_t group_id;
    Flotilla__Disk__V1__GroupKind kind;
    host_reply_handler *on_reply;
};

void log_errand_send(struct route_call *call, const struct directory_group *group,
                     struct host_request request);

/* To the log group of that name. */
void log_errand_write(struct route_call *call, const char *group_name, struct slice command,
                      struct host_request request);
/* A linearizable read. */
void log_errand_ask(struct route_call *call, const struct directory_group *group,
                    const Flotilla__Disk__V1__LogQuestion *question, host_reply_handler *on_reply);

/* False or NULL if the call was ended or started again instead. An answer is in its arena. */
bool log_errand_take_success(const struct log_errand *errand, const struct host_reply *reply,
                             struct log_outcome *outcome);
const Flotilla__Disk__V1__LogAnswer *log_errand_take_answer(const struct log_errand *errand,
                                                            const struct host_reply *reply);

/* For an answer that makes no sense to this build. */
void log_errand_refuse_unreadable(const struct log_errand *errand);

ProtobufCBinaryData log_errand_make_token(const struct log_errand *errand,
                                          const struct host_reply *reply,
                                          const struct log_outcome *outcome);
