/* Requests of plain HTTP, whichever version brings them: their targets, and where their messages
 * end. */
#include <ctype.h>

#include "base/quantity.h"
#include "rpc/http/target.h"
#include "rpc/server/internal.h"

static void free_target(struct rpc_http_request *target)
{
    VECTOR_FREE(&target->parameters);
    arena_free(&target->arena);
}

void rpc_plain_note_target(struct rpc_call *call, struct slice target)
{
    struct rpc_http_request parts = {0};
    if (http_target_read(target, &parts)) {
        const struct rpc_method *method =
            rpc_server_find_method(call->server, slice_from_text(parts.path));
        call->headers.method = method != NULL && method->codec != NULL ? method : NULL;
        call->plain.target = arena_copy(&call->arena, target);
    }
    free_target(&parts);
}

bool rpc_call_find_parameter(struct rpc_call *call, const char *name, size_t index,
                             struct slice *value)
{
    struct rpc_http_request parts = {0};
    bool is_found = false;
    (void)http_target_read(call->plain.target, &parts);
    VECTOR_FOREACH (parameter, &parts.parameters) {
        if (strcmp(parameter->name, name) == 0 && index-- == 0) {
            struct slice with_nul = slice_make(parameter->value.data, parameter->value.size + 1);
            *value = slice_make(arena_copy(&call->arena, with_nul).data, parameter->value.size);
            is_found = true;
            break;
        }
    }
    free_target(&parts);
    return is_found;
}

void rpc_plain_heed_content_length(struct rpc_call *call)
{
    struct slice text;
    uint64_t size = 0;
    if (!rpc_call_find_metadata(call, "content-length", 0, &text) ||
        !quantity_parse_unsigned((const char *)text.data, &size)) {
        return;
    }
    if (size <= call->max_request_bytes) {
        call->max_request_bytes = size;
    } else if (call->method->kind != RPC_BIDI_STREAMING) {
        rpc_replies_end(call, &rpc_inbox_too_large);
    }
}

bool rpc_plain_skip_to_message(struct rpc_call *call)
{
    struct slice unread = rpc_inbox_get_unread(&call->inbox);
    size_t count = 0;
    while (count < unread.size && isspace(unread.data[count])) {
        count++;
    }
    if (count > 0) {
        rpc_requests_drop(call, count);
    }
    return count < unread.size;
}

const struct rpc_status *rpc_plain_peek(struct rpc_call *call, struct inbox_message *message)
{
    struct slice bytes = rpc_inbox_get_unread(&call->inbox);
    /* What is left at the end is a message too, so that the codec says what is wrong with it. */
    bool is_whole = call->is_half_closed;
    if (call->method->kind == RPC_BIDI_STREAMING) {
        struct rpc_scan *scan = &call->plain.scan;
        call->plain.has_found_end =
            call->plain.has_found_end || call->plain.codec->find_end(scan, bytes);
        is_whole |= call->plain.has_found_end;
        bytes.size = call->plain.has_found_end ? scan->offset : bytes.size;
    }
    *message = (struct inbox_message){0};
    if (bytes.size > call->max_request_bytes) {
        return &rpc_inbox_too_large;
    }
    if (is_whole) {
        *message =
            (struct inbox_message){.framed_bytes = bytes.size, .is_whole = true, .bytes = bytes};
    } else if (bytes.size > call->server->options.stream_window_bytes / 4) {
        /* Its size is unknown, so one that might outgrow its window is let in as the largest. */
        message->framed_bytes = call->max_request_bytes;
    }
    return NULL;
}
