/* Commits a change of users or roles for a call, and answers once every live node has it. */
#pragma once

#include "flotilla/disk/v1/catalog.pb-c.h"
#include "groups/routing/router.h"

/* `response` is in the call's arena, and has a field `unconfirmed_nodes`. */
void access_change_submit(struct route_call *call, Flotilla__Disk__V1__AccessCommand *command,
                          void *response);
/* The same for any command. */
void access_change_spread(struct route_call *call, Flotilla__Disk__V1__CatalogCommand *command,
                          void *response);

#define ACCESS_RESPONSE(call, type) \
    message_create(&flotilla__v1__##type##_response__descriptor, (call)->arena)
