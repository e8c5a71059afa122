/* One loop's side of flotilla.peer.v1.Door: it answers founders and joiners. */
#pragma once

#include "rpc/server.h"
#include "server/config/settings.h"
#include "server/founding/bulletin.h"
#include "server/peers/identity.h"

#define DOOR_GREET_PATH "/flotilla.peer.v1.Door/Greet"
#define DOOR_JOIN_PATH "/flotilla.peer.v1.Door/Join"

enum { DOOR_METHOD_COUNT = 2 };

/* It, and what it points to, must last until the loop has ended. */
struct door {
    const struct settings *settings;
    struct identity *identity;
    struct bulletin *bulletin;
    struct driver *driver;
    size_t joiner_count; /* Whose requests are with the catalog. Starts as zero. */
};

/* For peers_open(). */
void door_list_methods(struct door *door, struct rpc_method methods[DOOR_METHOD_COUNT]);
