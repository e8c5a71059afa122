/* Evens out the nodes' replicas and bytes together.
 *
 * Bytes are counted in groups of the mean size. A move must lower the sum, over the nodes, of the
 * squares of both counts, and by a margin that wobbling sizes do not reach. So large groups leave
 * the nodes that have many bytes, small ones those that have many replicas, and none comes back. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/macros.h"
#include "groups/placement/round.h"
#include "groups/placement/shelf.h"

/* Of two nodes' loads together, the part by which they may differ. */
#define REPLICA_TOLERANCE 0.02
#define BYTE_TOLERANCE 0.05
/* A group moves as if it might be this much larger. */
#define SIZE_MARGIN 1.5

enum {
    MIN_UNIT_BYTES = MIB, /* Sizes far below this are not worth a move. */
    /* The nodes that are tried for one node's replicas. */
    MAX_OUTLETS = 16,
    MAX_OUTLETS_IN_ZONE = 4,
};

struct evening {
    struct round *round;
    double unit_bytes;
    struct shelf *shelves; /* What could leave each node. */
    /* Of each node: nothing on its shelf may leave its zone, so no other zone is worth a search. */
    bool *confined;
};

/* By how much another node is lighter, beyond what is tolerated. */
struct outlet {
    uint32_t node;
    double replica_gap;
    double size_gap;
    double best_gain; /* For a group of the ideal size. */
};

struct outlets {
    struct outlet items[MAX_OUTLETS]; /* The most promising first. */
    size_t count;
};

static double find_gain(const struct outlet *outlet, double size)
{
    return outlet->replica_gap - 1 + size * (outlet->size_gap - SIZE_MARGIN * size);
}

static double find_gap(uint64_t from, uint64_t to, double tolerance)
{
    return (double)from - (double)to - tolerance * ((double)from + (double)to);
}

static struct outlet measure_outlet(const struct evening *evening, uint32_t from, uint32_t to)
{
    const struct round_node *source = &evening->round->nodes[from];
    const struct round_node *target = &evening->round->nodes[to];
    struct outlet outlet = {
        .node = to,
        .replica_gap = find_gap(source->replica_count, target->replica_count, REPLICA_TOLERANCE),
        .size_gap = find_gap(source->bytes, target->bytes, BYTE_TOLERANCE) / evening->unit_bytes,
    };
    outlet.best_gain = find_gain(&outlet, MAX(outlet.size_gap, 0) / (2 * SIZE_MARGIN));
    return outlet;
}

static int compare_outlets(const void *left, const void *right)
{
    const struct outlet *a = left;
    const struct outlet *b = right;
    if (a->best_gain != b->best_gain) {
        return a->best_gain > b->best_gain ? -1 : 1;
    }
    return (a->node > b->node) - (a->node < b->node);
}

/* A zone may be closed to all of the node's groups, so no zone gets all the places. */
static struct outlets find_outlets(const struct evening *evening, uint32_t from)
{
    const struct round *round = evening->round;
    VECTOR(struct outlet) found = {0};
    VECTOR_FOREACH (node, &round->takers) {
        struct outlet outlet = measure_outlet(evening, from, *node);
        if (outlet.best_gain > 0 && !round_is_node_busy(round, *node) &&
            (!evening->confined[from] || round->nodes[*node].zone == round->nodes[from].zone)) {
            VECTOR_PUSH(&found, outlet);
        }
    }
    if (found.count > 1) {
        qsort(found.items, found.count, sizeof *found.items, compare_outlets);
    }
    struct outlets outlets = {0};
    for (size_t i = 0; i < found.count && outlets.count < MAX_OUTLETS; i++) {
        uint32_t zone = round->nodes[found.items[i].node].zone;
        size_t zone_mate_count = 0;
        for (size_t j = 0; j < outlets.count; j++) {
            zone_mate_count += round->nodes[outlets.items[j].node].zone == zone;
        }
        if (zone_mate_count < MAX_OUTLETS_IN_ZONE) {
            outlets.items[outlets.count++] = found.items[i];
        }
    }
    VECTOR_FREE(&found);
    return outlets;
}

static bool keeps_zones(const struct round *round, const struct planner_group *group, uint32_t from,
                        uint32_t to)
{
    uint32_t from_zone = round->nodes[from].zone;
    uint32_t to_zone = round->nodes[to].zone;
    return from_zone == to_zone || (round_count_in_zone(round, group, to_zone, from) <=
                                        round_count_in_zone(round, group, from_zone, from) &&
                                    !round_anchors_leader(round, group, from));
}

static uint32_t choose_outlet(const struct evening *evening, const struct planner_group *group,
                              uint32_t from, const struct outlets *outlets)
{
    const struct round *round = evening->round;
    double size = (double)group->bytes / evening->unit_bytes;
    for (size_t i = 0; i < outlets->count; i++) {
        uint32_t to = outlets->items[i].node;
        if (find_gain(&outlets->items[i], size) > 0 && keeps_zones(round, group, from, to) &&
            round_find_member(group, to) == NULL && round_can_take(round, group, to)) {
            return to;
        }
    }
    return PLANNER_NO_NODE;
}

/* Moves one replica off the node, or else leaves its shelf empty. */
static void relieve(struct evening *evening, uint32_t from)
{
    struct round *round = evening->round;
    struct shelf *shelf = &evening->shelves[from];
    struct outlets outlets = find_outlets(evening, from);
    while (outlets.count > 0 && !shelf_is_empty(shelf)) {
        size_t position = shelf_take(shelf);
        uint32_t to = round->sound[position]
                          ? choose_outlet(evening, &round->input->groups[position], from, &outlets)
                          : PLANNER_NO_NODE;
        if (to != PLANNER_NO_NODE) {
            const struct round_node *source = &round->nodes[from];
            const struct round_node *target = &round->nodes[to];
            round_add_step(round, (struct planner_step){position, from, to, .optional = true},
                           "evens out %" PRIu64 " replicas (%" PRIu64 " MiB) against %" PRIu64
                           " (%" PRIu64 " MiB)",
                           source->replica_count, source->bytes / MIB, target->replica_count,
                           target->bytes / MIB);
            return;
        }
    }
    shelf->taken_count = shelf->groups.count;
}

static uint32_t find_heaviest(const struct evening *evening)
{
    uint32_t heaviest = PLANNER_NO_NODE;
    double most = 0;
    for (uint32_t node = 0; node < evening->round->input->node_count; node++) {
        const struct round_node *load = &evening->round->nodes[node];
        double weight = (double)load->replica_count + (double)load->bytes / evening->unit_bytes;
        if (!shelf_is_empty(&evening->shelves[node]) && weight > most) {
            heaviest = node;
            most = weight;
        }
    }
    return heaviest;
}

static double find_unit_bytes(const struct round *round)
{
    double bytes = 0;
    double replica_count = 0;
    for (size_t i = 0; i < round->input->node_count; i++) {
        bytes += (double)round->nodes[i].bytes;
        replica_count += (double)round->nodes[i].replica_count;
    }
    return MAX(bytes / MAX(replica_count, 1), MIN_UNIT_BYTES);
}

static void shelve(struct evening *evening, uint32_t position, uint32_t node)
{
    const struct round *round = evening->round;
    bool confined = shelf_is_empty(&evening->shelves[node]) || evening->confined[node];
    for (size_t i = 0; confined && i < round->open_zones.count; i++) {
        uint32_t zone = round->open_zones.items[i];
        confined = zone == round->nodes[node].zone ||
                   !keeps_zones(round, &round->input->groups[position], node, zone);
    }
    evening->confined[node] = confined;
    VECTOR_PUSH(&evening->shelves[node].groups, position);
}

static void fill_shelves(struct evening *evening)
{
    const struct planner_input *input = evening->round->input;
    for (uint32_t position = 0; position < input->group_count; position++) {
        const struct planner_group *group = &input->groups[position];
        if (!evening->round->sound[position] || group->manual || group->is_catalog) {
            continue;
        }
        for (size_t i = 0; i < group->member_count; i++) {
            uint32_t node = group->members[i].node;
            if (group->members[i].planned == PLANNER_VOTER &&
                !(group->leader_held && node == group->leader)) {
                shelve(evening, position, node);
            }
        }
    }
}

void evening_plan_replicas(struct round *round)
{
    size_t node_count = round->input->node_count;
    struct evening evening = {round, find_unit_bytes(round),
                              ARENA_ARRAY(&round->arena, struct shelf, node_count),
                              ARENA_ARRAY(&round->arena, bool, node_count)};
    fill_shelves(&evening);
    while (round_may_move(round, true)) {
        uint32_t from = find_heaviest(&evening);
        if (from == PLANNER_NO_NODE) {
            break;
        }
        relieve(&evening, from);
    }
    for (size_t i = 0; i < node_count; i++) {
        VECTOR_FREE(&evening.shelves[i].groups);
    }
}
