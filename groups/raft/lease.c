/* Leases, with which a leader answers reads without asking anyone.
 *
 * Under a contract that allows for drift, a follower promises that no later leader commits until
 * election_min_ms after it last heard from a leader. It stays free to vote: the vote says how much
 * of the promise is left, and the winner waits that out. Some voter is in both majorities, so it
 * does not matter what started the election.
 *
 * A promise is not stored. A replica that starts takes it to be just made, under the latest
 * contract in its log. That is enough, since a leader counts only on followers that have synced the
 * committed contract, forgets all promises when it appends another, and no later leader appends one
 * before its wait is over. */
#include "groups/raft/replica.h"

enum {
    MILLION = 1000 * 1000,
    /* The leader's, the voter's and the winner's clocks are each read in whole milliseconds. */
    ROUNDING_MS = 4,
};

uint64_t raft_lease_get_promise_ms(const struct raft *raft)
{
    const struct raft_timing *timing = &raft->config->timing;
    if (timing->max_drift_ppm == 0 ||
        raft->now_ms >= raft->lease.heard_ms + timing->election_min_ms) {
        return 0;
    }
    return raft->lease.heard_ms + timing->election_min_ms - raft->now_ms;
}

void raft_lease_inherit_promise(struct raft *raft, uint64_t promise_ms)
{
    raft->lease.wait_until_ms = MAX(raft->lease.wait_until_ms, raft->now_ms + promise_ms);
}

bool raft_lease_may_run_elsewhere(const struct raft *raft)
{
    return raft->lease.ended_term + 1 < raft->term && raft->now_ms < raft->lease.wait_until_ms;
}

void raft_lease_resign(struct raft *raft)
{
    if (!raft_lease_may_run_elsewhere(raft)) {
        raft->lease.ended_term = MAX(raft->lease.ended_term, raft->term);
    }
}

void raft_lease_learn_end(struct raft *raft, uint64_t ended_term)
{
    if (ended_term <= raft->lease.ended_term) {
        return;
    }
    raft->lease.ended_term = ended_term;
    if (raft->role == RAFT_LEADER) {
        raft_leader_advance_commit(raft);
    }
}

void raft_lease_change_contract(struct raft *raft, uint64_t index)
{
    raft->leading.contract_index = index;
    RAFT_FOREACH_MEMBER (peer, raft) {
        peer->lease_end_clock_ms = 0;
    }
}

/* This clock may be as slow, and the others as fast, as the contract allows. */
static uint64_t find_length_ms(const struct raft_timing *timing)
{
    uint64_t length_ms = timing->election_min_ms * (MILLION - timing->max_drift_ppm) /
                         (MILLION + timing->max_drift_ppm);
    return length_ms - ROUNDING_MS;
}

void raft_lease_count_ack(struct raft *raft, struct raft_peer *from, const struct raft_message *ack)
{
    const struct raft_timing *timing = &raft->config->timing;
    if (ack->timing_generation == timing->generation &&
        ack->index >= raft->leading.contract_index) {
        uint64_t end_clock_ms = ack->clock_ms + find_length_ms(timing);
        from->lease_end_clock_ms = MAX(from->lease_end_clock_ms, end_clock_ms);
    }
}

static uint64_t measure_lease_end(const struct raft *raft, const struct raft_peer *voter)
{
    return voter == raft->self ? RAFT_NEVER : voter->lease_end_clock_ms;
}

/* A leader that is no voter has none, so that a sole voter never has to wait when it starts. */
static bool is_running(const struct raft *raft)
{
    return raft->config->timing.max_drift_ppm > 0 && !raft->leading.settling &&
           raft->self->member.voter && raft->log.commit_index >= raft->leading.contract_index &&
           raft_read_clock(raft, raft->now_ms) < raft_find_agreed(raft, measure_lease_end);
}

bool raft_read_under_lease(struct raft *raft, uint64_t now_ms, uint64_t *index)
{
    raft->now_ms = now_ms;
    if (raft->role != RAFT_LEADER) {
        return false;
    }
    bool running = is_running(raft);
    raft_quiet_note_request(raft);
    *index = raft->log.commit_index;
    return running;
}
