/* A replica's way from a group that has lost its quorum into a new lineage.
 *
 * The chosen survivor appends a configuration in which it alone votes, in a term above all the
 * survivors'. From there on it is plain Raft: it elects itself, and the others' logs are made to
 * agree with its own. Until they hold that entry they lead nobody, whatever their logs say. */
#include "groups/raft/replica.h"

bool raft_lineage_is_reached(const struct raft *raft)
{
    return raft_log_get_last(&raft->log).term >= raft->lineage_start.term;
}

void raft_freeze(struct raft *raft, uint64_t now_ms)
{
    raft->now_ms = now_ms;
    raft_become_follower(raft, NULL);
    raft->frozen = true;
    /* With the commit index, so that a restart gives the same plan. */
    raft_writes_note_vote(raft);
}

void raft_thaw(struct raft *raft, uint64_t now_ms)
{
    raft->now_ms = now_ms;
    raft->frozen = false;
    raft_election_restart_timer(raft);
}

void raft_follow_lineage(struct raft *raft, uint64_t now_ms, struct position start)
{
    ASSERT(raft->frozen && raft->log.commit_index < start.index && raft->term < start.term);
    raft_thaw(raft, now_ms);
    raft->lineage_start = start;
    raft->resigned_term = 0;
    raft_enter_term(raft, start.term);
    /* An old leader may have told it of an index that the new log will be long in reaching. */
    raft_abandon_reads(raft);
    raft->reads.ready_index = 0;
}

void raft_begin_lineage(struct raft *raft, const struct raft_proposal *proposal)
{
    struct raft_base last = raft_log_get_last(&raft->log);
    ASSERT(raft->term == raft->lineage_start.term && last.index + 1 == raft->lineage_start.index);
    raft->voted_for = raft->self->member.replica_id;
    raft->suspension = 0;
    raft_set_clock(raft, MAX(raft_read_clock(raft, raft->now_ms), last.clock_ms));
    uint64_t index = raft_leader_append(raft, proposal);
    struct raft_config *config =
        raft_config_from_entry(raft_log_view(&raft->log, index).entries[0]);
    ASSERT(config != NULL);
    raft_membership_append(raft, config);
    raft_election_force(raft);
}

struct raft_outline raft_get_outline(const struct raft *raft)
{
    const struct raft_log *log = &raft->log;
    struct raft_outline outline = {.last = raft_log_get_last(log),
                                   .commit_term = raft_log_get_term(log, log->commit_index),
                                   .may_lead = raft_membership_may_lead(raft)};
    for (size_t i = log->terms.count; i > 0 && outline.term_count < RAFT_OUTLINE_TERMS; i--) {
        const struct raft_term_start *start = &log->terms.items[i - 1];
        outline.term_starts[outline.term_count++] = (struct position){start->term, start->index};
        if (start->index <= log->commit_index) {
            break;
        }
    }
    return outline;
}
