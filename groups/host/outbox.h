/* Gathers a turn's messages into one frame for each peer and lane, and for each other loop. */
#pragma once

#include "base/buffer.h"
#include "base/vector.h"
#include "flotilla/peer/v1/frame.pb-c.h"
#include "groups/host/platform.h"

enum { FRAME_VERSION = 1 };

struct group;
struct host;
struct peer;

/* Whose messages a frame for another loop carries. */
struct sender {
    uint64_t node_id;
    uint64_t boot_id;
};

/* A frame in the making. Zero is an empty one. */
struct draft {
    struct buffer bytes;
    bool queued;
    struct peer *peer; /* With `lane`; or NULL, for a `loop` and a `sender`. */
    enum peer_lane lane;
    size_t loop;
    struct sender sender;
    VECTOR(uint64_t) attempts; /* Of the requests in it, to report if it cannot be sent. */
};

struct outbox {
    struct draft *loop_drafts;
    VECTOR(struct draft *) queued;
    VECTOR(uint64_t) unsent_attempts;
};

void outbox_init(struct host *host);
void outbox_release(struct host *host);

/* An envelope with the group's id and lineage, and no body yet. */
Flotilla__Peer__V1__Envelope outbox_address_group(const struct group *group);

/* Drops the message if the node is unknown or shut out. */
void outbox_post(struct host *host, uint64_t node_id, enum peer_lane lane,
                 const Flotilla__Peer__V1__Envelope *envelope);

/* A message of this node's own. */
void outbox_post_to_loop(struct host *host, size_t loop,
                         const Flotilla__Peer__V1__Envelope *envelope);

void outbox_relay(struct host *host, size_t loop, struct sender sender,
                  const Flotilla__Peer__V1__Envelope *envelope);

void outbox_flush(struct host *host);

/* Frees what the draft holds. */
void draft_free(struct draft *draft);
