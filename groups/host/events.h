/* The last few things that happened to a replica, for people. They last as long as the process. */
#pragma once

#include "base/arena.h"
#include "flotilla/peer/v1/control.pb-c.h"
#include "groups/raft/raft.h"

enum { EVENTS_KEPT = 8 };

struct replica;

struct event_log {
    struct logged_event {
        Flotilla__Peer__V1__EventKind kind;
        uint64_t wall_ms;
        uint64_t term;
        uint64_t subject;
    } ring[EVENTS_KEPT];
    size_t count; /* Of all, kept or not. */
    /* As last noted. */
    uint64_t leader_node_id;
    uint64_t configuration_index;
};

/* See flotilla.peer.v1.Event for the subject. */
void events_add(struct replica *replica, Flotilla__Peer__V1__EventKind kind, uint64_t term,
                uint64_t subject);

/* Call after each drain. */
void events_review(struct replica *replica, const struct raft_status *status);

void events_describe(const struct replica *replica, Flotilla__Peer__V1__ReplicaStatus *out,
                     struct arena *arena);
