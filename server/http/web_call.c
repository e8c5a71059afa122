/* Fills in a relayed call from a request. */
#include "server/http/web_call.h"

#include "base/macros.h"
#include "groups/routing/route_call.h"
#include "server/http/origin.h"
#include "server/runtime/system.h"

/* On the loop, since only that knows whether authentication is on. */
static void check_host_and_handle(struct route_call *routed)
{
    const struct web_call *call = CONTAINER_OF(routed, struct web_call, relayed.routed);
    struct status status;
    if (routed->caller.kind == CALLER_ANONYMOUS &&
        !origin_check_host(call->request, call->web->options.settings, &status)) {
        route_fail(routed, &status);
    } else {
        call->handler(routed);
    }
}

void web_call_start(struct web_call *call, size_t loop_index)
{
    const char *authorization = rpc_http_find_header(call->request, "Authorization");
    call->relayed = (struct relayed_call){
        .routed = {.handler = check_host_and_handle,
                   .request = call->message,
                   .arena = call->arena,
                   .deadline_ms = system_now_ms() + call->timeout_ms},
        .presented = {.authorization = slice_from_text(authorization != NULL ? authorization : ""),
                      .tls_peer = call->request->peer,
                      .remote_host = call->request->remote_host,
                      .memo = &call->request->memo},
        .route = call->route,
        .on_return = call->on_return,
    };
    relay_start_call(call->web->relay, call->web->options.loops[loop_index], &call->relayed);
}
