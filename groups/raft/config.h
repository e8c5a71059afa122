/* A group's configuration: its members, and the settings that are committed with them. */
#pragma once

#include "base/arena.h"
#include "flotilla/disk/v1/group.pb-c.h"
#include "groups/raft/entry.h"

enum { RAFT_MAX_VOTERS = 7, RAFT_MAX_MEMBERS = 512, RAFT_MIN_REPLICATED_VOTERS = 3 };

enum {
    RAFT_MIN_HEARTBEAT_MS = 10,
    RAFT_MIN_HEARTBEATS_PER_ELECTION = 4,
    RAFT_MAX_ELECTION_MS = 60 * 1000,
    RAFT_MAX_DRIFT_PPM = 250000,
};

struct raft_member {
    uint64_t replica_id;
    uint64_t node_id;
    bool voter;
};

/* See flotilla.disk.v1.Timing. */
struct raft_timing {
    uint64_t generation;
    uint64_t heartbeat_ms;
    uint64_t election_min_ms;
    uint64_t election_max_ms;
    uint32_t max_drift_ppm;
};

#define RAFT_DEFAULT_TIMING ((struct raft_timing){1, 100, 1000, 2000, 0})

/* See flotilla.disk.v1.Configuration. One allocation: release it with free(). */
struct raft_config {
    uint64_t index;
    uint64_t next_replica_id;
    uint64_t plan_generation;
    uint64_t alarm_id;
    struct raft_timing timing;
    size_t member_count;
    struct raft_member members[];
};

/* With room for `spare_members` more. */
struct raft_config *raft_config_copy(const struct raft_config *config, size_t spare_members);

/* NULL if it has none. */
const struct raft_member *raft_config_find_node(const struct raft_config *config, uint64_t node_id);
const struct raft_member *raft_config_find_replica(const struct raft_config *config,
                                                   uint64_t replica_id);

/* Whether the replica was added before this configuration and is not in it. If the configuration is
 * committed, no later one has the replica either. */
bool raft_config_has_removed(const struct raft_config *config, uint64_t replica_id);

bool raft_timing_is_equal(const struct raft_timing *one, const struct raft_timing *other);
bool raft_timing_is_sound(const struct raft_timing *timing);
bool raft_config_is_sound(const struct raft_config *config);

/* Safe on any message. NULL unless it is there and sound. */
struct raft_config *raft_config_from_message(const Flotilla__Disk__V1__Configuration *message);
Flotilla__Disk__V1__Configuration *raft_config_to_message(const struct raft_config *config,
                                                          struct arena *arena);

/* Safe on any RAFT_ENTRY_CONFIG. NULL unless its body is sound and names the entry's index. */
struct raft_config *raft_config_from_entry(const struct raft_entry *entry);

/* All zero for NULL. */
struct raft_timing raft_timing_from_message(const Flotilla__Disk__V1__Timing *message);
Flotilla__Disk__V1__Timing *raft_timing_to_message(const struct raft_timing *timing,
                                                   struct arena *arena);

/* The configuration at index zero. It borrows from `origin`. */
Flotilla__Disk__V1__Configuration
raft_config_describe_origin(const Flotilla__Disk__V1__GroupOrigin *origin);
