/* Which other nodes are live: one heartbeat for each pair of nodes, however many groups they share.
 *
 * Loop 0 sends it, and only while every loop, state worker and the log make progress, so a node
 * that is up but stuck loses its quiet groups just as a dead one does. Every loop hears it. */
#pragma once

#include "groups/host/host.h"
#include "groups/host/outbox.h"
#include "groups/host/timers.h"

struct replica;

enum peer_standing {
    PEER_INTRODUCED, /* See host_introduce_node(). */
    PEER_ADMITTED,
    PEER_SHUT_OUT, /* Retired or denied: silent for good. */
};

struct peer {
    uint64_t node_id;
    uint64_t revision; /* Of the catalog's record. */
    enum peer_standing standing;
    uint64_t max_snapshot_bytes; /* Zero means no bound. */
    uint64_t boot_id;            /* Zero until it is first heard from. */
    uint64_t heard_ms;           /* Its last heartbeat, or when it was added. */
    uint64_t deaf_ms;            /* Since then, for which this loop was too late to listen. */
    bool silent;
    /* The numbers of the latest news of it: any, of its return, and of its restart. */
    uint64_t news_number;
    uint64_t back_number;
    uint64_t reboot_number;
    struct node_report report;
    VECTOR(uint64_t) last_attempts; /* For each of its loops, in this boot. */
    struct draft drafts[PEER_LANE_COUNT];
    UT_hash_handle hh;
};

struct peers {
    struct peer *by_id;
    uint64_t *pulse_ms; /* When each loop last said that it is not stuck. */
    struct timer timer;
    uint64_t news_number;          /* Counts the times that a node came or went. */
    struct node_report own_report; /* Loop 0 makes it, and tells the others. */
    uint64_t cleared_alarm_id;     /* This node's. */
    bool may_have_alarms;          /* Some report had one at the last heartbeat, or since. */
};

void peers_init(struct host *host);
void peers_free(struct host *host);

/* NULL for an unknown node, and for this one. */
struct peer *peers_find(const struct host *host, uint64_t node_id);

/* Whether a request may be sent there now. True for this node. */
bool peers_can_reach(const struct host *host, uint64_t node_id);

/* Tells the replica's core which members' nodes have come or gone since the last call. Cheap if
 * none has. A node that did so several times counts once. */
void peers_tell_news(struct replica *replica);
bool peers_have_news(const struct replica *replica);

/* Notes the boot id on a frame. False if the frame is from an earlier start of the peer. */
bool peers_admit_boot(struct host *host, struct peer *peer, uint64_t boot_id);

/* False unless the attempt is the newest yet from its loop. The network may repeat a frame, and a
 * write must not be appended twice, nor after it was refused. */
bool peers_admit_attempt(struct peer *peer, const Flotilla__Peer__V1__Request *request);

/* `peer` is NULL for this node's own. */
void peers_hear_heartbeat(struct host *host, struct peer *peer,
                          const Flotilla__Peer__V1__NodeHeartbeat *heartbeat);
void peers_hear_pulse(struct host *host, size_t loop);
