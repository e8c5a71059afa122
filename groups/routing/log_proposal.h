/* What the Log service's unary and streamed writes share. */
#pragma once

#include "flotilla/v1/log.pb-c.h"
#include "groups/machines/log/log_command.h"
#include "groups/routing/route_call.h"

/* route_find_group(), but it also refuses a group of another kind. */
const struct directory_group *log_find_unmetered(struct route_call *call, const char *name);

/* The same for the Log service's calls, which are refused beyond their tenant's rate. */
const struct directory_group *log_find_group(struct route_call *call, const char *name);

bool log_check_request_id(ProtobufCBinaryData request_id, struct status *status);

/* Checks the request and appends its operation to `command`; a refused one appends nothing. */
bool log_proposal_encode(const Flotilla__V1__ProposeRequest *request, struct buffer *command,
                         struct status *status);

/* Takes the next outcome from the body of a successful reply. Its status becomes OUTCOME_UNKNOWN
 * wherever a refusal would not prove that the operation has no effect. */
void log_take_outcome(const struct host_reply *reply, struct reader *body,
                      struct log_outcome *outcome);

/* A checkpoint for the token stands for the records below `next_offset`. */
ProtobufCBinaryData log_make_token(struct lineage lineage, uint64_t group_id,
                                   struct position position, uint64_t next_offset,
                                   struct arena *arena);
