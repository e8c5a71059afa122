/* For route handlers that change the catalog, and wait for what follows from that. */
#pragma once

#include "groups/routing/route_call.h"

/* `result` is in the call's arena, and `position` is the command's entry. */
typedef void catalog_call_handler(void *context, const Flotilla__Disk__V1__CatalogResult *result,
                                  struct position position);

/* Adds a seed, a request id and the nodes that are silent here to `command`, and proposes it, so
 * that it takes effect at most once. A failure finishes the call. Otherwise `handler` runs, once
 * this loop's directory has the outcome. */
void catalog_call_submit(struct route_call *call, Flotilla__Disk__V1__CatalogCommand *command,
                         catalog_call_handler *handler, void *context);

typedef bool catalog_call_condition(void *context);
typedef void catalog_call_wait_handler(void *context, bool met);

/* Tests `condition` now and every few milliseconds. Calls `handler` exactly once, perhaps before it
 * returns: when the condition holds, or else at `deadline_ms`, at the call's deadline, or when the
 * host closes. */
void catalog_call_await(struct route_call *call, uint64_t deadline_ms,
                        catalog_call_condition *condition, catalog_call_wait_handler *handler,
                        void *context);

/* A node that has just started, or any peer of one, is live before a heartbeat has told of it. True
 * if there is no such node, or the call has waited for them once. Otherwise the call was taken
 * over, to wait until each is heard or silent, within a bound, and to run the handler again. */
bool catalog_call_prefer_heartbeats(struct route_call *call);
