/* Compares a configuration with a plan. */
#include "groups/host/plan.h"

struct plan *plan_from_message(const Flotilla__Disk__V1__GroupPlan *message)
{
    struct plan *plan =
        alloc_bytes(sizeof *plan + message->n_members * sizeof(struct planned_member));
    *plan = (struct plan){
        .generation = message->generation,
        .quota_bytes = message->quota_bytes,
        .cleared_alarm_id = message->cleared_alarm_id,
        .holds_voters = message->holds_voters,
        .timing = raft_timing_from_message(message->timing),
        .member_count = message->n_members,
    };
    for (size_t i = 0; i < message->n_members; i++) {
        plan->members[i] =
            (struct planned_member){message->members[i]->node_id, message->members[i]->voter};
    }
    return plan;
}

static const struct planned_member *find_planned(const struct plan *plan, uint64_t node_id)
{
    for (size_t i = 0; i < plan->member_count; i++) {
        if (plan->members[i].node_id == node_id) {
            return &plan->members[i];
        }
    }
    return NULL;
}

static bool is_planned_voter(const struct plan *plan, uint64_t node_id)
{
    const struct planned_member *planned = find_planned(plan, node_id);
    return planned != NULL && planned->voter;
}

bool plan_is_reached(const struct plan *plan, const struct raft_config *config)
{
    if (config->plan_generation != plan->generation || config->member_count != plan->member_count) {
        return false;
    }
    for (size_t i = 0; i < config->member_count; i++) {
        const struct planned_member *planned = find_planned(plan, config->members[i].node_id);
        if (planned == NULL || planned->voter != config->members[i].voter) {
            return false;
        }
    }
    return true;
}

/* ---- Which vote changes next ---- */

struct census {
    size_t voter_count;
    size_t live_voter_count;
    size_t planned_voter_count;
    /* Each may be NULL. */
    const struct raft_member_status *ready;     /* A learner that is to vote, and can. */
    const struct raft_member_status *surplus;   /* The voter that is best lost first. */
    const struct raft_member_status *successor; /* A voter that stays. */
};

/* A dead voter helps nobody, and the leader goes last because that takes a transfer. */
static int rate_usefulness(const struct plan_view *view, const struct raft_member_status *voter)
{
    return voter->member.replica_id == view->leader_replica_id ? 3 : voter->live + voter->caught_up;
}

static struct census take_census(const struct plan *plan, const struct plan_view *view)
{
    struct census census = {0};
    for (size_t i = 0; i < plan->member_count; i++) {
        census.planned_voter_count += plan->members[i].voter;
    }
    for (size_t i = 0; i < view->config->member_count; i++) {
        const struct raft_member_status *known = &view->members[i];
        bool votes = known->member.voter;
        bool is_to_vote = is_planned_voter(plan, known->member.node_id);
        census.voter_count += votes;
        census.live_voter_count += votes && known->live;
        if (is_to_vote && known->caught_up) {
            *(votes ? &census.successor : &census.ready) = known;
        } else if (votes && !is_to_vote &&
                   (census.surplus == NULL ||
                    rate_usefulness(view, known) < rate_usefulness(view, census.surplus))) {
            census.surplus = known;
        }
    }
    return census;
}

/* NULL if none can. */
static const struct raft_member_status *choose_vote_to_change(const struct census *census)
{
    if (census->ready != NULL && census->voter_count < RAFT_MAX_VOTERS) {
        return census->ready;
    }
    bool replaced = census->voter_count > census->planned_voter_count || census->ready != NULL;
    if (census->surplus == NULL || !replaced) {
        return NULL;
    }
    size_t live_count = census->live_voter_count - census->surplus->live;
    return 2 * live_count > census->voter_count - 1 ? census->surplus : NULL;
}

/* ---- The next configuration ---- */

/* Both return whether they changed anything. */

static bool keep_members(const struct plan *plan, uint64_t changing_id, struct raft_config *next)
{
    size_t old_count = next->member_count;
    next->member_count = 0;
    for (size_t i = 0; i < old_count; i++) {
        struct raft_member member = next->members[i];
        member.voter ^= member.replica_id == changing_id;
        if (member.voter || find_planned(plan, member.node_id) != NULL) {
            next->members[next->member_count++] = member;
        }
    }
    return changing_id != 0 || next->member_count < old_count;
}

static bool add_learners(const struct plan *plan, struct raft_config *next)
{
    size_t old_count = next->member_count;
    for (size_t i = 0; i < plan->member_count && next->member_count < RAFT_MAX_MEMBERS; i++) {
        uint64_t node_id = plan->members[i].node_id;
        if (raft_config_find_node(next, node_id) == NULL) {
            next->members[next->member_count++] =
                (struct raft_member){.replica_id = next->next_replica_id++, .node_id = node_id};
        }
    }
    return next->member_count > old_count;
}

struct plan_step plan_find_step(const struct plan *plan, const struct plan_view *view)
{
    struct census census = take_census(plan, view);
    const struct raft_member_status *changing =
        plan->holds_voters ? NULL : choose_vote_to_change(&census);
    uint64_t changing_id = changing != NULL ? changing->member.replica_id : 0;
    bool is_leaders = changing_id == view->leader_replica_id;

    struct raft_config *next = raft_config_copy(view->config, plan->member_count);
    next->plan_generation = plan->generation;
    next->timing = plan->timing;
    bool changed = plan->generation != view->config->plan_generation;
    changed |= keep_members(plan, is_leaders ? 0 : changing_id, next);
    changed |= add_learners(plan, next);
    if (changed) {
        return (struct plan_step){.next = next};
    }
    free(next);
    bool hands_over = is_leaders && census.successor != NULL;
    return (struct plan_step){.successor_id = hands_over ? census.successor->member.replica_id : 0};
}
