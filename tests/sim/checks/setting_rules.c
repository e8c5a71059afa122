/* Leases, alarms and versions: what a leader may serve and append. */
#include "flotilla/disk/v1/kv.pb-c.h"
#include "groups/machines/log/log_command.h"
#include "tests/sim/checks/sighting.h"

enum { TRIAL_MS = 10 };

static bool puts_a_key(struct slice body)
{
    struct arena arena = {0};
    const Flotilla__Disk__V1__KvCommand *command =
        message_unpack(&flotilla__disk__v1__kv_command__descriptor, body, &arena);
    bool puts = false;
    for (size_t i = 0; i < command->n_requests; i++) {
        const Flotilla__Disk__V1__KvRequest *request = command->requests[i];
        Flotilla__Disk__V1__KvOperation *const *operations = &request->operation;
        size_t count = request->action_case == FLOTILLA__DISK__V1__KV_REQUEST__ACTION_OPERATION;
        if (request->action_case == FLOTILLA__DISK__V1__KV_REQUEST__ACTION_TXN) {
            operations = request->txn->then_operations;
            count = request->txn->n_then_operations;
        }
        for (size_t j = 0; j < count; j++) {
            puts = puts || operations[j]->kind_case == FLOTILLA__DISK__V1__KV_OPERATION__KIND_PUT;
        }
    }
    arena_free(&arena);
    return puts;
}

/* By the command itself, whatever its request was marked as. */
static bool adds_data(const struct sighting *seen, struct slice body)
{
    struct reader reader = reader_make(body);
    struct log_operation operation;
    switch (seen->group->ledger.origin->kind) {
    case FLOTILLA__DISK__V1__GROUP_KIND__GROUP_KIND_KV:
        return puts_a_key(body);
    case FLOTILLA__DISK__V1__GROUP_KIND__GROUP_KIND_LOG:
        return log_operation_take(&reader, &operation) && operation.kind == LOG_PROPOSE;
    default:
        return false;
    }
}

void setting_rules_check_proposal(struct sighting *seen, const struct raft_proposal *proposal)
{
    const struct host *host = seen->replica->host;
    const struct raft_config *config = raft_get_config(seen->replica->raft);
    for (size_t i = 0; i < config->member_count; i++) {
        uint64_t node_id = config->members[i].node_id;
        if (host_get_node_report(host, node_id).alarm_id != 0 && host_is_node_live(host, node_id)) {
            REQUIRE(seen, !adds_data(seen, proposal->body),
                    "adds data while it knows of an alarm on n%" PRIu64, node_id);
            SIM_REACH(seen->sim, WRITE_DURING_DISK_ALARM);
        }
    }
}

void setting_rules_check_entry(struct sighting *seen, const struct known_entry *made)
{
    const struct raft_entry *entry = made->entry;
    const Flotilla__Disk__V1__Configuration *before = made->previous->config;
    REQUIRE(seen, entry->payload_version <= seen->sim->census.cluster_version,
            "makes entry %" PRIu64 " in a later version than the cluster's", made->index);
    if (entry->kind == RAFT_ENTRY_COMMAND && before->alarm_id != 0) {
        REQUIRE(seen, !adds_data(seen, raft_entry_get_body(entry)),
                "adds data in entry %" PRIu64 ", during its alarm", made->index);
    }

    uint64_t *situations = seen->sim->situations;
    situations[SITUATION_ENTRY_OF_RAISED_VERSION] += entry->payload_version > 1;
    situations[SITUATION_QUOTA_ALARM_RAISED] +=
        before->alarm_id == 0 && made->config->alarm_id != 0;
    situations[SITUATION_TIMING_CHANGED] +=
        before->timing->generation != made->config->timing->generation;
}

static void ignore_reply(void *context, const struct host_reply *reply)
{
    (void)context;
    (void)reply;
}

static void ask_for_lease_read(struct host *host, uint64_t group_id)
{
    host_submit(host, &(struct host_request){.kind = HOST_LEASE_READ,
                                             .group_id = group_id,
                                             .node_id = host->options.node_id,
                                             .deadline_ms =
                                                 host->platform->now_ms(host->platform) + TRIAL_MS,
                                             .on_reply = ignore_reply});
}

/* Clients would seldom hit this moment, which is the one that matters. */
void setting_rules_try_old_leases(struct sighting *seen)
{
    struct sim *sim = seen->sim;
    uint64_t group_id = seen->group->ledger.group_id;
    for (struct sim_node *node = sim->nodes; node < sim->nodes + sim->machine_count; node++) {
        const struct replica *rival = node_find_replica(node, group_id);
        if (node != seen->node && rival != NULL &&
            raft_get_status(rival->raft).role == RAFT_LEADER &&
            raft_get_config(rival->raft)->timing.max_drift_ppm > 0) {
            SIM_REACH(sim, OLD_LEASE_TRIED);
            loop_post_call(&node->loops[group_id % node->loop_count], ask_for_lease_read, group_id);
        }
    }
}

void setting_rules_check_lease(struct sighting *seen, uint64_t read_index)
{
    struct watched_group *group = seen->group;
    const struct known_entry *last =
        ledger_get_committed(&group->ledger, group->ledger.commit_index);
    uint64_t term = seen->status.term;
    REQUIRE(seen, last->commit_term <= term,
            "reads under a lease, but the leader of term %" PRIu64 " has committed",
            last->commit_term);
    REQUIRE(seen, group->lease_term <= term,
            "reads under a lease, and so does the leader of term %" PRIu64, group->lease_term);
    REQUIRE(seen, read_index >= last->index, "reads under a lease before committed entry %" PRIu64,
            last->index);
    REQUIRE(seen,
            last->config->timing->max_drift_ppm > 0 ||
                raft_get_config(seen->replica->raft)->timing.max_drift_ppm > 0,
            "reads under a lease that its timing does not allow, in term %" PRIu64, term);
    group->lease_term = term;
    SIM_REACH(seen->sim, LEASE_READ);
}
