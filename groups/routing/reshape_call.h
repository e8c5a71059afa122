/* One step of a reshaping, sent to a shard. */
#pragma once

#include "groups/machines/kv/kv_command.h"
#include "groups/routing/router.h"

/* Fills in the payload of `request`. Unless its kind is set, that becomes a write or a linearizable
 * read, as the step needs. */
void reshape_call_submit(struct router *router, const KvReshape *step, struct host_request request);

/* NULL, with `status` filled, if the step failed. Otherwise the reply has its shape. */
const KvReshapeReply *reshape_call_read(const struct host_reply *reply, struct arena *arena,
                                        struct status *status);
