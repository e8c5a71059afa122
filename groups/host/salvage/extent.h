/* Finds how much of one replica a reading of a damaged log, and its state, still make. */
#pragma once

#include "flotilla/disk/v1/group.pb-c.h"
#include "groups/raft/raft.h"
#include "storage/log_store.h"

/* What one reading has of a group. */
struct remains {
    struct log_store *store;                         /* NULL if there is no log at all. */
    const Flotilla__Disk__V1__ReplicaRecord *record; /* Sound. */
    struct raft_hard_state hard_state;               /* Zero if it is lost. */
};

struct extent {
    bool is_found;
    struct remains from;
    struct log_id log;
    struct raft_base base;      /* Of the state, which is not kept if this is zero. */
    struct raft_config *config; /* There. The caller frees it. */
    uint64_t floor_index;
    struct raft_base last;
};

/* On a state that is whole, and applied up to `applied`. */
struct extent extent_find_on_state(const struct remains *remains, struct raft_base applied);

/* On no state, which needs the log from its first entry on. */
struct extent extent_find_from_start(const struct remains *remains);

/* Of a replica that has received nothing yet. */
struct extent extent_make_empty(const struct remains *remains);
