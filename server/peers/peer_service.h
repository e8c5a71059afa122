/* One loop's side of flotilla.peer.v1.Peer: answers greetings, and gives the frames of accepted
 * links to the loop's host under the node id that their opening proved. */
#pragma once

#include "server/founding/bulletin.h"
#include "server/runtime/driver.h"

struct peer_service *peer_service_open(uv_loop_t *loop, struct driver *driver,
                                       const struct secret *secret, struct bulletin *bulletin);

/* Serves a connected socket, and closes it. */
void peer_service_adopt(struct peer_service *service, int fd);

/* Drops all connections as the loop runs on. */
void peer_service_close(struct peer_service *service);

/* Once the loop has ended. */
void peer_service_destroy(struct peer_service *service);
