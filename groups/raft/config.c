/* Checks, searches and converts configurations. */
#include "groups/raft/config.h"

#include "base/alloc.h"
#include "base/message.h"

static size_t get_bytes(size_t member_count)
{
    return sizeof(struct raft_config) + member_count * sizeof(struct raft_member);
}

struct raft_config *raft_config_copy(const struct raft_config *config, size_t spare_members)
{
    struct raft_config *copy = alloc_bytes(get_bytes(config->member_count + spare_members));
    return memcpy(copy, config, get_bytes(config->member_count));
}

const struct raft_member *raft_config_find_node(const struct raft_config *config, uint64_t node_id)
{
    for (size_t i = 0; i < config->member_count; i++) {
        if (config->members[i].node_id == node_id) {
            return &config->members[i];
        }
    }
    return NULL;
}

const struct raft_member *raft_config_find_replica(const struct raft_config *config,
                                                   uint64_t replica_id)
{
    for (size_t i = 0; i < config->member_count; i++) {
        if (config->members[i].replica_id == replica_id) {
            return &config->members[i];
        }
    }
    return NULL;
}

bool raft_config_has_removed(const struct raft_config *config, uint64_t replica_id)
{
    return replica_id < config->next_replica_id &&
           raft_config_find_replica(config, replica_id) == NULL;
}

bool raft_timing_is_equal(const struct raft_timing *one, const struct raft_timing *other)
{
    return one->generation == other->generation && one->heartbeat_ms == other->heartbeat_ms &&
           one->election_min_ms == other->election_min_ms &&
           one->election_max_ms == other->election_max_ms &&
           one->max_drift_ppm == other->max_drift_ppm;
}

bool raft_timing_is_sound(const struct raft_timing *timing)
{
    return timing->heartbeat_ms >= RAFT_MIN_HEARTBEAT_MS &&
           timing->heartbeat_ms <= timing->election_min_ms / RAFT_MIN_HEARTBEATS_PER_ELECTION &&
           timing->election_min_ms < timing->election_max_ms &&
           timing->election_max_ms - timing->election_min_ms >= timing->heartbeat_ms &&
           timing->election_max_ms <= RAFT_MAX_ELECTION_MS &&
           timing->max_drift_ppm <= RAFT_MAX_DRIFT_PPM;
}

bool raft_config_is_sound(const struct raft_config *config)
{
    if (config->member_count > RAFT_MAX_MEMBERS) {
        return false;
    }
    size_t voter_count = 0;
    for (size_t i = 0; i < config->member_count; i++) {
        const struct raft_member *member = &config->members[i];
        if (member->replica_id == 0 || member->replica_id >= config->next_replica_id ||
            member->node_id == 0 || raft_config_find_node(config, member->node_id) != member ||
            raft_config_find_replica(config, member->replica_id) != member) {
            return false;
        }
        voter_count += member->voter;
    }
    return voter_count > 0 && voter_count <= RAFT_MAX_VOTERS &&
           raft_timing_is_sound(&config->timing);
}

struct raft_timing raft_timing_from_message(const Flotilla__Disk__V1__Timing *message)
{
    if (message == NULL) {
        return (struct raft_timing){0};
    }
    return (struct raft_timing){message->generation, message->heartbeat_ms,
                                message->election_min_ms, message->election_max_ms,
                                message->max_drift_ppm};
}

Flotilla__Disk__V1__Timing *raft_timing_to_message(const struct raft_timing *timing,
                                                   struct arena *arena)
{
    Flotilla__Disk__V1__Timing *message =
        message_create(&flotilla__disk__v1__timing__descriptor, arena);
    message->generation = timing->generation;
    message->heartbeat_ms = timing->heartbeat_ms;
    message->election_min_ms = timing->election_min_ms;
    message->election_max_ms = timing->election_max_ms;
    message->max_drift_ppm = timing->max_drift_ppm;
    return message;
}

struct raft_config *raft_config_from_message(const Flotilla__Disk__V1__Configuration *message)
{
    if (message == NULL) {
        return NULL;
    }
    struct raft_config *config = alloc_zeroed(1, get_bytes(message->n_members));
    config->index = message->index;
    config->next_replica_id = message->next_replica_id;
    config->plan_generation = message->plan_generation;
    config->alarm_id = message->alarm_id;
    config->timing = raft_timing_from_message(message->timing);
    config->member_count = message->n_members;
    for (size_t i = 0; i < message->n_members; i++) {
        const Flotilla__Disk__V1__Member *member = message->members[i];
        config->members[i] =
            (struct raft_member){member->replica_id, member->node_id, member->voter};
    }
    if (!raft_config_is_sound(config)) {
        free(config);
        return NULL;
    }
    return config;
}

struct raft_config *raft_config_from_entry(const struct raft_entry *entry)
{
    struct arena scratch = {0};
    const Flotilla__Disk__V1__Configuration *message = message_unpack(
        &flotilla__disk__v1__configuration__descriptor, raft_entry_get_body(entry), &scratch);
    bool in_place = message != NULL && message->index == entry->index;
    struct raft_config *config = in_place ? raft_config_from_message(message) : NULL;
    arena_free(&scratch);
    return config;
}

Flotilla__Disk__V1__Configuration *raft_config_to_message(const struct raft_config *config,
                                                          struct arena *arena)
{
    Flotilla__Disk__V1__Configuration *message =
        message_create(&flotilla__disk__v1__configuration__descriptor, arena);
    message->index = config->index;
    message->next_replica_id = config->next_replica_id;
    message->plan_generation = config->plan_generation;
    message->alarm_id = config->alarm_id;
    message->timing = raft_timing_to_message(&config->timing, arena);
    message->n_members = config->member_count;
    message->members = ARENA_ARRAY(arena, Flotilla__Disk__V1__Member *, config->member_count);
    for (size_t i = 0; i < config->member_count; i++) {
        Flotilla__Disk__V1__Member *member =
            message_create(&flotilla__disk__v1__member__descriptor, arena);
        member->replica_id = config->members[i].replica_id;
        member->node_id = config->members[i].node_id;
        member->voter = config->members[i].voter;
        message->members[i] = member;
    }
    return message;
}

Flotilla__Disk__V1__Configuration
raft_config_describe_origin(const Flotilla__Disk__V1__GroupOrigin *origin)
{
    Flotilla__Disk__V1__Configuration message = FLOTILLA__DISK__V1__CONFIGURATION__INIT;
    message.members = origin->members;
    message.n_members = origin->n_members;
    message.next_replica_id = origin->n_members + 1;
    message.plan_generation = 1;
    message.timing = origin->timing;
    return message;
}
