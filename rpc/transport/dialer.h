/* Resolves a name and connects to the first of its addresses that answers. */
#pragma once

#include <uv.h>

#include "rpc/address.h"

struct dialer;

/* `result` is a connected descriptor, or the libuv error of the last attempt. */
typedef void dialer_callback(void *context, int result);

/* `on_done` runs once, from the loop; the dialer is then gone. The timeout applies to the name and
 * to each address. */
struct dialer *rpc_dialer_start(uv_loop_t *loop, const struct rpc_address *address,
                                uint64_t timeout_ms, dialer_callback *on_done, void *context);

/* No callback follows. */
void rpc_dialer_cancel(struct dialer *dialer);
