/* The streaming calls of a script: Feed.Subscribe and Log.WriteCheckpoint. */
#pragma once

#include "tests/fuzz/script.h"

/* Sends the request on the player's stream, which it opens if there is none. Our own subscriber
 * need not accept what comes back, since it did not ask for it. */
void feeds_subscribe(struct player *player, struct node *node,
                     const Flotilla__V1__SubscribeRequest *request);

/* Takes a WriteCheckpointRequest as the whole of its stream. */
route_handler feeds_route_write_checkpoint;
