/* Finds what is amiss with each group's members, and the step that mends it. */
#include "groups/placement/round.h"

#include "base/macros.h"

enum {
    /* A search takes time, and where it has met only busy nodes the next is likely to as well. */
    MAX_BUSY_SEARCHES = 256,
    RANK_TERMS = 5,
};

/* In order of need. */
enum flaw_kind {
    FLAW_DEAD,
    FLAW_UNFIT, /* A move cannot end, for its target has no room. */
    FLAW_DRAINING,
    FLAW_TOO_FEW,
    FLAW_TOO_MANY,
    FLAW_NO_LEADER_ZONE,
    FLAW_CROWDED,
    FLAW_NONE,
};

struct flaw {
    enum flaw_kind kind;
    size_t group;
    uint32_t node; /* Whose replica is to go, or PLANNER_NO_NODE. */
};

/* Compared term by term, the weightiest first. */
struct rank {
    uint64_t terms[RANK_TERMS];
};

static bool is_lower(const struct rank *a, const struct rank *b)
{
    for (size_t i = 0; i < RANK_TERMS; i++) {
        if (a->terms[i] != b->terms[i]) {
            return a->terms[i] < b->terms[i];
        }
    }
    return false;
}

static bool is_optional(enum flaw_kind kind)
{
    return kind >= FLAW_NO_LEADER_ZONE;
}

/* ---- What is amiss ---- */

/* A fourth voter would let the catalog survive no more failures than three. */
static size_t count_wanted_voters(const struct round *round, const struct planner_group *group)
{
    if (!group->is_catalog || group->manual || round->staying_count >= group->wanted_voters) {
        return group->wanted_voters;
    }
    size_t odd_count = round->staying_count - (round->staying_count % 2 == 0);
    return round->staying_count > PLANNER_MIN_CATALOG_VOTERS
               ? odd_count
               : MIN(group->wanted_voters, PLANNER_MIN_CATALOG_VOTERS);
}

static enum flaw_kind judge_member(const struct round *round, const struct planner_group *group,
                                   const struct planner_member *member, bool moving)
{
    const struct planner_node *node = &round->input->nodes[member->node];
    bool arriving = member->planned > member->current;
    if (member->planned == PLANNER_ABSENT) {
        return FLAW_NONE;
    }
    if (node->health == PLANNER_DEAD &&
        (!round->result.rebuilds_withheld || group->is_catalog || node->draining)) {
        return FLAW_DEAD;
    }
    if (node->draining) {
        return arriving || !moving ? FLAW_DRAINING : FLAW_NONE;
    }
    bool unfit = arriving && !group->manual && !group->is_catalog && node->health == PLANNER_LIVE &&
                 !round_can_take(round, group, member->node);
    return unfit ? FLAW_UNFIT : FLAW_NONE;
}

/* The voter that the group misses least. If the move is optional, a held leader is not it. */
static uint32_t choose_spare_voter(const struct round *round, const struct planner_group *group,
                                   bool optional)
{
    uint32_t best = PLANNER_NO_NODE;
    struct rank best_rank = {{0}};
    for (size_t i = 0; i < group->member_count; i++) {
        uint32_t node = group->members[i].node;
        bool leads = node == group->leader;
        if (group->members[i].planned != PLANNER_VOTER ||
            (optional && leads && group->leader_held)) {
            continue;
        }
        const struct round_node *load = &round->nodes[node];
        struct rank rank = {
            {round->input->nodes[node].health, round_count_in_zone(round, group, load->zone, node),
             !round_anchors_leader(round, group, node), !leads, load->replica_count}};
        if (best == PLANNER_NO_NODE || is_lower(&best_rank, &rank)) {
            best = node;
            best_rank = rank;
        }
    }
    return best;
}

static bool lacks_leader_zone(const struct round *round, const struct planner_group *group)
{
    if (group->leader_zone == NULL) {
        return false;
    }
    VECTOR_FOREACH (zone, &round->open_zones) {
        if (round_is_in_leader_zone(round, group, *zone)) {
            return round_count_in_zone(round, group, *zone, PLANNER_NO_NODE) == 0;
        }
    }
    return false;
}

static bool is_crowded(const struct round *round, const struct planner_group *group)
{
    size_t most = 0;
    for (size_t i = 0; i < group->member_count; i++) {
        uint32_t zone = round->nodes[group->members[i].node].zone;
        size_t count = round_count_in_zone(round, group, zone, PLANNER_NO_NODE);
        most = MAX(most, count);
    }
    for (size_t i = 0; most >= 2 && i < round->open_zones.count; i++) {
        uint32_t zone = round->open_zones.items[i];
        if (round_count_in_zone(round, group, zone, PLANNER_NO_NODE) + 2 <= most) {
            return true;
        }
    }
    return false;
}

static enum flaw_kind judge_zones(const struct round *round, const struct planner_group *group)
{
    enum planner_scope scope = round->input->scope;
    if (scope >= PLANNER_WISHES && lacks_leader_zone(round, group)) {
        return FLAW_NO_LEADER_ZONE;
    }
    return scope == PLANNER_ALL && is_crowded(round, group) ? FLAW_CROWDED : FLAW_NONE;
}

/* The worst one. Also notes whether the group is sound. */
static struct flaw find_flaw(struct round *round, size_t position)
{
    const struct planner_group *group = &round->input->groups[position];
    struct flaw flaw = {FLAW_NONE, position, PLANNER_NO_NODE};
    bool moving = !round->available[position];
    if (moving && (group->locked || !round_has_quorum(round, group))) {
        return flaw;
    }
    bool all_live = true;
    for (size_t i = 0; i < group->member_count; i++) {
        const struct planner_member *member = &group->members[i];
        enum flaw_kind kind = judge_member(round, group, member, moving);
        all_live = all_live && round->input->nodes[member->node].health == PLANNER_LIVE;
        if (kind < flaw.kind) {
            flaw = (struct flaw){kind, position, member->node};
        }
    }
    if (flaw.kind != FLAW_NONE || moving) {
        return flaw;
    }
    round->sound[position] = all_live;
    size_t voter_count = round_count_voters(group);
    size_t wanted_count = count_wanted_voters(round, group);
    if (voter_count != wanted_count) {
        flaw.kind = voter_count < wanted_count ? FLAW_TOO_FEW : FLAW_TOO_MANY;
    } else if (all_live && !group->manual) {
        flaw.kind = judge_zones(round, group);
    }
    return flaw;
}

/* ---- Where a replica goes ---- */

static bool suits(const struct round *round, const struct flaw *flaw, uint32_t node,
                  size_t zone_mate_count)
{
    const struct planner_group *group = &round->input->groups[flaw->group];
    if (flaw->kind == FLAW_NO_LEADER_ZONE) {
        return round_is_in_leader_zone(round, group, node);
    }
    return flaw->kind != FLAW_CROWDED ||
           zone_mate_count <
               round_count_in_zone(round, group, round->nodes[flaw->node].zone, flaw->node);
}

/* A node that the replica has yet to leave comes first, which abandons that move. The group waits
 * for a busy node rather than take a worse zone, and have to move again. */
static uint32_t choose_target(const struct round *round, const struct flaw *flaw)
{
    const struct planner_group *group = &round->input->groups[flaw->group];
    uint32_t best = PLANNER_NO_NODE;
    struct rank best_rank = {{0}};
    VECTOR_FOREACH (node, &round->takers) {
        const struct planner_member *member = round_find_member(group, *node);
        if ((member != NULL && member->planned != PLANNER_ABSENT) ||
            !round_can_take(round, group, *node)) {
            continue;
        }
        const struct round_node *load = &round->nodes[*node];
        size_t zone_mate_count = round_count_in_zone(round, group, load->zone, flaw->node);
        struct rank rank = {{member == NULL, zone_mate_count,
                             !round_is_in_leader_zone(round, group, *node),
                             round_is_node_busy(round, *node), load->replica_count}};
        if (suits(round, flaw, *node, zone_mate_count) &&
            (best == PLANNER_NO_NODE || is_lower(&rank, &best_rank))) {
            best = *node;
            best_rank = rank;
        }
    }
    return best;
}

/* ---- Steps ---- */

static void add_step(struct round *round, const struct flaw *flaw, uint32_t to)
{
    const struct planner_group *group = &round->input->groups[flaw->group];
    struct planner_step step = {
        .group = flaw->group, .from = flaw->node, .to = to, .optional = is_optional(flaw->kind)};
    switch (flaw->kind) {
    case FLAW_DEAD:
        round_add_step(round, step, "its node is dead");
        break;
    case FLAW_UNFIT:
        round_add_step(round, step, "the node that it was moving to has no room for it");
        break;
    case FLAW_DRAINING:
        round_add_step(round, step, "its node is draining");
        break;
    case FLAW_NO_LEADER_ZONE:
        round_add_step(round, step, "the group has no voter in its leader zone");
        break;
    case FLAW_CROWDED:
        round_add_step(
            round, step, "%zu of the group's voters share a zone",
            round_count_in_zone(round, group, round->nodes[flaw->node].zone, PLANNER_NO_NODE));
        break;
    default:
        round_add_step(round, step, "the group should have %zu voters, and has %zu",
                       count_wanted_voters(round, group), round_count_voters(group));
    }
}

static bool is_surplus(const struct round *round, const struct flaw *flaw)
{
    const struct planner_group *group = &round->input->groups[flaw->group];
    return flaw->node != PLANNER_NO_NODE &&
           round_find_member(group, flaw->node)->planned == PLANNER_VOTER &&
           round_count_voters(group) > count_wanted_voters(round, group);
}

/* Whether the flaw is in a voter that was being added, and replaces none. */
static bool is_failed_addition(const struct round *round, const struct flaw *flaw)
{
    const struct planner_group *group = &round->input->groups[flaw->group];
    const struct planner_member *member = round_find_member(group, flaw->node);
    size_t current_count = 0;
    for (size_t i = 0; i < group->member_count; i++) {
        current_count += group->members[i].current == PLANNER_VOTER;
    }
    return member != NULL && member->planned == PLANNER_VOTER && member->current != PLANNER_VOTER &&
           round_count_voters(group) > current_count;
}

/* False if it has to wait for a busy node. */
static bool mend(struct round *round, struct flaw flaw)
{
    const struct planner_group *group = &round->input->groups[flaw.group];
    if (flaw.kind >= FLAW_TOO_MANY) {
        flaw.node = choose_spare_voter(round, group, is_optional(flaw.kind));
        if (flaw.node == PLANNER_NO_NODE) {
            return true;
        }
    }
    if (is_surplus(round, &flaw)) {
        add_step(round, &flaw, PLANNER_NO_NODE);
        return true;
    }
    uint32_t to = choose_target(round, &flaw);
    if (to == PLANNER_NO_NODE && !is_failed_addition(round, &flaw)) {
        round->result.unplaced_count += !is_optional(flaw.kind);
        return true;
    }
    if (to != PLANNER_NO_NODE && !group->is_catalog && round_is_node_busy(round, to)) {
        round->sound[flaw.group] = false;
        return false;
    }
    add_step(round, &flaw, to);
    return true;
}

void mending_plan(struct round *round)
{
    VECTOR(struct flaw) flaws[FLAW_NONE] = {0};
    for (size_t i = 0; i < round->input->group_count; i++) {
        struct flaw flaw = find_flaw(round, i);
        if (flaw.kind == FLAW_NONE) {
            continue;
        }
        if (round->input->groups[i].is_catalog) {
            mend(round, flaw);
        } else {
            VECTOR_PUSH(&flaws[flaw.kind], flaw);
        }
    }
    for (enum flaw_kind kind = 0; kind < FLAW_NONE; kind++) {
        size_t busy_count = 0;
        VECTOR_FOREACH (flaw, &flaws[kind]) {
            if (busy_count == MAX_BUSY_SEARCHES || !round_may_move(round, is_optional(kind))) {
                break;
            }
            busy_count += !mend(round, *flaw);
        }
        VECTOR_FREE(&flaws[kind]);
    }
}
