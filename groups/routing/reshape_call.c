/* Packs a step into a shard's command, and unpacks its reply. */
#include "groups/routing/reshape_call.h"

void reshape_call_submit(struct router *router, const KvReshape *step, struct host_request request)
{
    KvReshape copy = *step;
    KvCommand command = FLOTILLA__DISK__V1__KV_COMMAND__INIT;
    command.reshape = &copy;
    struct buffer payload = {0};
    message_append(&command.base, &payload);
    if (request.kind == 0) {
        request.kind = kv_reshape_writes(step) ? HOST_WRITE : HOST_READ;
    }
    request.payload = buffer_slice(&payload);
    request.repeatable = true;
    request.needs_sync = true;
    host_submit(router_get_host(router), &request);
    buffer_free(&payload);
}

const KvReshapeReply *reshape_call_read(const struct host_reply *reply, struct arena *arena,
                                        struct status *status)
{
    *status = *reply->status;
    if (!status_is_ok(status)) {
        return NULL;
    }
    const KvReshapeReply *decoded =
        message_unpack(&flotilla__disk__v1__kv_reshape_reply__descriptor, reply->body, arena);
    if (decoded == NULL || decoded->shape == NULL) {
        status_fail(status, REASON_OUTCOME_UNKNOWN, "the shard's reply is malformed");
        return NULL;
    }
    return decoded;
}
