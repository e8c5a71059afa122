/* What both ends of the peer service share. See proto/flotilla/peer/v1/peer.proto. */
#pragma once

#include "flotilla/peer/v1/peer.pb-c.h"
#include "groups/routing/router.h"
#include "server/peers/secret.h"

#define PEER_GREET_PATH "/flotilla.peer.v1.Peer/Greet"
#define PEER_LINK_PATH "/flotilla.peer.v1.Peer/Link"

enum { PEER_PROTOCOL_VERSION = 1, PEER_NONCE_BYTES = 16 };

/* This node's place in a founded cluster. It never changes, so all threads share it. */
struct membership {
    struct founding founding;
    uint64_t node_id;
    const struct secret *secret;
};

/* NULL if there is no such node. */
const struct founder *membership_find_node(const struct membership *membership, uint64_t node_id);

/* Makes the opening of a link, in `arena`. */
Flotilla__Peer__V1__LinkRequest *link_request_make(const struct membership *membership,
                                                   uint64_t to_node_id, enum peer_lane lane,
                                                   struct arena *arena);

/* Whether the opening is from a member of this cluster, and meant for this node. */
bool link_request_check(const struct membership *membership,
                        const Flotilla__Peer__V1__LinkRequest *request, struct status *status);

/* What a LinkResponse proves. */
struct claim link_response_make_claim(struct slice request_proof);

bool peer_check_version(uint32_t protocol_version, struct status *status);
