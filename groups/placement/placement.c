/* Greedy placement: each replica in turn goes to the node of the lowest cost. */
#include "groups/placement/placement.h"

#include <string.h>

#include "base/assert.h"

enum { COST_TERMS = 5 };

/* Compared term by term, the weightiest first. */
struct cost {
    uint64_t terms[COST_TERMS];
};

static bool is_cheaper(const struct cost *a, const struct cost *b)
{
    for (size_t i = 0; i < COST_TERMS; i++) {
        if (a->terms[i] != b->terms[i]) {
            return a->terms[i] < b->terms[i];
        }
    }
    return false;
}

/* False if the candidate has a replica of this group already. */
static bool find_cost(const struct placement_node *nodes, size_t candidate, const size_t *chosen,
                      size_t chosen_count, bool leads, struct cost *cost)
{
    const struct placement_node *node = &nodes[candidate];
    if (leads) {
        *cost = (struct cost){{!node->live, node->sibling_leader_count, node->leader_count,
                               node->replica_count, node->id}};
        return true;
    }
    uint64_t zone_mates = 0;
    for (size_t i = 0; i < chosen_count; i++) {
        if (chosen[i] == candidate) {
            return false;
        }
        zone_mates += strcmp(nodes[chosen[i]].zone, node->zone) == 0;
    }
    /* A node that leads few groups is about to get replicas as their leader, so it goes last. */
    *cost = (struct cost){
        {!node->live, zone_mates, node->replica_count, UINT64_MAX - node->leader_count, node->id}};
    return true;
}

static size_t pick_node(const struct placement_node *nodes, size_t node_count, const size_t *chosen,
                        size_t chosen_count, bool leads)
{
    size_t best = node_count;
    struct cost best_cost = {{0}};
    for (size_t candidate = 0; candidate < node_count; candidate++) {
        struct cost cost;
        if (find_cost(nodes, candidate, chosen, chosen_count, leads, &cost) &&
            (best == node_count || is_cheaper(&cost, &best_cost))) {
            best = candidate;
            best_cost = cost;
        }
    }
    return best;
}

void placement_place_group(struct placement_node *nodes, size_t node_count, size_t replica_count,
                           size_t *chosen)
{
    ASSERT(replica_count >= 1 && replica_count <= node_count);
    for (size_t i = 0; i < replica_count; i++) {
        chosen[i] = pick_node(nodes, node_count, chosen, i, i == 0);
        nodes[chosen[i]].replica_count++;
    }
    nodes[chosen[0]].leader_count++;
    nodes[chosen[0]].sibling_leader_count++;
}

size_t placement_place_replica(struct placement_node *nodes, size_t node_count, const size_t *taken,
                               size_t taken_count)
{
    ASSERT(taken_count < node_count);
    size_t chosen = pick_node(nodes, node_count, taken, taken_count, false);
    nodes[chosen].replica_count++;
    return chosen;
}
