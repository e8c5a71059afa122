/* Picks the nodes of a new group, or of a replica that moves. Pure: equal inputs give an equal
 * choice. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct placement_node {
    uint64_t id;
    const char *zone;
    bool live;
    uint64_t replica_count;
    uint64_t leader_count;
    /* Leaders among the groups placed together, such as one keyspace's shards. Starts at zero. */
    uint64_t sibling_leader_count;
};

/* Writes `replica_count` distinct positions in `nodes` to `chosen`, the first leader's first, and
 * adds the group to those nodes' counts. There must be that many nodes.
 *
 * Live nodes come before all else. The leader is the node that leads the fewest siblings, and then
 * the fewest groups. Each other replica goes to the zone that has the fewest of this group, and
 * there to the node with the fewest replicas. */
void placement_place_group(struct placement_node *nodes, size_t node_count, size_t replica_count,
                           size_t *chosen);

/* The position of the node for one more replica of a group, by the same rule, and adds the replica
 * to its count. `taken` are the positions of the group's other replicas, which must not be all. */
size_t placement_place_replica(struct placement_node *nodes, size_t node_count, const size_t *taken,
                               size_t taken_count);
