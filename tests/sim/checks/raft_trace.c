/* A line for each change of state, write and message. */
#include "tests/sim/checks/raft_trace.h"

#include <inttypes.h>
#include <stdio.h>

static const char *const role_names[] = {"follows", "asks for pre-votes", "campaigns", "leads"};

static const char *const message_names[] = {
    [RAFT_APPEND] = "append",
    [RAFT_HEARTBEAT] = "heartbeat",
    [RAFT_COMMIT] = "commit",
    [RAFT_QUIET] = "quiet",
    [RAFT_ACK] = "ack",
    [RAFT_REJECT] = "reject",
    [RAFT_PRE_VOTE] = "pre-vote",
    [RAFT_PRE_VOTE_GRANT] = "pre-vote granted",
    [RAFT_VOTE] = "vote",
    [RAFT_VOTE_REPLY] = "vote reply",
    [RAFT_READ] = "read",
    [RAFT_READ_REPLY] = "read reply",
    [RAFT_TAKE_OVER] = "take over",
    [RAFT_WAKE] = "wake",
    [RAFT_NOT_LEADING] = "not leading",
    [RAFT_NEWER_TERM] = "newer term",
    [RAFT_HELD] = "held",
    [RAFT_REINSTATE] = "reinstate",
};

static void trace_config(const struct sim *sim, const char *who, const struct raft_config *config)
{
    char members[SIM_MAX_MACHINES * 64] = "";
    for (size_t i = 0, used = 0; i < config->member_count && used < sizeof members; i++) {
        const struct raft_member *member = &config->members[i];
        used += snprintf(members + used, sizeof members - used, " %s %" PRIu64 " on n%" PRIu64 ",",
                         member->voter ? "voter" : "learner", member->replica_id, member->node_id);
    }
    sim_trace(sim,
              "%s has configuration %" PRIu64 ":%s plan %" PRIu64 ", timing %" PRIu64
              ", alarm %" PRIu64,
              who, config->index, members, config->plan_generation, config->timing.generation,
              config->alarm_id);
}

void raft_trace_drain(const struct sighting *seen)
{
    const struct sim *sim = seen->sim;
    const struct raft_status *before = &seen->known->status;
    const struct raft_status *status = &seen->status;
    const struct raft_output *output = seen->output;
    char who[48];
    snprintf(who, sizeof who, "n%" PRIu64 " g%" PRIu64, seen->node->id, seen->replica->group->id);
    if (output->config_changed) {
        trace_config(sim, who, raft_get_config(seen->replica->raft));
    }
    if (status->role != before->role || status->term != before->term ||
        status->quiet != before->quiet || status->leader_node_id != before->leader_node_id) {
        sim_trace(sim, "%s %s in term %" PRIu64 ", leader n%" PRIu64 "%s", who,
                  role_names[status->role], status->term, status->leader_node_id,
                  status->quiet ? ", quiet" : "");
    }
    if (status->commit_index != before->commit_index) {
        sim_trace(sim, "%s commits through %" PRIu64, who, status->commit_index);
    }
    if (status->marked != before->marked || status->suspended != before->suspended) {
        sim_trace(sim, "%s is %s%s", who, status->marked ? "marked" : "not marked",
                  status->suspended ? ", and suspended" : "");
    }
    const struct raft_write *write = &output->write;
    if (write->number != 0) {
        sim_trace(sim, "%s writes %zu entries, through %" PRIu64 "%s%s", who, write->entry_count,
                  status->last_index, write->has_hard_state ? ", and its hard state" : "",
                  write->truncate_through_index != 0 ? ", over others" : "");
    }
    for (size_t i = 0; i < output->message_count; i++) {
        const struct raft_message *message = &output->messages[i];
        sim_trace(sim,
                  "%s -> n%" PRIu64 " %s: term %" PRIu64 ", index %" PRIu64 " +%zu, commit %" PRIu64
                  ", sequence %" PRIu64 "%s%s%s",
                  who, message->to_node_id, message_names[message->type], message->term,
                  MAX(message->index, message->held.index), message->entry_count,
                  message->commit_index, message->sequence, message->forced ? ", forced" : "",
                  message->granted ? ", granted" : "", message->quiet ? ", quiet" : "");
    }
}
